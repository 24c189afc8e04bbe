package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// eventsPrefetch is small because all partitions rebuild at once.
const eventsPrefetch = 128

// rebuild is what was published beyond the store's memory. The engine is a function of its snapshots, so
// while those are still in the stream it runs through them again in silence. Before the one that gave
// the last event it adopts what was published, which makes up for snapshots that are gone and for a policy that
// has changed. That one it takes aloud, since only some of its events may have been published.
type rebuild struct {
	last lastEvent
	// byTime is set if the stream may lack its old end, whose sequences then belong to new snapshots.
	byTime bool
	// lost holds the events that only the bucket has, the last of them listed at lostAt. The silence lasts until then too,
	// or an earlier list would take their workloads for deleted.
	lost   []event.Event
	lostAt time.Time
}

// endsAt reports whether a snapshot is the first to take aloud.
func (r *rebuild) endsAt(meta *jetstream.MsgMetadata) bool {
	if len(r.lost) > 0 {
		return meta.Timestamp.After(r.lostAt)
	}
	return meta.Sequence.Stream >= r.last.Sequence || r.byTime && meta.Timestamp.After(r.last.at)
}

// lastEvent is zero for a partition that has none.
type lastEvent struct {
	origin
	// position and at are its sequence and its time in the events stream.
	position uint64
	at       time.Time
}

func (w *worker) lastPublished(ctx context.Context, events jetstream.Stream) (lastEvent, error) {
	msg, err := events.GetLastMsgForSubject(ctx, bus.PartitionEvents(w.partition))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return lastEvent{}, nil
	} else if err != nil {
		return lastEvent{}, fmt.Errorf("read the last event: %w", err)
	}
	last, ours := originOf(msg.Header)
	if !ours { // Someone else wrote to our subjects.
		err = w.readEvents(ctx, 0, msg.Sequence, func(o origin, _ event.Event) { last = o })
	}
	return lastEvent{last, msg.Sequence, msg.Time}, err
}

// readEvents visits the partition's events after one sequence, up to another.
func (w *worker) readEvents(ctx context.Context, from, until uint64, visit func(origin, event.Event)) error {
	if from >= until {
		from = 0 // The stream was made anew.
	}
	messages, stop, err := w.openReading(ctx, bus.Reading{
		Stream: bus.EventsStream, Subjects: []string{bus.PartitionEvents(w.partition)}, After: from, Prefetch: eventsPrefetch,
	})
	if err != nil {
		return err
	}
	defer stop()
	for {
		var msg message
		select {
		case <-ctx.Done():
			return ctx.Err()
		case msg = <-messages:
		}
		if msg.err != nil {
			return msg.err
		}
		w.readOne()
		var ev event.Event
		if o, ours := originOf(msg.Headers()); ours && json.Unmarshal(msg.Data(), &ev) == nil {
			visit(o, ev)
		}
		// That none is pending says nothing: the consumer may be on a replica that is still catching up.
		if msg.meta.Sequence.Stream >= until {
			return nil
		}
	}
}

func (w *worker) beginRebuild(ctx context.Context, snapshots, events jetstream.Stream, last lastEvent) error {
	if w.discarded {
		w.next.Sequence = 0
	}
	r := &rebuild{last: last}
	lost, told, err := w.recall(ctx, events, last)
	if err != nil || !told {
		return err
	}
	w.log.Warn("the store lacks events that were published, so it is rebuilt from NATS", "stored", w.progress.Serial, "published", last.Serial)
	w.Metrics.rebuilds.Inc()
	w.rebuild, w.outbox = r, nil
	w.progress.Serial, w.progress.Published = last.Serial, last.position
	for _, entry := range lost {
		r.lost, r.lostAt = append(r.lost, entry.event), instant.Latest(r.lostAt, entry.at)
	}

	// A stream that was restored from a backup is newer than its messages, and keeps their sequences.
	info := snapshots.CachedInfo()
	same, restored := last.Stream == w.next.Stream, info.State.Msgs > 0 && info.State.FirstTime.Before(info.Created)
	r.byTime = !same || last.Sequence > info.State.LastSeq
	if replayable := (same || restored) && last.Sequence > w.next.Sequence && info.State.FirstSeq <= last.Sequence; !replayable && len(lost) == 0 {
		w.adopt()
	}
	return nil
}

// recall tells the engine of all that was published, one event at a time, unless nothing ever was.
// It returns the events that only the bucket of open incidents has, because the stream lost them in a power cut.
func (w *worker) recall(ctx context.Context, events jetstream.Stream, last lastEvent) (lost []listed, told bool, err error) {
	// newer holds what was listed after the stream's last event, until the same version turns up elsewhere.
	newer, open := map[string]listed{}, w.engine.OpenIncidents()
	begin := sync.OnceFunc(func() {
		told = true
		w.engine.BeginRebuild()
		for _, ev := range open {
			w.engine.Recall(ev)
		}
	})
	err = w.readListed(ctx, func(_ string, entry listed) {
		begin()
		w.engine.Recall(entry.event)
		// An entry that was brought up to date may be far younger than its event.
		if entry.event.Incident.AsOf.IsZero() && !entry.at.Before(last.at) && (last.Serial > 0 || !pastLimits(events.CachedInfo(), entry.at)) {
			newer[entry.event.Incident.ID] = entry
		}
	})
	if err != nil || !told && last.Serial == 0 {
		return nil, false, err
	}
	begin()
	turnedUp := func(ev event.Event) {
		if entry, ok := newer[ev.IncidentID()]; ok && ev.Incident != nil && entry.event.Incident.Version <= ev.Incident.Version {
			delete(newer, ev.IncidentID())
		}
	}
	recall := func(_ origin, ev event.Event) {
		w.engine.Recall(ev)
		turnedUp(ev)
	}
	for _, ev := range open {
		turnedUp(ev)
	}
	// The outbox was published before anything newer was. It is no longer ours to send, but the bucket may lag behind it.
	for _, out := range w.outbox {
		recall(out.Origin, out.Event)
	}
	if last.Serial > 0 {
		err = w.readEvents(ctx, w.progress.Published, last.position, recall)
	}
	return slices.SortedFunc(maps.Values(newer), func(a, b listed) int { return a.at.Compare(b.at) }), true, err
}

func (w *worker) adopt() {
	w.engine.FinishRebuild()
	w.reportLost(len(w.rebuild.lost))
	for _, ev := range w.rebuild.lost {
		w.enqueue(ev, origin{Stream: w.next.Stream, Sequence: w.next.Sequence})
	}
	w.rebuild = nil
}
