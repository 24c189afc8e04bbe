package lease

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
)

func TestTakesOverFromTheDeadAndStopsAfterAPause(t *testing.T) {
	api := apitest.New(t)
	api.Put(&coordinationv1.Lease{
		ObjectMeta: apitest.Meta("lock"), Spec: coordinationv1.LeaseSpec{HolderIdentity: new("dead"), LeaseDurationSeconds: new(int32(1))},
	})
	client, err := apiwatch.NewClient(api.Config)
	if err != nil {
		t.Fatal(err)
	}
	e := &Elector{Client: client, Namespace: apitest.Namespace, Name: "lock", Duration: 3 * time.Second, Log: slog.New(slog.DiscardHandler)}
	var began, ended atomic.Int32
	ctx, stop := context.WithCancel(t.Context())
	done, started := make(chan error), time.Now()
	go func() {
		done <- e.Run(ctx, func(ctx context.Context) error {
			began.Add(1)
			<-ctx.Done()
			ended.Add(1)
			return nil
		})
	}()
	apitest.Eventually(t, "the takeover", func() bool { return began.Load() > 0 })
	if time.Since(started) < time.Second {
		t.Error("took a Lease that had not expired")
	}
	apitest.Eventually(t, "the holding to end once its term has passed", func() bool {
		if e.Held() {
			e.term.Store(&started)
		}
		return ended.Load() > 0
	})
	apitest.Eventually(t, "a new holding", func() bool { return began.Load() > 1 })
	stop()
	if err := <-done; err != nil || e.Held() {
		t.Errorf("held %t after stopping: %v", e.Held(), err)
	}
}
