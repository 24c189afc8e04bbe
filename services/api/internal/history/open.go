package history

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// scanTimeout is for one partition's open incidents.
const scanTimeout = 5 * time.Second

// readBucket returns an index of the open incidents that the bucket has.
func (h *History) readBucket(ctx context.Context, bucket jetstream.KeyValue) (index, error) {
	fresh := newIndex()
	err := eventstream.ListIncidents(ctx, bucket, func(open eventstream.Listed) {
		fresh.learn(open.Event.Incident, open.Partition, open.Event.Time)
	}, func(key string, err error) {
		h.log.Warn("skipped an unreadable open incident", "key", key, "error", err)
	})
	return fresh, err
}

// readStore gives learn the store's open incidents. It has those that a full bucket lacks, or holds an old version of.
func (h *History) readStore(ctx context.Context, learn func(body *event.Incident, partition int)) error {
	for partition := range h.bus.Partitions {
		ctx, cancel := context.WithTimeout(ctx, scanTimeout)
		err := h.store.Scan(ctx, partition, store.Incidents, func(key string, value []byte) error {
			if body, err := record.IncidentKind.Decode(value); err != nil {
				h.log.Warn("skipped an unreadable open incident", "key", key, "error", err)
			} else if body.State == event.Open {
				learn(body, partition)
			}
			return nil
		})
		cancel()
		if err != nil {
			return fmt.Errorf("read the open incidents of partition %d: %w", partition, err)
		}
	}
	return nil
}

// awaitStore reads the store's open incidents into the index as soon as it answers.
func (h *History) awaitStore(round context.Context) {
	for round.Err() == nil {
		err := h.readStore(round, func(body *event.Incident, partition int) {
			h.change(func() {
				if round.Err() == nil {
					h.learn(body, partition, body.OpenedAt)
				}
			})
		})
		if err == nil {
			h.change(func() { h.lacksStore = h.lacksStore && round.Err() != nil })
			return
		}
		await.Sleep(round, checkEvery)
	}
}

// OpenIDs returns the ids of all open incidents.
func (h *History) OpenIDs(ctx context.Context) (map[string]bool, error) {
	if err := h.lock(ctx); err != nil {
		return nil, err
	}
	defer h.mu.Unlock()
	open := map[string]bool{}
	for id, i := range h.incidents {
		if i.state == event.Open {
			open[id] = true
		}
	}
	return open, nil
}
