package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	parallelFetches = 16
	// storeTimeout is short because the stream can answer without the store.
	storeTimeout = 2 * time.Second
)

// fetchAll returns what fetch yields for each item, in order, less the nils.
func fetchAll[In, Out any](ctx context.Context, items []In, fetch func(context.Context, In) (*Out, error)) ([]Out, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	fetched := make([]*Out, len(items))
	for i, item := range items {
		group.Go(func() (err error) {
			fetched[i], err = fetch(ctx, item)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	found := make([]Out, 0, len(items))
	for _, out := range fetched {
		if out != nil {
			found = append(found, *out)
		}
	}
	return found, nil
}

// eventAt returns nil for an event that has left the stream.
func (h *History) eventAt(ctx context.Context, at location) (*event.Event, error) {
	if at.sequence == 0 {
		return nil, nil
	}
	h.mu.Lock()
	stream := h.stream
	h.mu.Unlock()
	msg, err := stream.GetMsg(ctx, at.sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read stream %s: %w", bus.EventsStream, err)
	}
	if e, err := decode(msg.Data); err == nil && hashOf(e.ID) == at.idHash {
		return &e, nil
	}
	return nil, nil
}

// bodies returns incidents as they are now: an open one from the store, which has its current
// counts and notes; otherwise its last event, from the stream or the bucket.
func (h *History) bodies(ctx context.Context, incidents []incident) ([]event.Incident, error) {
	current, storeAnswered := h.current(ctx, incidents)
	return fetchAll(ctx, incidents, func(ctx context.Context, i incident) (*event.Incident, error) {
		if body := current[i.id]; body != nil {
			return body, nil
		}
		e, err := h.eventAt(ctx, i.latest)
		if e != nil {
			// A count that has been shown must not go back while the store is away.
			e.Incident.CrashCount = max(e.Incident.CrashCount, i.crashCount)
			e.Incident.MissedRestarts = max(e.Incident.MissedRestarts, i.missedRestarts)
			return e.Incident, nil
		}
		if err != nil || i.state != event.Open {
			return nil, err
		}
		if e, err = h.fromBucket(ctx, i); e != nil {
			return e.Incident, nil
		}
		// A full bucket lacks some, so only the store can say that nothing speaks of it any more.
		if err == nil && storeAnswered {
			h.change(func() {
				if known := h.incidents[i.id]; known != nil && known.entries == 0 {
					h.forget(i.id)
				}
			})
		}
		return nil, err
	})
}

func (h *History) fromBucket(ctx context.Context, i incident) (*event.Event, error) {
	h.mu.Lock()
	bucket := h.bucket
	h.mu.Unlock()
	kept, err := bucket.Get(ctx, bus.IncidentKey(i.partition, i.id))
	if errors.Is(err, jetstream.ErrKeyNotFound) || errors.Is(err, jetstream.ErrInvalidKey) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read bucket %s: %w", bus.IncidentsBucket, err)
	}
	e, err := decode(kept.Value())
	if err != nil {
		return nil, fmt.Errorf("read %s in bucket %s: %w", kept.Key(), bus.IncidentsBucket, err)
	}
	if e.Incident == nil {
		return nil, nil
	}
	return &e, nil
}

// current reads the open ones among the incidents from the store, unless that is away or
// behind. It also teaches the index their fingerprints: a late log brings one without an event.
func (h *History) current(ctx context.Context, incidents []incident) (bodies map[string]*event.Incident, answered bool) {
	open := slices.DeleteFunc(slices.Clone(incidents), func(i incident) bool {
		return i.state != event.Open || i.partition >= h.bus.Partitions
	})
	if len(open) == 0 {
		return nil, true
	}
	keys := make([]store.Key, len(open))
	for n, i := range open {
		keys[n] = store.Key{Partition: i.partition, Name: i.id}
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	values, err := h.store.Get(ctx, store.Incidents, keys)
	if err != nil {
		h.log.Debug("serving open incidents as last published", "error", err)
		return nil, false
	}
	bodies = map[string]*event.Incident{}
	for n, value := range values {
		if body, err := record.IncidentKind.Decode(value); err == nil && body.Version >= open[n].version {
			bodies[open[n].id] = body
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for id, body := range bodies {
		if i := h.incidents[id]; i != nil && i.version <= body.Version {
			h.learnEvidence(i, body)
			i.crashCount, i.missedRestarts = body.CrashCount, body.MissedRestarts
		}
	}
	return bodies, true
}
