//go:build e2e

package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

// documentedACL is the one in docs/servers.md.
const documentedACL = "~crashfeed:* +ping +info +select +time +eval +evalsha +pexpire +hget +hgetall +hmget +hscan +hlen +hset +hdel " +
	"+zadd +zrem +zcard +zlexcount +zrangebylex +zrevrangebylex +cluster|slots +command +asking"

func tryRedis(t *testing.T, config RedisConfig) (*Redis, error) {
	t.Helper()
	r, err := OpenRedis(config, quiet)
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return r, r.Await(ctx)
}

func openRedis(t *testing.T, config RedisConfig) *Redis {
	t.Helper()
	r, err := tryRedis(t, config)
	must(t, err)
	return r
}

func refused(t *testing.T, config RedisConfig, want string) {
	t.Helper()
	if _, err := tryRedis(t, config); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a prompt refusal that names %s", err, want)
	}
}

func urls(servers ...*servertest.Server) string {
	var all []string
	for _, s := range servers {
		all = append(all, "redis://"+s.Address)
	}
	return strings.Join(all, ",")
}

func admin(t *testing.T, s *servertest.Server) *redis.Client {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Address})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func awaitText(t *testing.T, s *servertest.Server, want string, command ...any) {
	t.Helper()
	client := admin(t, s)
	servertest.Eventually(t, func() error {
		if reply, err := client.Do(t.Context(), command...).Result(); !strings.Contains(fmt.Sprint(reply), want) {
			return errors.Join(err, fmt.Errorf("%v says %v, want %s", command, reply, want))
		}
		return nil
	})
}

func TestRedisConformsWithMutualTLSAndAnACL(t *testing.T) {
	certs := servertest.NewCertificates(t)
	server := servertest.Redis(t, "port 0", "tls-port $PORT",
		"tls-ca-cert-file "+certs.CA, "tls-cert-file "+certs.Cert, "tls-key-file "+certs.Key,
		"user default off", "user crashfeed on >secret "+documentedACL)
	config := RedisConfig{URL: "rediss://crashfeed@" + server.Address + "/2", Password: "secret", CAFile: certs.CA, CertFile: certs.Cert, KeyFile: certs.Key}
	conform(t, openRedis(t, config))

	wrongPassword, wrongCA := config, config
	wrongPassword.Password, wrongCA.CAFile = "other", servertest.NewCertificates(t).CA
	refused(t, wrongPassword, "CRASHFEED_REDIS_PASSWORD")
	refused(t, wrongCA, "CRASHFEED_REDIS_CA_FILE")
}

func TestRedisNeverAppliesHalfABatch(t *testing.T) {
	server := servertest.Redis(t, "user limited on >secret "+documentedACL+" -zadd")
	r, ctx := openRedis(t, RedisConfig{URL: urls(server)}), t.Context()
	fails := func(r *Redis, want string) {
		t.Helper()
		before := headOf(t, r, 0)
		err := r.Commit(ctx, 0, next(before.Checkpoint, put("refused", "v", "i")))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %s", err, want)
		}
		same(t, "head", before, headOf(t, r, 0))
		same(t, "record", "", contents(t, r, 0, Pods)["refused"])
	}
	fails(openRedis(t, RedisConfig{URL: urls(server), User: "limited", Password: "secret"}), "NOPERM")

	must(t, r.client.Set(ctx, indexKey(0, Pods), "another program's", 0).Err())
	fails(r, "WRONGTYPE")
	must(t, r.client.Del(ctx, indexKey(0, Pods)).Err())

	// The limit is passed in the middle of this batch.
	must(t, r.client.ConfigSet(ctx, "maxmemory", "12mb").Err())
	var writes []Write
	for i := range 2000 {
		w := put(fmt.Sprintf("%01000d", i), "v")
		for _, index := range "abcdefgh" {
			w.Index = append(w.Index, string(index))
		}
		writes = append(writes, w)
	}
	commit(t, r, 0, writes...)
	counts, err := r.Count(ctx, Pods, []Range{{}})
	must(t, err)
	same(t, "entries", []int{16000}, counts)
	fails(r, "OOM")
	batch := next(headOf(t, r, 0).Checkpoint, put("urgent", "v"))
	if err := r.Commit(ctx, 0, batch); !errors.Is(err, ErrOverLimit) {
		t.Errorf("got %v, want ErrOverLimit", err)
	}
	batch.OverLimit = true
	must(t, r.Commit(ctx, 0, batch))
	same(t, "record", "v", contents(t, r, 0, Pods)["urgent"])
	must(t, r.ClearOutbox(ctx, 0, headOf(t, r, 0).Checkpoint))
}

