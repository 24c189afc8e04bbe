package watcher

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

// running is a watcher under test.
type running struct {
	env service.Env
	// stop ends it, and wait lets it end. Both return what Run did.
	stop, wait func() error
}

func start(t *testing.T, b *bus.Bus, config Config, adjust ...func(*service.Env)) running {
	t.Helper()
	env := service.NewEnv(slog.New(slog.NewTextHandler(t.Output(), nil)))
	env.Bus = b
	env.Health.Condition(healthCondition)
	for _, change := range adjust {
		change(&env)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	done := make(chan error, 1)
	go func() { done <- Run(ctx, config, env) }()
	wait := sync.OnceValue(func() error { return <-done })
	r := running{env: env, wait: wait, stop: func() error { cancel(); return wait() }}
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func solo(env *service.Env) { env.Solo = true }

func (r running) ready(t *testing.T) running {
	t.Helper()
	apitest.Eventually(t, "readiness", func() bool { return r.env.Health.Ready() == nil })
	return r
}

// reader goes through the stream of snapshots.
type reader struct {
	t    *testing.T
	bus  *bus.Bus
	read uint64
}

// until returns the next snapshot that is wanted, and passes over the others.
func (r *reader) until(what string, wanted func(*snapshot.Snapshot) bool) (found *snapshot.Snapshot) {
	r.t.Helper()
	apitest.Eventually(r.t, what, func() bool {
		ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Second)
		defer cancel()
		stream, err := r.bus.JS.Stream(ctx, bus.SnapshotsStream)
		for err == nil {
			var msg *jetstream.RawStreamMsg
			if msg, err = stream.GetMsg(ctx, r.read+1); err != nil {
				break
			}
			r.read++
			if found, err = snapshot.Decode(msg.Data); err != nil {
				r.t.Fatal(err)
			}
			if wanted(found) {
				return true
			}
		}
		return false
	})
	return found
}

func (r *reader) synced() *snapshot.Snapshot {
	r.t.Helper()
	return r.until("Synced", func(s *snapshot.Snapshot) bool { return s.Synced != nil })
}

func (r *reader) pod(name string) *snapshot.Snapshot {
	r.t.Helper()
	return r.until("pod "+name, func(s *snapshot.Snapshot) bool { return s.Pod != nil && s.Pod.Name == name })
}
