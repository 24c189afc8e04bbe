package deliver

import (
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/services/emitter/internal/cursor"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// catchUpTimeout is how long an event waits to learn of the latest silences and acks.
const catchUpTimeout = time.Second

// lastRead says when a bucket was last read for the sake of an event.
type lastRead struct {
	// That was at a time, after the events up to a sequence had been published, and after so many writes.
	at     time.Time
	upTo   uint64
	writes ledger.Writes
}

// covers reports whether that reading has all that was accepted before an event was published.
func (r *lastRead) covers(m cursor.Message, writes ledger.Writes) bool {
	// The time matters only because a stream that has lost its tail uses sequences again.
	return writes.NoneSince(r.writes) || m.Seq <= r.upTo && time.Since(r.at) < catchUpTimeout
}

func (r *lastRead) renew(ctx context.Context, m cursor.Message, writes ledger.Writes, read func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	err := read(ctx)
	if r.at, r.upTo, r.writes = time.Now(), m.Seq+m.Pending, writes; err != nil {
		// The next events do not wait for this again.
		r.upTo, r.writes = math.MaxUint64, ledger.Writes{}
	}
	return err
}

// catchUp reads the silences and acks that were accepted before an event was published. The watch can be behind, by seconds
// after NATS has restarted. One request serves every lane, and every event that was in the stream by then.
func (l *lane) catchUp(ctx context.Context, m cursor.Message) {
	n := &l.subscriptions
	silences, acks := l.ledger.Writes()
	n.catchingUp.Lock()
	defer n.catchingUp.Unlock()
	var reading errgroup.Group
	// No ack holds an event back from a program.
	if sink.TraitsOf(l.Config).Class != sink.Raw && !n.acksRead.covers(m, acks) {
		reading.Go(func() error { return n.acksRead.renew(ctx, m, acks, l.readAcks) })
	}
	var err error
	if !n.silencesRead.covers(m, silences) {
		err = n.silencesRead.renew(ctx, m, silences, l.readSilences)
	}
	if err := errors.Join(err, reading.Wait()); err != nil {
		l.log.Debug("could not read the latest silences and acks", "error", err)
	}
}

func (s *Service) readSilences(ctx context.Context) error {
	s.subscriptions.mu.Lock()
	revision := s.subscriptions.revision
	s.subscriptions.mu.Unlock()
	return s.ledger.SilencesAfter(ctx, revision, s.takeSilence)
}
