package share

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

func TestAFullBucketOfLeasesShowsUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	ctx, b := t.Context(), bustest.New(t, 1)
	leases, err := OnJetStream(ctx, b, "test", quiet)
	if err != nil {
		t.Fatal(err)
	}
	bucket, err := b.EnsureBucket(ctx, leasesBucket)
	if err != nil {
		t.Fatal(err)
	}
	for i, size := 0, 512<<10; size > 0; i++ {
		if _, err := bucket.Put(ctx, fmt.Sprint("other.", i), make([]byte, size)); bus.IsFull(err) {
			size /= 2
		} else if err != nil {
			t.Fatal(err)
		}
	}
	var ahead atomic.Int64
	health := &service.Health{Clock: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }}
	c := newCrew(t)
	c.start("only", leases.Reporting(health.Task(client.Emitter, "leases")), numbered(2))
	servertest.Eventually(t, func() error {
		ahead.Add(int64(service.StuckAfter))
		if err := health.Alive(); err == nil || !strings.Contains(err.Error(), "maximum bytes exceeded") {
			return fmt.Errorf("/healthz says: %w", err)
		}
		return nil
	})

	if err := bucket.Delete(ctx, "other.0"); err != nil { // Entries also expire, after a minute.
		t.Fatal(err)
	}
	servertest.Eventually(t, func() error { return c.has(2) })
	if err := health.Alive(); err != nil {
		t.Error(err)
	}
}
