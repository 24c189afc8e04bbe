package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/failpoint"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const loadTimeout = 2 * time.Minute

// rebuild is what was published beyond the store's memory. The engine is a function of its snapshots, so
// while those are still in the stream it runs through them again in silence. Before the one that gave
// the last event it adopts what was published, which makes up for snapshots that are gone and for a policy that
// has changed. That one it takes aloud, since only some of its events may have been published.
type rebuild struct {
	last      origin
	published []event.Event
}

// load restores the engine, finishes the last commit's publishing, and decides where to read from.
func (w *worker) load(ctx context.Context) (jetstream.Stream, error) {
	// With no deadline on the context each request has its own short one. NATS never answers one sent during an election.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(loadTimeout, cancel).Stop()
	snapshots, events, err := w.openStreams(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.restore(ctx); err != nil {
		return nil, err
	}
	info := snapshots.CachedInfo()
	w.next = store.Checkpoint{Stream: info.Created.UnixNano(), Sequence: w.saved.Sequence}
	if w.saved.Stream != w.next.Stream || w.saved.Sequence > info.State.LastSeq {
		// The engine knows the snapshots that it has had by their positions, and notices those that are missing.
		w.next.Sequence = 0
	}
	if failpoint.On("no-dedup") {
		w.next.Sequence = 0
		return snapshots, nil
	}

	last, lastSequence, err := w.lastPublished(ctx, events)
	if err != nil {
		return nil, err
	}
	if last.Serial > w.progress.Serial || w.progress.Serial == 0 {
		return snapshots, w.beginRebuild(ctx, snapshots, events, last, lastSequence)
	}
	if len(w.outbox) == 0 {
		return snapshots, nil
	}
	// The stream's own dedup forgets after an hour, and this outbox may be older.
	for _, out := range w.outbox {
		if out.Origin.Serial > last.Serial {
			if err := w.publish(ctx, out); err != nil {
				return nil, err
			}
		}
	}
	return snapshots, w.clearOutbox(ctx)
}

func (w *worker) openStreams(ctx context.Context) (snapshots, events jetstream.Stream, err error) {
	snapshots, err = w.Bus.JS.Stream(ctx, bus.SnapshotsStream)
	if err == nil {
		events, err = w.Bus.JS.Stream(ctx, bus.EventsStream)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = errors.Join(err, w.Bus.Ensure(ctx))
	}
	if err == nil {
		w.incidents, err = w.Bus.Incidents(ctx)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("open the streams: %w", err)
	}
	return snapshots, events, nil
}

func (w *worker) newEngine() {
	w.engine = engine.New(w.Policy.Current(), engine.Options{Partition: w.partition, Partitions: w.Bus.Partitions})
	w.progress, w.outbox = progress{}, nil
}

func (w *worker) restore(ctx context.Context) error {
	head, err := w.Store.Head(ctx, w.partition)
	if err != nil {
		return fmt.Errorf("read the checkpoint: %w", err)
	}
	w.saved = head.Checkpoint
	w.newEngine()
	if failpoint.On("no-dedup") {
		return nil
	}

	var unreadable error
	keep := func(err error) {
		if unreadable == nil || errors.Is(err, record.ErrNewerFormat) {
			unreadable = err
		}
	}
	err = w.Store.Scan(ctx, w.partition, store.Engine, func(key string, value []byte) error {
		if key == progressKey {
			keep(decodeInto(&w.progress, value))
		} else {
			keep(w.engine.Restore(key, value))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the records: %w", err)
	}
	if len(head.Outbox) > 0 {
		keep(decodeInto(&w.outbox, head.Outbox))
	}
	if after, err := w.Store.Head(ctx, w.partition); err != nil {
		return fmt.Errorf("read the checkpoint: %w", err)
	} else if after.Checkpoint != w.saved {
		return fmt.Errorf("read the records: %w", store.ErrConflict)
	}
	if unreadable == nil {
		unreadable = w.engine.Resume()
	}
	switch {
	case errors.Is(unreadable, record.ErrNewerFormat):
		return fmt.Errorf("a later release wrote this store; upgrade, or empty it to rebuild from NATS: %w", unreadable)
	case unreadable != nil:
		w.log.Error("the store is damaged, so the partition is rebuilt from NATS", "reason", unreadable)
		return w.discard(ctx)
	case w.saved == (store.Checkpoint{}) || w.progress == (progress{}) && len(w.engine.Sources()) == 0:
		// An eviction may have taken only some of the keys.
		return w.discard(ctx)
	}
	return nil
}

func decodeInto[T any](into *T, data []byte) error {
	value, err := record.Decode[T](data)
	if err == nil {
		*into = *value
	}
	return err
}

// discard starts from nothing. The next commit deletes whatever the store still holds.
func (w *worker) discard(ctx context.Context) error {
	w.newEngine()
	w.discarded = true
	for _, table := range []store.Table{store.Engine, store.Pods, store.Incidents, store.Verdicts, store.Sources} {
		err := w.Store.Scan(ctx, w.partition, table, func(key string, _ []byte) error {
			w.stale = append(w.stale, store.Write{Table: table, Key: key})
			return nil
		})
		if err != nil {
			return fmt.Errorf("read the records: %w", err)
		}
	}
	return nil
}

// lastPublished returns the origin and sequence of the partition's last event, or zeros if it has none.
func (w *worker) lastPublished(ctx context.Context, events jetstream.Stream) (origin, uint64, error) {
	msg, err := events.GetLastMsgForSubject(ctx, bus.PartitionEvents(w.partition))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return origin{}, 0, nil
	} else if err != nil {
		return origin{}, 0, fmt.Errorf("read the last event: %w", err)
	}
	last, ours := originOf(msg.Header)
	if !ours { // Someone else wrote to our subjects.
		err = w.readEvents(ctx, events, msg.Sequence, func(o origin, _ event.Event) { last = o })
	}
	return last, msg.Sequence, err
}

// readEvents visits the partition's events that the memory may lack, up to a sequence.
func (w *worker) readEvents(ctx context.Context, events jetstream.Stream, until uint64, visit func(origin, event.Event)) error {
	from := w.progress.Published
	if from >= until {
		from = 0 // The stream was made anew.
	}
	consumer, err := events.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{bus.PartitionEvents(w.partition)},
		DeliverPolicy:  jetstream.DeliverByStartSequencePolicy, OptStartSeq: from + 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return fmt.Errorf("read past events: %w", err)
	}
	messages, err := consumer.Messages()
	if err != nil {
		return fmt.Errorf("read past events: %w", err)
	}
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return fmt.Errorf("read past events: %w", err)
		}
		var ev event.Event
		if o, ours := originOf(msg.Headers()); ours && json.Unmarshal(msg.Data(), &ev) == nil {
			visit(o, ev)
		}
		// That none is pending says nothing: the consumer may be on a replica that is still catching up.
		if meta, err := msg.Metadata(); err != nil || meta.Sequence.Stream >= until {
			return err
		}
	}
}

