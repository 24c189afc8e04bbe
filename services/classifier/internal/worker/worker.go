// Package worker runs one partition's engine: it reads snapshots, commits what they change
// together with the events that they yield, and then publishes those.
package worker

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/failpoint"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	// maxBatch bounds what one commit holds, and prefetch what waits in memory for the next.
	maxBatch = 1024
	prefetch = 512
	// maxOutbox ends a batch early, since its events are published one by one within finishTimeout.
	maxOutbox = 256
	// finishTimeout bounds a commit and its publishing, which a stop does not interrupt.
	finishTimeout = 10 * time.Second
)

// worker lasts from one load of a partition to the first failure.
type worker struct {
	*owner

	engine    *engine.Engine
	incidents jetstream.KeyValue
	// reconnects is the connection's count at the load.
	reconnects uint64
	// saved is the store's checkpoint, and next the one that the coming commit writes.
	saved, next             store.Checkpoint
	savedProgress, progress progress
	outbox                  []outgoing
	// stale lists the records to delete with the coming commit.
	stale     []store.Write
	discarded bool
	// rebuild is set while the worker catches up with events that its memory lacks.
	rebuild   *rebuild
	sources   sourceClock
	known     atomic.Pointer[[]bus.SourceName]
	delivery  deliveryCheck
	committed bool
	way       bus.GiveWay

	// unlisted holds, by key, the open incidents that the bucket has yet to take.
	unlisted map[string]event.Event
	// standings join unlisted once what they tell of is committed.
	standings map[string]event.Event
	// loadedNewest holds the keys of store.Newest at the load, and dropNewest says when each record may go.
	loadedNewest []string
	dropNewest   map[string]time.Time

	lastCommit, lastShed time.Time
	// read counts for readOne, and lastRead is when it last did.
	read     int
	lastRead atomic.Pointer[time.Time]
	// blamed is what a panic just now would be blamed on.
	blamed span
}

func (w *worker) run(ctx context.Context, ready func()) error {
	if err := w.load(ctx); err != nil {
		return err
	}
	messages, stop, err := w.openReading(ctx, bus.Reading{
		Stream: bus.SnapshotsStream, Subjects: []string{bus.SnapshotSubject(w.partition)}, After: w.next.Sequence, Prefetch: prefetch,
	})
	if err != nil {
		return err
	}
	defer stop()
	w.noteKnown()
	stopAnswering, err := w.Bus.AnswerSources(w.partition, func() []bus.SourceName { return *w.known.Load() })
	if err != nil {
		return err
	}
	defer stopAnswering()
	ready()
	loaded := time.Now()
	w.sources.reset(loaded)
	ticker := time.NewTicker(w.choreInterval())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			w.task.Begin()
			if w.Stream.replaced(w.next.Stream, loaded, w.next.Sequence, w.sources.lastMessage) {
				return errors.New("the snapshot stream was replaced or has lost its end")
			}
			err = w.chores(ctx, time.Now(), messages)
		case first := <-messages:
			w.task.Begin()
			err = w.batch(ctx, first, messages)
		}
		if err != nil {
			return err
		}
	}
}

// chores is all that the worker does for the passing of time.
func (w *worker) chores(ctx context.Context, now time.Time, messages <-chan message) error {
	if err := w.checkConnection(); err != nil {
		return err
	}
	w.noteKnown()
	if w.committed && w.Bus.Connected() == nil {
		w.expireNewest(now)
		w.refillInventory(now)
		if err := w.listWaiting(ctx); err != nil {
			return err
		}
	}
	if len(messages) > 0 {
		return nil
	}
	w.engine.Pack(func() bool { return len(messages) == 0 && w.hasTimeToSpare() })
	// A reload would begin the wait for a silent source anew, so the next chores try again.
	if err := w.checkSources(ctx, now); err != nil {
		w.fail(err)
		w.sources.lastChore = time.Now() // The wait for an answer was no pause of ours.
		return nil
	}
	waiting, err := w.checkDelivery(ctx, now)
	if err != nil || waiting {
		return err
	}
	if w.rebuild != nil && w.delivery.answered {
		w.adopt() // The snapshot that would have ended the replay is gone, and a dead watcher sends no later one.
	}
	w.caughtUp()
	return nil
}

