package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/failpoint"
)

const (
	// originHeader lets a classifier tell from the last event of a partition whether its own memory is current.
	originHeader = "Crashfeed-Origin"
	originFormat = "1 %d %d %d"
	progressKey  = "progress"
)

// origin numbers an event in its partition, and names the snapshot that it came from.
type origin struct {
	Serial   uint64 `json:"serial"`
	Stream   int64  `json:"stream"`
	Sequence uint64 `json:"sequence"`
}

func originOf(header nats.Header) (o origin, ok bool) {
	_, err := fmt.Sscanf(header.Get(originHeader), originFormat, &o.Serial, &o.Stream, &o.Sequence)
	return o, err == nil
}

// progress is the worker's own record among the engine's.
type progress struct {
	// Serial is that of the last event committed.
	Serial uint64 `json:"serial"`
	// Published is a sequence of the events stream up to which the memory knows every event of the partition.
	Published uint64 `json:"published"`
}

type outgoing struct {
	Origin origin      `json:"origin"`
	Event  event.Event `json:"event"`
}

func (w *worker) enqueue(ev event.Event, from origin) {
	w.progress.Serial++
	from.Serial = w.progress.Serial
	w.outbox = append(w.outbox, outgoing{Origin: from, Event: ev})
}

// publishOutbox sends one event at a time, since one that overtook another would break an incident's order.
func (w *worker) publishOutbox(ctx context.Context) error {
	for _, out := range w.outbox {
		if err := w.publish(ctx, out); err != nil {
			return err
		}
	}
	failpoint.Hit("classifier.published")
	return w.clearOutbox(ctx)
}

func (w *worker) publish(ctx context.Context, out outgoing) error {
	msg, err := bus.EventMessage(out.Event, w.partition)
	if err != nil {
		return err
	}
	o := out.Origin
	msg.Header.Set(originHeader, fmt.Sprintf(originFormat, o.Serial, o.Stream, o.Sequence))
	if failpoint.On("no-dedup") {
		msg.Header.Del(jetstream.MsgIDHeader)
	}
	ack, err := w.Bus.JS.PublishMsg(ctx, msg)
	if err != nil {
		return fmt.Errorf("publish event %s: %w", out.Event.ID, err)
	}
	if !ack.Duplicate {
		w.progress.Published = ack.Sequence
		w.Metrics.events.WithLabelValues(out.Event.Type.Kind()).Inc()
	}
	return nil
}

// clearOutbox first brings the bucket of open incidents up to date with the outbox's events.
func (w *worker) clearOutbox(ctx context.Context) error {
	newest := map[string]event.Event{}
	for _, out := range w.outbox {
		if inc := out.Event.Incident; inc != nil {
			newest[inc.ID] = out.Event
		}
	}
	for ev := range maps.Values(newest) {
		if err := w.keepIncident(ctx, ev); err != nil {
			return err
		}
	}
	if err := w.Store.ClearOutbox(ctx, w.partition, w.saved); err != nil {
		return fmt.Errorf("clear the outbox: %w", err)
	}
	w.outbox = nil
	failpoint.Hit("classifier.cleared")
	return nil
}

func (w *worker) keepIncident(ctx context.Context, ev event.Event) error {
	key := bus.IncidentKey(w.partition, ev.Incident.ID)
	if ev.Type == event.TypeResolved {
		return w.dropIncident(ctx, key)
	}
	value, err := ev.MarshalJSON()
	if err != nil {
		return err
	}
	if _, err := w.incidents.Put(ctx, key, value); err != nil {
		return fmt.Errorf("keep open incident %s: %w", key, err)
	}
	return nil
}

func (w *worker) dropIncident(ctx context.Context, key string) error {
	if err := bus.Purge(ctx, w.incidents, key); err != nil {
		return fmt.Errorf("drop resolved incident %s: %w", key, err)
	}
	return nil
}

// keptIncidents reads the partition's part of the bucket, by key.
func (w *worker) keptIncidents(ctx context.Context) (map[string]event.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, finishTimeout) // A watch has no timeout of its own.
	defer cancel()
	watcher, err := w.incidents.Watch(ctx, bus.IncidentKeys(w.partition), jetstream.IgnoreDeletes())
	if err != nil {
		return nil, fmt.Errorf("read open incidents: %w", err)
	}
	defer func() { _ = watcher.Stop() }()
	kept := map[string]event.Event{}
	for {
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("read open incidents: %w", ctx.Err())
		case entry, open := <-watcher.Updates():
			if !open {
				return nil, fmt.Errorf("read open incidents: %w", nats.ErrConnectionClosed)
			}
			if entry == nil {
				return kept, nil
			}
			var ev event.Event
			if err := json.Unmarshal(entry.Value(), &ev); err != nil || ev.Incident == nil {
				w.log.Warn("skipping an unreadable open incident", "key", entry.Key(), "error", err)
				continue
			}
			kept[entry.Key()] = ev
		}
	}
}

// reconcileIncidents repairs the bucket after it was lost, or after a worker died or woke late while writing it.
func (w *worker) reconcileIncidents(ctx context.Context) error {
	kept, err := w.keptIncidents(ctx)
	if err != nil {
		return err
	}
	for _, ev := range w.engine.OpenIncidents() {
		key := bus.IncidentKey(w.partition, ev.Incident.ID)
		if kept[key].ID != ev.ID {
			if err := w.keepIncident(ctx, ev); err != nil {
				return err
			}
		}
		delete(kept, key)
	}
	for key := range kept {
		if err := w.dropIncident(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
