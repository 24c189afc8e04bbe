//go:build e2e

package share

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/crashfeed/crashfeed/services/internal/servertest"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func onRedis(t *testing.T) (Leases, func() error) {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: servertest.Redis(t).Address})
	t.Cleanup(func() { _ = client.Close() })
	return OnRedis(store.Scripts{Client: client}, "test", quiet), func() error { return client.FlushAll(t.Context()).Err() }
}

func TestOnRedis(t *testing.T) {
	t.Parallel()
	leases, wipe := onRedis(t)
	shareOn(t, leases, wipe)
}

func TestTheEntryOfAKilledReplicaExpires(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) (Leases, func() error){"redis": onRedis, "jetstream": onJetStream} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leases, _ := open(t)
			c, began := newCrew(t), time.Now()
			if _, err := leases.join("killed").exchange(t.Context(), []byte(`{"v":1,"offers":["0"],"claims":["0"]}`)); err != nil {
				t.Fatal(err)
			}
			c.start("heir", leases, numbered(1))
			servertest.Eventually(t, func() error { return c.has(1) })
			if waited := time.Since(began); waited < validity {
				t.Errorf("took over after %s, when the other might still work", waited)
			}
		})
	}
}

func TestLeasesAreRenewedWhileRedisIsFull(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: servertest.Redis(t, "maxmemory 1").Address})
	t.Cleanup(func() { _ = client.Close() })
	c := newCrew(t)
	c.start("only", OnRedis(store.Scripts{Client: client}, "test", quiet), numbered(2))
	servertest.Eventually(t, func() error { return c.has(2) })
}
