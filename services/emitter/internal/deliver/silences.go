package deliver

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/cursor"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

const (
	// An ended silence still covers what was published during it, which a sink may take this long to get to.
	keepEndedSilences = 48 * time.Hour
	// catchUpTimeout is how long an event waits to learn of the latest silences.
	catchUpTimeout = time.Second
)

// subscriptions tells a replica's lanes what users have asked for: silences, acks and resends. One watch on each serves all.
type subscriptions struct {
	mu       sync.Mutex
	lanes    map[*lane]struct{}
	silences map[string]*ledger.Mute
	// revision is the latest of the silences that is known.
	revision uint64
	acks     ledger.Acks
	// readingAcks keeps an earlier reading from overtaking a later one.
	readingAcks chan struct{}

	// catchingUp guards the rest. The silences were last read after the events up to caughtUpTo had been published.
	catchingUp sync.Mutex
	caughtUpTo uint64
	caughtUpAt time.Time
}

// subscribe gives a lane the silences and acks, now and as they change.
func (n *subscriptions) subscribe(l *lane) (unsubscribe func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lanes[l] = struct{}{}
	l.update(func(now time.Time) {
		l.router.SetAcks(n.acks, now)
		for _, silence := range n.silences {
			l.router.SetSilence(silence, now)
		}
	})
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.lanes, l)
	}
}

func (s *Service) takeSilence(entry ledger.Entry[client.Silence]) {
	n := &s.subscriptions
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.revision = max(n.revision, entry.Revision); entry.Err != nil {
		s.log.Warn("ignored a silence", "id", entry.Key, "error", entry.Err)
		return
	}
	silence := *entry.Value
	// All that can change is that it ends sooner, so the order in which its versions come does not matter.
	if known := n.silences[silence.ID]; known != nil {
		if !silence.ExpiresAt.Before(known.ExpiresAt) {
			return
		}
		silence.Match = known.Match
	} else if time.Since(silence.ExpiresAt) > keepEndedSilences || ledger.MatchOf(silence.Match).IsZero() {
		return
	}
	mute := ledger.NewMute(silence)
	n.silences[silence.ID] = mute
	for l := range n.lanes {
		l.update(func(now time.Time) { l.router.SetSilence(mute, now) })
	}
}

func (n *subscriptions) dropEndedSilences() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, silence := range n.silences {
		if time.Since(silence.ExpiresAt) > keepEndedSilences {
			delete(n.silences, id)
			for l := range n.lanes {
				l.locked(func() { l.router.DropSilence(id) })
			}
		}
	}
}

func (s *Service) watchSilences(ctx context.Context, listed func()) error {
	return s.ledger.WatchSilences(ctx, s.takeSilence, listed)
}

// catchUp reads the silences and acks that were accepted before an event was published. The watch can be behind, by seconds
// after NATS has restarted. One request serves every lane, and every event that was in the stream by then.
func (s *Service) catchUp(ctx context.Context, m cursor.Message) {
	n := &s.subscriptions
	n.catchingUp.Lock()
	defer n.catchingUp.Unlock()
	// The time matters only because a stream that has lost its tail uses sequences again.
	if m.Seq <= n.caughtUpTo && time.Since(n.caughtUpAt) < catchUpTimeout {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	n.mu.Lock()
	revision := n.revision
	n.mu.Unlock()
	n.caughtUpTo = m.Seq + m.Pending
	var reading errgroup.Group
	reading.Go(func() error { return s.readAcks(ctx) })
	if err := errors.Join(s.ledger.SilencesAfter(ctx, revision, s.takeSilence), reading.Wait()); err != nil {
		s.log.Debug("could not read the latest silences and acks", "error", err)
		// The next events do not wait for this again.
		n.caughtUpTo = math.MaxUint64
	}
	n.caughtUpAt = time.Now()
}
