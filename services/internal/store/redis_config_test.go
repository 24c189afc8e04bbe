package store

import (
	"strings"
	"testing"
)

func TestRedisConfigNamesTheVariableAndHidesThePassword(t *testing.T) {
	for _, test := range []struct {
		config RedisConfig
		want   string
	}{
		{RedisConfig{URL: "http://u:hunter2@host"}, "CRASHFEED_REDIS_URL"},
		{RedisConfig{URL: "redis://u:hunter2/x@host"}, "CRASHFEED_REDIS_URL"},
		{RedisConfig{URL: "redis://hunter2:1#x@host"}, "CRASHFEED_REDIS_URL"},
		{RedisConfig{URL: "redis://:hunter2@a,redis://b"}, "several URLs"},
		{RedisConfig{URL: "redis://a/1", Cluster: true}, "database 0"},
		{RedisConfig{Cluster: true, SentinelMaster: "m"}, "only one"},
		{RedisConfig{PasswordFile: "absent"}, "CRASHFEED_REDIS_PASSWORD_FILE"},
		{RedisConfig{CAFile: "ca.pem"}, "rediss://"},
		{RedisConfig{URL: "rediss://a", CAFile: "absent.pem"}, "CRASHFEED_REDIS_CA_FILE"},
		{RedisConfig{URL: "rediss://a", CertFile: "absent.pem"}, "CRASHFEED_REDIS_CERT_FILE"},
	} {
		err := test.config.Validate()
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q", test.config, err, test.want)
		}
	}
}

func TestJudgeServer(t *testing.T) {
	for info, want := range map[string][2]int{
		"redis_version:7.0.0\r\nmaxmemory_policy:volatile-lru\r\naof_enabled:1\r\n": {0, 0},
		"redis_version:6.2.14\r\nmaxmemory_policy:allkeys-lru\r\n":                  {2, 0},
		"redis_version:10.0.0\r\naof_enabled:0\r\nused_memory:95\r\nmaxmemory:100":  {0, 2},
		"redis_version:7.2.4\r\nserver_mode:cluster\r\n":                            {1, 0},
		"redis_version:7.2.4\r\nserver_mode:sentinel\r\n":                           {1, 0},
		"redis_version:8.0.0\r\nredis_mode:cluster\r\n":                             {1, 0},
	} {
		s := judge(info, false)
		same(t, "problems and warnings of "+info, want, [2]int{len(s.Problems), len(s.Warnings)})
	}
}
