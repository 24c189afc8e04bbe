package harness

import (
	"testing"

	"github.com/redis/go-redis/v9"
)

// Redis is a redis-server that saves only when told to or on SIGTERM, so after a kill it is back at its last dump.
type Redis struct {
	*Process
	Addr   string
	Client *redis.Client
}

// NewRedis prepares a server and does not start it.
func NewRedis(t testing.TB) *Redis {
	t.Helper()
	r := &Redis{Addr: FreeAddr(t)}
	r.Process = NewProcess(t, "redis", "redis-server", []string{
		"--bind", "127.0.0.1", "--port", portOf(r.Addr), "--dir", DataDir(t), "--save", "86400", "1",
	}, []string{"LC_ALL=C"})
	r.Client = redis.NewClient(&redis.Options{Addr: r.Addr})
	t.Cleanup(func() { _ = r.Client.Close() })
	return r
}

// Start starts the server and waits until it has loaded its data.
func (r *Redis) Start() {
	r.t.Helper()
	r.Process.Start()
	r.Await("to answer", func() error { return r.Client.DBSize(r.t.Context()).Err() })
}
