package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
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
	ticker := time.NewTicker(streamPoll)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.poll(ctx, b)
		}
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
