// Package publish numbers the snapshots of one epoch and gets them onto the stream, in order within a partition.
package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	maxBatch   = 256
	ackTimeout = 5 * time.Second
	lastRetry  = time.Second
)

// Metrics is what a Publisher counts.
type Metrics struct {
	Published, Merged, Shrunk, Failures prometheus.Counter
	Buffered                            prometheus.Gauge
}

// Options configures a Publisher.
type Options struct {
	Bus   *bus.Bus
	Epoch uint64
	// Bound is how many snapshots may wait, over all partitions.
	Bound int
	// Entitled is asked before each batch. Once it is false, nothing more is sent.
	Entitled func() bool
	// Overflowed says that a partition drops its snapshots until Resume. It must not block.
	Overflowed func(partition int)
	// Task shows when nothing gets through. A restart would lose the buffer, so that never fails /healthz.
	Task    *service.Task
	Metrics Metrics
	Log     *slog.Logger
}

// Publisher is safe for concurrent use.
type Publisher struct {
	Options
	js jetstream.JetStream

	mu       sync.Mutex
	backlogs []backlog
	// queued counts what the backlogs' queues hold, and saved their lastStates.
	queued, saved int
	// progress is closed and replaced when snapshots were acknowledged.
	progress chan struct{}
	failing  bool
	// streamLimit is the stream's own bound on a message, once one has run into it.
	streamLimit atomic.Int64
	// shrinking paces the warnings of it.
	shrinking rate.Sometimes
}

type backlog struct {
	queue []*snapshot.Snapshot
	last  uint64
	wake  chan struct{}
	// overflowed backlogs rely on the builder, which has the newest state of every object. It lacks only
	// pods that were deleted and steps of the clock, so lastStates keeps those.
	overflowed bool
	lastStates []*snapshot.Snapshot
	// reason and err say why the last batch failed.
	reason client.Reason
	err    error
}

// New returns a Publisher that queues until Run.
func New(options Options) (*Publisher, error) {
	js, err := jetstream.New(options.Bus.Conn,
		jetstream.WithPublishAsyncTimeout(ackTimeout), jetstream.WithPublishAsyncMaxPending(2*maxBatch*options.Bus.Partitions))
	if err != nil {
		return nil, fmt.Errorf("open JetStream: %w", err)
	}
	p := &Publisher{Options: options, js: js, backlogs: make([]backlog, options.Bus.Partitions), progress: make(chan struct{})}
	p.shrinking.Interval = time.Minute
	for i := range p.backlogs {
		p.backlogs[i].wake = make(chan struct{}, 1)
	}
	return p, nil
}

// Put never blocks. A list is exempt from the bound, since it paces itself by AwaitRoom.
func (p *Publisher) Put(partition int, s *snapshot.Snapshot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := &p.backlogs[partition]
	if !q.overflowed && p.queued >= p.Bound && !s.Listed && s.Synced == nil {
		q.overflowed = true
		p.Overflowed(partition)
	}
	switch {
	case !q.overflowed:
		p.enqueue(q, s)
	case (s.Deleted && s.Pod != nil || s.Tick != nil && s.Tick.Stepped != 0) && p.saved < p.Bound:
		q.lastStates = append(q.lastStates, s)
		p.saved++
	case s.Tick == nil:
		p.Metrics.Merged.Inc()
	}
}

func (p *Publisher) enqueue(q *backlog, s *snapshot.Snapshot) {
	q.last++
	s.Position = snapshot.Position{Epoch: p.Epoch, N: q.last}
	q.queue = append(q.queue, s)
	if p.queued++; p.queued == 1 {
		p.Task.Begin()
	}
	p.Metrics.Buffered.Set(float64(p.queued))
	await.Wake(q.wake)
}

// Resume comes before a full list, and returns the N of the next snapshot. After an overflow it leaves a gap.
func (p *Publisher) Resume(partition int) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := &p.backlogs[partition]
	if q.overflowed {
		q.last++
		for _, s := range q.lastStates {
			p.enqueue(q, s)
		}
		p.saved -= len(q.lastStates)
		q.overflowed, q.lastStates = false, nil
	}
	return q.last + 1
}

