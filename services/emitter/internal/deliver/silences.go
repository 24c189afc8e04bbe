package deliver

import (
	"context"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// An ended silence still covers what was published during it, which a sink may take this long to get to.
const keepEndedSilences = 48 * time.Hour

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

	// catchingUp guards the rest.
	catchingUp             sync.Mutex
	silencesRead, acksRead lastRead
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
