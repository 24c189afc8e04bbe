package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/failpoint"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// loadSilence ends a load that has read nothing for so long.
const loadSilence = 20 * time.Second

// load restores the engine, finishes the last commit's publishing, and decides where to read from.
func (w *worker) load(ctx context.Context) error {
	// With no deadline on the context each request has its own short one. NATS never answers one sent during an election.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.lastRead.Store(new(time.Now()))
	go w.cancelOnSilence(ctx, cancel)
	w.reconnects = w.Bus.Conn.Stats().Reconnects
	snapshots, events, err := w.openStreams(ctx)
	if err != nil {
		return err
	}
	if err := w.restore(ctx); err != nil {
		return err
	}
	info := snapshots.CachedInfo()
	w.next = store.Checkpoint{Stream: info.Created.UnixNano(), Sequence: w.saved.Sequence}
	if w.saved.Stream != w.next.Stream || w.saved.Sequence > info.State.LastSeq {
		// The engine knows the snapshots that it has had by their positions, and notices those that are missing.
		w.next.Sequence = 0
	}
	if failpoint.On("no-dedup") {
		w.next.Sequence = 0
		return nil
	}

	last, err := w.lastPublished(ctx, events)
	if err != nil {
		return err
	}
	if err := w.reopenInherited(ctx, last); err != nil {
		return err
	}
	if err := w.republishLost(ctx, events.CachedInfo(), last); err != nil {
		return err
	}
	if last.Serial > w.progress.Serial || w.progress.Serial == 0 {
		return w.beginRebuild(ctx, snapshots, events, last)
	}
	if len(w.outbox) == 0 {
		return nil
	}
	// The stream's own dedup forgets after an hour, and this outbox may be older.
	for _, out := range w.outbox {
		if out.Origin.Serial > last.Serial {
			if err := w.publish(ctx, out); err != nil {
				return err
			}
		}
	}
	return w.clearOutbox(ctx)
}

func (w *worker) cancelOnSilence(ctx context.Context, cancel func()) {
	for left := loadSilence; left > 0; left = loadSilence - time.Since(*w.lastRead.Load()) {
		if !await.Sleep(ctx, left) {
			return
		}
	}
	cancel()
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
		return storeFailed("read the checkpoint", err)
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
		if w.readOne(); key == progressKey {
			keep(decodeInto(progressKind, &w.progress, value))
		} else if !errors.Is(unreadable, errPanic) {
			keep(w.recovering(func() error { return w.restoreRecord(key, value) }))
		}
		return nil
	})
	if err != nil {
		return storeFailed("read the records", err)
	}
	if len(head.Outbox) > 0 {
		keep(decodeInto(outboxKind, &w.outbox, head.Outbox))
	}
	if after, err := w.Store.Head(ctx, w.partition); err != nil {
		return storeFailed("read the checkpoint", err)
	} else if after.Checkpoint != w.saved {
		return storeFailed("read the records", store.ErrConflict)
	}
	if unreadable == nil {
		unreadable = w.recovering(w.engine.Resume)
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
	return w.reindex(ctx, head)
}

// reindex brings the inventory's index up to date after an upgrade. That frees room, so a full Redis must take it.
func (w *worker) reindex(ctx context.Context, head store.Head) error {
	err := inventory.Reindex(ctx, w.Store, w.partition, func(writes []store.Write) error {
		for range writes {
			w.readOne()
		}
		return w.Store.Commit(ctx, w.partition, store.Batch{Expect: head.Checkpoint, Head: head, Writes: writes, OverLimit: true})
	})
	if err != nil {
		return storeFailed("index the pods", err)
	}
	return nil
}

func decodeInto[T any](kind record.Kind[T], into *T, data []byte) error {
	value, err := kind.Decode(data)
	if err == nil {
		*into = *value
	}
	return err
}

// discard starts from nothing. The next commit deletes whatever the store still holds.
func (w *worker) discard(ctx context.Context) error {
	w.newEngine()
	w.discarded = true
	for _, table := range []store.Table{store.Engine, store.Newest, store.Pods, store.Incidents, store.Verdicts, store.Sources} {
		err := w.Store.Scan(ctx, w.partition, table, func(key string, _ []byte) error {
			w.readOne()
			w.stale = append(w.stale, store.Write{Table: table, Key: key})
			return nil
		})
		if err != nil {
			return storeFailed("read the records", err)
		}
	}
	return nil
}