// AwaitRoom waits until there is so little in the buffer that more of a list delays no update for long.
func (p *Publisher) AwaitRoom(ctx context.Context) error {
	return p.await(ctx, min(p.Bound/4, 2*maxBatch))
}

// Flush waits until all that was queued is acknowledged.
func (p *Publisher) Flush(ctx context.Context) error { return p.await(ctx, 0) }

func (p *Publisher) await(ctx context.Context, most int) error {
	for ctx.Err() == nil {
		p.mu.Lock()
		queued, progress := p.queued, p.progress
		p.mu.Unlock()
		if queued <= most {
			return nil
		}
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Run publishes until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	var work sync.WaitGroup
	for partition := range p.backlogs {
		work.Go(func() { p.drain(ctx, partition) })
	}
	work.Wait()
	p.js.CleanupPublisher()
	p.Metrics.Buffered.Set(0)
}

func (p *Publisher) drain(ctx context.Context, partition int) {
	size := firstWindow
	for ctx.Err() == nil && p.Entitled() {
		// It fails only once ctx has ended.
		_ = await.Retry(ctx, lastRetry, func() error { return p.sendBatch(ctx, partition, &size) })
	}
}

// sendBatch sends the head of a partition's queue and adjusts the window, or waits until there is something to send.
func (p *Publisher) sendBatch(ctx context.Context, partition int, size *window) error {
	if !p.Entitled() {
		return nil
	}
	q := &p.backlogs[partition]
	p.mu.Lock()
	batch := q.queue[:min(len(q.queue), int(*size))]
	p.mu.Unlock()
	if len(batch) == 0 {
		select {
		case <-q.wake:
		case <-ctx.Done():
		}
		return nil
	}
	began := time.Now()
	acked, err := p.send(ctx, bus.SnapshotSubject(partition), batch)
	if ctx.Err() != nil {
		return nil
	}
	var reason client.Reason
	problem := err
	if err != nil {
		reason, problem = p.Bus.Diagnose(err)
	}
	p.settle(q, acked, reason, problem)
	*size = size.after(len(batch), time.Since(began), err)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if err := p.Bus.Ensure(ctx); err != nil && ctx.Err() == nil {
			p.Log.Error("cannot restore the stream of snapshots", "error", err)
		}
	}
	return err
}

// send returns how many of the batch's first snapshots were acknowledged.
func (p *Publisher) send(ctx context.Context, subject string, batch []*snapshot.Snapshot) (acked int, err error) {
	futures := make([]jetstream.PubAckFuture, 0, len(batch))
	for _, s := range batch {
		var (
			data   []byte
			future jetstream.PubAckFuture
		)
		if data, err = p.encode(s); err != nil {
			break
		}
		// The client's own retries would change the order.
		if future, err = p.js.PublishAsync(subject, data, jetstream.WithRetryAttempts(0)); err != nil {
			break
		}
		futures = append(futures, future)
	}
	for i, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			p.learnLimit(ctx, err)
			return i, err
		case <-ctx.Done():
			return i, ctx.Err()
		}
	}
	return len(futures), err
}

// report lets no partition's progress hide another's failure.
func (p *Publisher) report() {
	for i := range p.backlogs {
		if q := &p.backlogs[i]; q.err != nil {
			p.Task.Block(q.reason, q.err)
			return
		}
	}
	if p.queued > 0 {
		p.Task.Advance()
	} else {
		p.Task.Idle()
	}
}

func (p *Publisher) settle(q *backlog, acked int, reason client.Reason, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(q.queue[:acked])
	if q.queue = q.queue[acked:]; len(q.queue) == 0 {
		q.queue = nil
	}
	p.queued -= acked
	p.Metrics.Buffered.Set(float64(p.queued))
	p.Metrics.Published.Add(float64(acked))
	close(p.progress)
	p.progress = make(chan struct{})
	q.reason, q.err = reason, err
	p.report()
	switch {
	case err != nil:
		p.Metrics.Failures.Inc()
		if !p.failing {
			p.Log.Warn("cannot publish snapshots; buffering", "error", err)
		}
		p.failing = true
	case p.failing && p.queued == 0:
		p.Log.Info("publishing snapshots again")
		p.failing = false
	}
}