// deafConn loses the reply to the first request sent after deaf is set.
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
}

func (c deafConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.deaf.Swap(false) {
		return 0, errors.Join(net.ErrClosed, c.Close())
	}
	return n, err
}

func TestRedisCommitWhoseReplyIsLost(t *testing.T) {
	config := RedisConfig{URL: urls(servertest.Redis(t))}
	options, err := config.options()
	must(t, err)
	var deaf atomic.Bool
	options.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return deafConn{conn, &deaf}, err
	}
	r := &Redis{client: redis.NewUniversalClient(options), log: quiet}
	defer func() { must(t, r.Close()) }()
	commit(t, r, 0)

	batch := next(headOf(t, r, 0).Checkpoint, put("a", "1"))
	batch.Head.Outbox = []byte("events")
	deaf.Store(true)
	if err := r.Commit(t.Context(), 0, batch); err == nil || errors.Is(err, ErrConflict) {
		t.Fatalf("got %v, want an unknown outcome", err)
	}
	same(t, "head", batch.Head, headOf(t, r, 0))
}

func TestRedisLeavesNothingBehindAndRefusesANewerFormat(t *testing.T) {
	config := RedisConfig{URL: urls(servertest.Redis(t))}
	r, ctx := openRedis(t, config), t.Context()
	commit(t, r, 0, put("a", "1", "i"))
	must(t, r.client.ScriptFlush(ctx).Err())
	commit(t, r, 0, Write{Table: Pods, Key: "a"})
	same(t, "keys", []string{partitionKey(0)}, r.client.Keys(ctx, "*").Val())

	at := headOf(t, r, 0).Checkpoint
	must(t, r.client.HSet(ctx, partitionKey(0), "version", 2).Err())
	if err := r.Commit(ctx, 0, next(at)); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("commit: got %v", err)
	}
	refused(t, config, "newer format")
}

func TestRedisSentinelFailover(t *testing.T) {
	t.Parallel()
	common := []string{"repl-diskless-sync-delay 0", "user crashfeed on >secret " + documentedACL}
	master := servertest.Redis(t, common...)
	replica := servertest.Redis(t, append(common, fmt.Sprint("replicaof 127.0.0.1 ", master.Port))...)
	awaitText(t, replica, "master_link_status:up", "INFO")
	sentinel := servertest.Sentinel(t, fmt.Sprintf("sentinel monitor main 127.0.0.1 %d 1", master.Port),
		"sentinel down-after-milliseconds main 2000", "sentinel failover-timeout main 3000", "user watcher on >other &* +@all")
	awaitText(t, sentinel, "master-link-status:ok", "SENTINEL", "REPLICAS", "main")
	refused(t, RedisConfig{URL: urls(sentinel)}, "CRASHFEED_REDIS_SENTINEL_MASTER")

	r := openRedis(t, RedisConfig{URL: urls(sentinel), User: "crashfeed", Password: "secret", SentinelMaster: "main", SentinelUser: "watcher", SentinelPassword: "other"})
	commit(t, r, 0, put("before", "1"))
	awaitText(t, replica, "before", "HKEYS", recordsKey(0, Pods))
	batch := next(headOf(t, r, 0).Checkpoint, put("after", "2"))
	master.Kill()
	servertest.Eventually(t, func() error { return r.Commit(t.Context(), 0, batch) })
	same(t, "records", map[string]string{"before": "1", "after": "2"}, contents(t, r, 0, Pods))
}

func TestRedisClusterConforms(t *testing.T) {
	t.Parallel()
	const slots, size = 16384, 3
	var nodes []*servertest.Server
	for i := range size {
		gossip := servertest.FreePort(t)
		node := servertest.Redis(t, "cluster-enabled yes", fmt.Sprint("cluster-port ", gossip), "user crashfeed on >secret "+documentedACL)
		must(t, admin(t, node).ClusterAddSlotsRange(t.Context(), i*slots/size, (i+1)*slots/size-1).Err())
		for _, earlier := range nodes {
			must(t, admin(t, earlier).Do(t.Context(), "CLUSTER", "MEET", "127.0.0.1", node.Port, gossip).Err())
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		awaitText(t, node, "cluster_state:ok", "CLUSTER", "INFO")
	}
	refused(t, RedisConfig{URL: urls(nodes[0])}, "CRASHFEED_REDIS_CLUSTER")
	r := openRedis(t, RedisConfig{URL: urls(nodes[0]), Cluster: true, User: "crashfeed", Password: "secret"})
	conform(t, r)
	servers, err := r.Inspect(t.Context())
	must(t, err)
	same(t, "primaries", size, len(servers))
}
