package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// listAtOnce keeps a long wait for room from holding up the snapshots when the room comes.
const listAtOnce = 256

// list brings an incident's key in the bucket of open incidents up to date. What finds no room waits in unlisted.
func (w *worker) list(ctx context.Context, ev event.Event) error {
	key := bus.IncidentKey(w.partition, ev.Incident.ID)
	delete(w.unlisted, key)
	if ev.Type == event.TypeResolved {
		return w.unlist(ctx, key)
	}
	err := w.sendFitting(ev, func(msg *nats.Msg) error {
		_, err := w.incidents.Put(ctx, key, msg.Data)
		return err
	})
	if bus.IsFull(err) {
		w.unlisted[key] = ev
	} else if err != nil {
		return fmt.Errorf("list open incident %s: %w", key, err)
	}
	return nil
}

func (w *worker) unlist(ctx context.Context, key string) error {
	if err := bus.Purge(ctx, w.incidents, key); err != nil {
		return fmt.Errorf("drop resolved incident %s: %w", key, err)
	}
	return nil
}

// listWaiting lists some of what waits, and says so if the bucket is still full.
func (w *worker) listWaiting(ctx context.Context) error {
	if len(w.outbox) == 0 {
		maps.Copy(w.unlisted, w.standings)
		clear(w.standings)
	}
	tried := 0
	for key, ev := range w.unlisted {
		if err := w.list(ctx, ev); err != nil {
			return err
		}
		if _, waits := w.unlisted[key]; waits {
			w.listingTask.Block(client.StorageFull, fmt.Errorf(
				"the bucket %s is full, so %d open incidents are missing from it or out of date, though their events are sent: raise CRASHFEED_NATS_INCIDENTS_MAX_BYTES",
				bus.IncidentsBucket, len(w.unlisted)))
			return nil
		}
		if tried++; tried == listAtOnce {
			break
		}
	}
	if len(w.unlisted) == 0 {
		w.listingTask.Idle()
	}
	return nil
}

// listed is an open incident in the bucket, and when it was written by the server's clock.
type listed struct {
	event event.Event
	at    time.Time
}

// readListed visits the partition's part of the bucket.
func (w *worker) readListed(ctx context.Context, visit func(key string, entry listed)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(finishTimeout, cancel) // A watch has no timeout of its own.
	defer silence.Stop()
	watcher, err := w.incidents.Watch(ctx, bus.IncidentKeys(w.partition), jetstream.IgnoreDeletes())
	if err != nil {
		return fmt.Errorf("read open incidents: %w", err)
	}
	defer func() { _ = watcher.Stop() }()
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("read open incidents: %w", ctx.Err())
		case entry, open := <-watcher.Updates():
			if !open {
				return fmt.Errorf("read open incidents: %w", nats.ErrConnectionClosed)
			}
			if entry == nil {
				return nil
			}
			silence.Reset(finishTimeout)
			w.readOne()
			var ev event.Event
			if err := json.Unmarshal(entry.Value(), &ev); err != nil || ev.Incident == nil {
				w.log.Warn("skipping an unreadable open incident", "key", entry.Key(), "error", err)
				continue
			}
			visit(entry.Key(), listed{ev, entry.Created()})
		}
	}
}

// reconcileListed repairs the bucket after it was lost or full, or after a worker died or woke late while writing it.
func (w *worker) reconcileListed(ctx context.Context, open []event.Event) error {
	versions := map[string]string{}
	if err := w.readListed(ctx, func(key string, entry listed) { versions[key] = versionOf(entry.event) }); err != nil {
		return err
	}
	for _, ev := range open {
		key := bus.IncidentKey(w.partition, ev.Incident.ID)
		if _, waits := w.unlisted[key]; versions[key] != versionOf(ev) && !waits {
			w.unlisted[key] = ev
		}
		delete(versions, key)
	}
	for key := range versions {
		if err := w.unlist(ctx, key); err != nil {
			return err
		}
		w.task.Advance()
	}
	return w.listWaiting(ctx)
}

// versionOf differs for two entries of one incident that would lead a sink to decide otherwise.
func versionOf(ev event.Event) string {
	return fmt.Sprint(ev.ID, " ", ev.Incident.RecoveringSince.IsZero(), " ", ev.Incident.FailedSeconds)
}
