package deliver

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// An ended silence still covers what was published during it, which a sink may take this long to get to.
const keepEndedSilences = 48 * time.Hour

// notices tells a replica's lanes what users have asked for: silences and resends. One watch on each serves all.
type notices struct {
	mu       sync.Mutex
	lanes    map[*lane]struct{}
	silences map[string]client.Silence
}

// subscribe gives a lane the silences, now and as they change.
func (n *notices) subscribe(l *lane) (unsubscribe func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lanes[l] = struct{}{}
	silences := n.sortedSilences()
	l.update(func(now time.Time) { l.router.SetSilences(silences, now) })
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.lanes, l)
	}
}

func (n *notices) sortedSilences() []client.Silence {
	maps.DeleteFunc(n.silences, func(_ string, s client.Silence) bool { return time.Since(s.ExpiresAt) > keepEndedSilences })
	// Of two that cover an event, the longer explains it best.
	return slices.SortedFunc(maps.Values(n.silences), func(a, b client.Silence) int {
		if order := b.ExpiresAt.Compare(a.ExpiresAt); order != 0 {
			return order
		}
		return strings.Compare(a.ID, b.ID)
	})
}

func (s *Service) watchSilences(ctx context.Context, listed func()) error {
	n := &s.notices
	live := false
	publish := func() {
		silences := n.sortedSilences()
		for l := range n.lanes {
			l.update(func(now time.Time) { l.router.SetSilences(silences, now) })
		}
	}
	return s.ledger.WatchSilences(ctx, func(entry ledger.Entry[client.Silence]) {
		if entry.Err != nil {
			s.log.Warn("ignored a silence", "id", entry.Key, "error", entry.Err)
			return
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.silences[entry.Key] = *entry.Value; live {
			publish()
		}
	}, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		live = true
		publish()
		listed()
	})
}

func (s *Service) watchResends(ctx context.Context) error {
	return s.ledger.WatchDeadLetters(ctx, func(letter ledger.Letter) {
		s.notices.mu.Lock()
		defer s.notices.mu.Unlock()
		for l := range s.notices.lanes {
			l.resend(letter.DeadLetter)
		}
	}, func() {})
}

func (l *lane) resend(letters ...client.DeadLetter) {
	l.update(func(now time.Time) {
		for _, letter := range letters {
			if letter.Resending && letter.Sink == l.Config.Name {
				l.router.Resend(letter.Event, now)
			}
		}
	})
}

// resumeResends finds the requests that were made while nobody ran the lane.
func (l *lane) resumeResends(ctx context.Context) error {
	if count, err := l.ledger.CountDeadLetters(ctx); err != nil || count == 0 {
		return err
	}
	letters, err := l.ledger.DeadLetters(ctx)
	slices.Reverse(letters)
	l.resend(letters...)
	return err
}
