package history

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	bucketTimeout = time.Minute
	// scanTimeout is for one partition's open incidents.
	scanTimeout = 5 * time.Second
)

// readBucket returns an index of the open incidents that the bucket has.
func (h *History) readBucket(ctx context.Context, bucket jetstream.KeyValue) (index, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	watcher, err := bucket.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return index{}, err
	}
	fresh, complete := newIndex(), false
	// The channel closes once the context is cancelled, and must be drained until then.
	for kept := range watcher.Updates() {
		if kept == nil {
			complete = true
			cancel()
		}
		if complete {
			continue
		}
		prefix, _, _ := strings.Cut(kept.Key(), ".")
		partition, keyErr := strconv.Atoi(prefix)
		if e, err := decode(kept.Value()); err != nil || keyErr != nil || e.Incident == nil {
			h.log.Warn("skipped an unreadable open incident", "key", kept.Key(), "error", errors.Join(err, keyErr))
		} else if e.Incident.State == event.Open {
			fresh.incident(e.Incident.ID, partition).learn(e.Incident, e.Time)
		}
	}
	if !complete {
		return index{}, errors.New("the list was cut short")
	}
	return fresh, nil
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
					h.incident(body.ID, partition).learn(body, body.OpenedAt)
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