var errReconnected = errors.New("reconnected to NATS")

// checkConnection fails after a reconnect. The server may have lost power, and with it events, which only a load finds out.
// That must come before the next event is published, which would hide the hole.
func (w *worker) checkConnection() error {
	if w.Bus.Conn.Stats().Reconnects != w.reconnects {
		return errReconnected
	}
	return nil
}

func (w *worker) choreInterval() time.Duration {
	return min(max(w.Policy.Current().Thresholds.BlindAfter/4, 100*time.Millisecond), 2*time.Second)
}

// batch takes what has arrived, without waiting for more.
func (w *worker) batch(ctx context.Context, first message, messages <-chan message) error {
	if err := w.checkConnection(); err != nil {
		return err
	}
	w.engine.SetPolicy(w.Policy.Current())
	w.sources.lastMessage = time.Now()
	var taken span
	for size, msg := 1, first; ; size, msg = size+1, <-messages {
		if msg.err != nil {
			return msg.err
		}
		w.step(ctx, msg.Msg, msg.meta)
		taken = span{cmp.Or(taken.first, w.next.Sequence), w.next.Sequence}
		if size == maxBatch || len(w.outbox) >= maxOutbox || len(messages) == 0 || w.next.Sequence <= w.panics.singlyUntil {
			w.Metrics.progress(w.partition, size, msg.meta)
			break
		}
	}
	if w.rebuild != nil {
		w.blamed = span{}
		return nil // Nothing is saved until the memory agrees with what was published.
	}
	w.blamed = taken
	if err := w.flush(ctx); err != nil {
		return err
	}
	if !w.committed {
		// Only a commit proves that this engine is the current one.
		open := w.engine.OpenIncidents()
		if err := w.reconcileListed(ctx, open); err != nil {
			return err
		}
		w.reconcileNewest(open)
		w.committed = true
	}
	w.pulse()
	w.engine.Pack(nil)
	if w.sources.behind {
		w.lastBacklog.Store(new(time.Now()))
	}
	w.caughtUp()
	return nil
}

func (w *worker) step(ctx context.Context, msg jetstream.Msg, meta *jetstream.MsgMetadata) {
	sequence := meta.Sequence.Stream
	if w.blamed = (span{}); w.rebuild != nil {
		if w.readOne(); w.rebuild.endsAt(meta) {
			w.adopt()
		}
	}
	w.next.Sequence, w.sources.behind, w.blamed = sequence, meta.NumPending > 0, span{sequence, sequence}

	// SetAside logs and counts, and the original stays in its stream, so its own error changes nothing.
	bad := w.panics.bySequence[sequence]
	if bad != nil {
		if _ = w.Bus.SetAside(ctx, "classifier", msg, bad.err); bad.twice {
			return
		}
	}
	s, err := snapshot.Decode(msg.Data())
	if err != nil {
		_ = w.Bus.SetAside(ctx, "classifier", msg, err)
		return
	}
	w.sources.heard(s, meta.Timestamp)
	if bad != nil {
		// A gap would stop every timer until a full list, which would hold the same object.
		w.engine.Skip(s)
		return
	}
	for _, ev := range w.Step(w.engine, s) {
		if w.rebuild == nil {
			w.enqueue(ev, origin{Stream: w.next.Stream, Sequence: sequence})
		}
	}
	if w.rebuild == nil {
		for _, ev := range w.engine.Standings() {
			w.standings[bus.IncidentKey(w.partition, ev.Incident.ID)] = ev
		}
	}
}

// flush commits, publishes and clears the outbox, in that order.
func (w *worker) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout+time.Duration(len(w.outbox))*time.Millisecond)
	defer cancel()
	failpoint.Hit("classifier.stepped")
	began := time.Now()
	if err := w.commit(ctx); err != nil {
		return err
	}
	w.Metrics.commitSeconds.Observe(time.Since(began).Seconds())
	w.lastCommit = began
	if len(w.outbox) == 0 {
		return nil
	}
	failpoint.Hit("classifier.committed")
	return w.publishOutbox(ctx)
}
