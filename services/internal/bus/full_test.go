package bus_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
)

func TestKeysCanBeRemovedFromAFullBucket(t *testing.T) {
	ctx, b := t.Context(), open(t, bus.Config{URL: bustest.Start(t).URL, IncidentsMaxBytes: 4096})
	bucket, err := b.Incidents(ctx)
	must(t, err)
	listsAll := func(want bool) {
		t.Helper()
		if got, err := b.ListsAllIncidents(ctx); got != want || err != nil {
			t.Errorf("ListsAllIncidents = %v, %v; want %v", got, err, want)
		}
	}
	listsAll(true)
	// A value that is smaller than a marker frees too little for it.
	for i := 0; err == nil; i++ {
		_, err = bucket.Put(ctx, fmt.Sprint("0.", i), nil)
	}
	if reason, _ := b.Diagnose(err); reason != client.StorageFull || bus.IsTooLarge(err) {
		t.Fatalf("%v is taken for %s", err, reason)
	}
	listsAll(false)
	must(t, errors.Join(bus.Purge(ctx, bucket, "0.absent"), bus.Purge(ctx, bucket, "0.1"), bucket.Delete(ctx, "0.2")))
	for key, want := range map[string]error{"0.0": nil, "0.1": jetstream.ErrKeyNotFound, "0.2": jetstream.ErrKeyNotFound} {
		if _, err := bucket.Get(ctx, key); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", key, err, want)
		}
	}
}

func TestAFullStreamDropsItsOldest(t *testing.T) {
	ctx, b := t.Context(), open(t, bus.Config{URL: bustest.Start(t).URL, SnapshotsMaxBytes: 2 << 20, EventsMaxBytes: 2 << 20})
	for name, subject := range map[string]string{
		bus.SnapshotsStream: bus.SnapshotSubject(0), bus.EventsStream: "crashfeed.events.prod.shop.crash.0", bus.SetAsideStream: "crashfeed.setaside.api",
	} {
		const size = 512 << 10
		count := uint64(stream(t, b, name).CachedInfo().Config.MaxBytes/size + 1)
		for range count {
			_, err := b.JS.Publish(ctx, subject, make([]byte, size))
			must(t, err)
		}
		if state := stream(t, b, name).CachedInfo().State; state.FirstSeq == 1 || state.LastSeq != count {
			t.Errorf("%s holds %d to %d of %d messages", name, state.FirstSeq, state.LastSeq, count)
		}
	}
}
