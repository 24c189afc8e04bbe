//go:build e2e

package allinone

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

// dumpFile holds keys and not an RDB file, which a Redis older than its writer refuses.
const dumpFile = "redis.json"

// dumpedKey is a hash, or a sorted set whose scores are all zero.
type dumpedKey struct {
	Key     string            `json:"key"`
	Fields  map[string][]byte `json:"fields,omitempty"`
	Members [][]byte          `json:"members,omitempty"`
}

func TestUpgradeOpensEveryRedisDump(t *testing.T) {
	addFixtureIfAsked(t, "redis", func(dir string) {
		url, server := startRedis(t)
		makeFixture(t, dir, url)
		dump(t, server, filepath.Join(dir, dumpFile))
	})
	for _, fixture := range fixtures(t, "redis") {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			url, server := startRedis(t)
			load(t, server, filepath.Join(fixture, dumpFile))
			data := unpack(t, fixture)
			goOn(t, fixture, data, url, readBack(t, fixture, data, url), false)
		})
	}
}

func startRedis(t *testing.T) (url string, server *redis.Client) {
	t.Helper()
	address := servertest.Redis(t).Address
	server = redis.NewClient(&redis.Options{Addr: address})
	t.Cleanup(func() { _ = server.Close() })
	return "redis://" + address, server
}

func dump(t *testing.T, server *redis.Client, path string) {
	t.Helper()
	ctx := t.Context()
	keys, err := server.Keys(ctx, "crashfeed:{*").Result()
	must(t, err)
	var all []dumpedKey
	for _, key := range keys {
		dumped := dumpedKey{Key: key, Fields: map[string][]byte{}}
		if server.Type(ctx, key).Val() == "zset" {
			must(t, server.ZRange(ctx, key, 0, -1).ScanSlice(&dumped.Members))
		} else {
			fields, err := server.HGetAll(ctx, key).Result()
			must(t, err)
			for field, value := range fields {
				dumped.Fields[field] = []byte(value)
			}
		}
		all = append(all, dumped)
	}
	text, err := json.MarshalIndent(all, "", " ")
	must(t, err)
	must(t, os.WriteFile(path, append(text, '\n'), 0o600))
}

func load(t *testing.T, server *redis.Client, path string) {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	var all []dumpedKey
	must(t, json.Unmarshal(text, &all))
	for _, dumped := range all {
		for field, value := range dumped.Fields {
			must(t, server.HSet(t.Context(), dumped.Key, field, value).Err())
		}
		for _, member := range dumped.Members {
			must(t, server.ZAdd(t.Context(), dumped.Key, redis.Z{Member: member}).Err())
		}
	}
}