func (w *worker) beginRebuild(ctx context.Context, snapshots, events jetstream.Stream, last origin, lastSequence uint64) error {
	if w.discarded {
		w.next.Sequence = 0
	}
	kept, err := w.keptIncidents(ctx)
	if err != nil {
		return err
	}
	if last.Serial == 0 && len(kept) == 0 {
		return nil // Nothing was ever told.
	}
	// The outbox was published before anything newer was. It is no longer ours to send, but the bucket may lag behind it.
	r := &rebuild{last: last, published: slices.Collect(maps.Values(kept))}
	for _, out := range w.outbox {
		r.published = append(r.published, out.Event)
	}
	if last.Serial > 0 {
		if err := w.readEvents(ctx, events, lastSequence, func(_ origin, ev event.Event) { r.published = append(r.published, ev) }); err != nil {
			return err
		}
	}
	w.log.Warn("the store lacks events that were published, so it is rebuilt from NATS", "stored", w.progress.Serial, "published", last.Serial)
	w.Metrics.rebuilds.Inc()
	w.rebuild, w.outbox, w.progress = r, nil, progress{Serial: last.Serial, Published: lastSequence}

	state := snapshots.CachedInfo().State
	replayable := last.Stream == w.next.Stream && last.Sequence > w.next.Sequence && state.FirstSeq <= last.Sequence && last.Sequence <= state.LastSeq
	if !replayable {
		w.adopt()
	}
	return nil
}

func (w *worker) adopt() {
	w.engine.Adopt(w.rebuild.published)
	w.rebuild = nil
}
