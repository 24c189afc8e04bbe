package api_test

import (
	"testing"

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
