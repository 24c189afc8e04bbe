package api_test

import (
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func TestStatusCountsSnapshotsPastEachCheckpoint(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, partition := range []int{0, 1, 1, 0, 1, 1} {
		_, err := w.bus.JS.Publish(t.Context(), bus.SnapshotSubject(partition), []byte("tick"))
		check(t, err)
	}
	stream, err := w.bus.JS.Stream(t.Context(), bus.SnapshotsStream)
	check(t, err)
	for partition, sequence := range []uint64{4, 2} {
		head := store.Head{Checkpoint: store.Checkpoint{Stream: stream.CachedInfo().Created.UnixNano(), Sequence: sequence}}
		check(t, w.store.Commit(t.Context(), partition, store.Batch{Head: head}))
	}
	w.source(true)
	r := w.start(api.Config{})
	var status client.Status
	eventually(t, "the snapshots count as waiting", func() bool {
		status = get[client.Status](r, "status")
		return len(status.Partitions) == partitions && status.Partitions[1].Pending > 0
	})
	equal(t, "pending", []uint64{status.Partitions[0].Pending, status.Partitions[1].Pending}, []uint64{0, 3})
	equal(t, "health", []client.Health{status.Health, status.Sources[0].Health}, []client.Health{client.Blind, client.Blind})
}

func (r *replica) awaitMetrics(lines ...string) {
	r.t.Helper()
	for _, line := range lines {
		eventually(r.t, "the metric "+line, func() bool { return strings.Contains(r.do("GET /metrics", "").body, line+"\n") })
	}
}

func TestLagAndBlindnessOutlastAPausedStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.source(true)
	tick := func(count int) {
		for range count {
			_, err := w.bus.JS.Publish(t.Context(), bus.SnapshotSubject(0), []byte("tick"))
			check(t, err)
		}
	}
	tick(2)
	redis := w.breakableStore()
	r := w.start(api.Config{})
	const blind = `crashfeed_api_source_blind{cluster="prod",source="all"} 1`
	const away = `crashfeed_api_problems{reason="StoreUnavailable",stage="classifier"} 1`
	r.awaitMetrics("crashfeed_api_classifier_lag_snapshots 2", blind)

	redis.paused.Store(true)
	late := w.start(api.Config{})
	late.awaitMetrics(away)
	tick(3)
	r.awaitMetrics(away, "crashfeed_api_classifier_lag_snapshots 5", blind)
	late.awaitMetrics("crashfeed_api_classifier_lag_snapshots 3")
}

func TestStatusNamesTheStageThatIsStuckAndWhy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.source(false)
	r := w.start(api.Config{})
	var status client.Status
	eventually(t, "the stall shows", func() bool {
		for _, task := range []string{"partition 0", "partition 1"} {
			check(t, w.bus.PublishStall(bus.Stall{Stage: client.Classifier, Task: task, Reason: client.StorageFull, Error: "no space left", For: time.Minute}))
		}
		status = get[client.Status](r, "status")
		return len(status.Problems) > 0 && strings.Contains(status.Problems[0].Message, "2 of")
	})
	equal(t, "problems", status.Problems, []client.Problem{{
		Health: client.Behind, Stage: client.Classifier, Reason: client.StorageFull,
		Message: "The classifier (partition 0) has made no progress for 1m0s: no space left. 2 of its tasks are stuck in this way.",
	}})
	r.awaitMetrics(`crashfeed_api_problems{reason="StorageFull",stage="classifier"} 1`)
}
