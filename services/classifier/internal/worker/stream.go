package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

const streamPoll = 3 * time.Second

// StreamWatch notices, for all workers of a process, that the snapshot stream was deleted or has lost its end.
// An ordered consumer would wait in silence for sequences that have started again from 1.
type StreamWatch struct {
	mu sync.Mutex
	// asked is when the request was made that gave created and last.
	asked   time.Time
	created int64
	last    uint64
	failed  time.Time
}

// Run polls until ctx ends.
func (s *StreamWatch) Run(ctx context.Context, b *bus.Bus) {
	for await.Sleep(ctx, streamPoll) {
		s.poll(ctx, b)
	}
}

func (s *StreamWatch) poll(ctx context.Context, b *bus.Bus) {
	ctx, cancel := context.WithTimeout(ctx, streamPoll)
	defer cancel()
	asked := time.Now()
	stream, err := b.JS.Stream(ctx, bus.SnapshotsStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_ = b.Ensure(ctx) // The next poll tries again.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.failed = time.Now()
		return
	}
	info := stream.CachedInfo()
	s.asked, s.created, s.last = asked, info.Created.UnixNano(), info.State.LastSeq
}

// replaced reports whether the stream is no longer the one in which a worker, loaded at that time, read that
// sequence at that time.
func (s *StreamWatch) replaced(created int64, loaded time.Time, sequence uint64, read time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked.After(loaded) && s.created != created || s.asked.After(read) && s.last < sequence
}

func (s *StreamWatch) lastFailure() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

// quietFor is how long a worker goes without a snapshot before it asks whether any wait, and then before it gives up on them.
const quietFor = 10 * time.Second

// deliveryCheck holds the partition's last sequence in the stream, and when that was asked for.
type deliveryCheck struct {
	asked    time.Time
	answered bool
	last     uint64
}

// checkDelivery reports whether snapshots wait that the consumer has not brought, and fails if that has gone on.
func (w *worker) checkDelivery(ctx context.Context, now time.Time) (waiting bool, err error) {
	d := &w.delivery
	quiet := now.Sub(instant.Latest(d.asked, w.sources.lastMessage)) >= quietFor
	switch {
	case w.Bus.Connected() != nil:
	case quiet && d.last > w.next.Sequence:
		return true, errors.New("snapshots wait in the stream, but NATS delivers none")
	case quiet || d.asked.IsZero():
		d.asked = now
		// If NATS does not answer, no work is known to wait.
		last, err := bus.LastSequence(ctx, w.Bus.JS, bus.SnapshotsStream, bus.SnapshotSubject(w.partition))
		d.last, d.answered = last, err == nil
	}
	return d.last > w.next.Sequence, nil
}
