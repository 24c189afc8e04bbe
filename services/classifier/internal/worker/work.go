package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// The pause before a partition is loaded again grows while its attempts commit nothing.
const (
	reloadPause        = 50 * time.Millisecond
	longestReloadPause = 3 * time.Second
)

// Shared is what the workers of one process have in common.
type Shared struct {
	Bus     *bus.Bus
	Store   store.Writer
	Policy  *policy.Live
	Log     *slog.Logger
	Health  *service.Health
	Metrics *Metrics
	Stream  *StreamWatch
	// Step is the engine's, except in a test that needs it to panic.
	Step func(*engine.Engine, *snapshot.Snapshot) []event.Event

	// lastBacklog is when a worker last ended a batch with more snapshots waiting.
	lastBacklog atomic.Pointer[time.Time]
}

// hasTimeToSpare reports whether all partitions keep up. They share the processors.
func (s *Shared) hasTimeToSpare() bool {
	const calm = 200 * time.Millisecond
	last := s.lastBacklog.Load()
	return last == nil || time.Since(*last) > calm
}

// owner lasts for as long as this replica has the partition, across its loads.
type owner struct {
	*Shared
	partition int
	log       *slog.Logger
	// task follows the classifying. The other two say what is left undone for lack of room, which stops nothing.
	task, listingTask, inventoryTask *service.Task
	// furthest is how many records and messages the best load has read since the partition last worked.
	furthest int
	panics   panics
	// refillWait is how long Redis must have had room before the inventory is filled again.
	refillWait time.Duration
}

// Work classifies one partition until ctx ends. It reports nil while it is consuming, and else why it is not.
// Whatever fails, it starts over from the store: the checkpoint makes that safe.
func Work(ctx context.Context, shared *Shared, partition int, report func(error)) {
	o := &owner{Shared: shared, partition: partition, log: shared.Log.With("partition", partition)}
	for task, name := range map[**service.Task]string{
		&o.task: "partition %d", &o.listingTask: "list of open incidents, partition %d", &o.inventoryTask: "pod inventory, partition %d",
	} {
		*task = shared.Health.Task(client.Classifier, fmt.Sprintf(name, partition))
		defer (*task).End()
	}
	defer shared.Metrics.release(partition)
	await.Every(ctx, reloadPause, func() {
		_ = await.Retry(ctx, longestReloadPause, func() error { return o.attempt(ctx, report) }) // It fails only when ctx ends.
	})
}

// attempt loads the partition and classifies it until something fails. It returns that failure only if the next attempt
// should wait longer than this one did.
func (o *owner) attempt(ctx context.Context, report func(error)) error {
	w := &worker{owner: o, unlisted: map[string]event.Event{}, standings: map[string]event.Event{}, dropNewest: map[string]time.Time{}}
	o.task.Begin()
	err := o.recovering(func() error { return w.run(ctx, func() { report(nil) }) })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	report(err)
	o.Metrics.reloads.Inc()
	if errors.Is(err, errReconnected) {
		return nil // The bus has logged it, once for all partitions.
	}
	o.log.Warn("reloading the partition", "reason", err)
	if errors.Is(err, errPanic) && o.panics.blame(w.blamed, err) {
		o.task.Advance()
		return nil
	}
	if o.fail(err); w.committed {
		return nil
	}
	return err
}

// storeError marks an error as the store's. The others are NATS's.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func storeFailed(doing string, err error) error { return storeError{fmt.Errorf("%s: %w", doing, err)} }

func (o *owner) fail(err error) {
	_, fromStore := errors.AsType[storeError](err)
	switch {
	case errors.Is(err, record.ErrNewerFormat), errors.Is(err, store.ErrNewerFormat):
		o.task.Block(client.StoreUnavailable, err) // A restart would only interrupt the other partitions.
	case errors.Is(err, errPanic):
		o.task.Fail(client.NoProgress, err)
	case fromStore:
		o.task.Fail(store.Diagnose(err))
	default:
		o.task.Fail(o.Bus.Diagnose(err))
	}
}

// readOne counts a record or message that a load or a rebuild has read. That is progress only beyond where an earlier
// attempt failed, so a long load is not stuck, and one that fails again and again is.
func (w *worker) readOne() {
	w.lastRead.Store(new(time.Now()))
	if w.read++; w.read > w.furthest {
		w.furthest = w.read
		w.task.Advance()
	}
}

// caughtUp says that the work in hand is done.
func (w *worker) caughtUp() {
	w.furthest, w.read = 0, 0
	w.task.Idle()
}
