package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/fit"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/failpoint"
)

const (
	// originHeader lets a classifier tell from the last event of a partition whether its own memory is current.
	originHeader = "Crashfeed-Origin"
	originFormat = "1 %d %d %d"
	progressKey  = "progress"
	// headerBytes is more than an event's headers take, and minEventBytes less than any event does.
	headerBytes, minEventBytes = 512, 256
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
	// PodsMissing is set while the inventory lacks pods for which Redis had no room.
	PodsMissing bool `json:"podsMissing,omitempty"`
}

type outgoing struct {
	Origin origin      `json:"origin"`
	Event  event.Event `json:"event"`
}

func (w *worker) enqueue(ev event.Event, from origin) {
	if ev.Incident != nil {
		delete(w.standings, bus.IncidentKey(w.partition, ev.Incident.ID))
	}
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
	w.way.Pause(bus.ClassifierWait)
	return w.clearOutbox(ctx)
}

func (w *worker) publish(ctx context.Context, out outgoing) error {
	if err := w.checkConnection(); err != nil {
		return err
	}
	stored, o := false, out.Origin
	err := w.sendFitting(out.Event, func(msg *nats.Msg) error {
		msg.Header.Set(originHeader, fmt.Sprintf(originFormat, o.Serial, o.Stream, o.Sequence))
		if failpoint.On("no-dedup") {
			msg.Header.Del(jetstream.MsgIDHeader)
		}
		ack, err := w.Bus.JS.PublishMsg(ctx, msg)
		if stored = err == nil && !ack.Duplicate; stored {
			w.progress.Published = ack.Sequence
			w.Metrics.events.WithLabelValues(out.Event.Type.Kind()).Inc()
			w.task.Advance()
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("publish event %s: %w", out.Event.ID, err)
	}
	w.lastRead.Store(new(time.Now()))
	w.notePublished(out.Event, stored)
	return nil
}

// sendFitting sends an event, and cuts it down for as long as NATS finds it too large.
// One that cannot be sent at any size is given up, since it would hold up all that follow.
func (w *worker) sendFitting(ev event.Event, send func(*nats.Msg) error) error {
	limit := min(fit.MaxBytes, int(w.Bus.Conn.MaxPayload())-headerBytes)
	for fitted := ev; ; fitted, limit = fit.Event(ev, limit), limit/2 {
		msg, err := bus.EventMessage(fitted, w.partition)
		if err == nil {
			if err = send(msg); !bus.IsTooLarge(err) {
				return err
			}
			if limit >= minEventBytes {
				continue
			}
		}
		w.log.Error("gave up on an event that NATS cannot take: check its max_payload", "event", ev.ID, "error", err)
		w.Metrics.unsendable.Inc()
		return nil
	}
}

// clearOutbox first brings the bucket of open incidents up to date with the outbox's events.
func (w *worker) clearOutbox(ctx context.Context) error {
	for _, out := range w.newestInOutbox() {
		if err := w.list(ctx, out.Event); err != nil {
			return err
		}
		w.readOne()
	}
	if err := w.Store.ClearOutbox(ctx, w.partition, w.saved); err != nil {
		return storeFailed("clear the outbox", err)
	}
	w.outbox = nil
	failpoint.Hit("classifier.cleared")
	return nil
}
