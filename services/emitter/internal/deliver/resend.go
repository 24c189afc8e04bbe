package deliver

import (
	"context"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

func (s *Service) watchResends(ctx context.Context, listed func()) error {
	return s.ledger.WatchDeadLetters(ctx, func(letter ledger.Letter) {
		if !letter.Resending {
			return
		}
		s.subscriptions.mu.Lock()
		defer s.subscriptions.mu.Unlock()
		for l := range s.subscriptions.lanes {
			if letter.Sink == l.Config.Name && (letter.Partition == nil || l.owns(*letter.Partition)) && !l.isSending(letter) {
				l.askToResend(letter.ID)
			}
		}
	}, listed)
}

// isSending reports whether this lane has claimed the letter. An older claim is that of a replica which has stopped.
func (l *lane) isSending(letter ledger.Letter) bool { return letter.ClaimedAt.After(l.startedAt) }

func (l *lane) askToResend(ids ...string) {
	l.locked(func() { l.requests = append(l.requests, ids...) })
	await.Wake(l.asked)
}

// serveResends takes the requests one at a time, beginning with those that were made while nobody ran the lane.
func (l *lane) serveResends(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-l.lettersListed:
	}
	l.askToResend(l.ledger.Resending(l.Config.Name)...)
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.asked:
		}
		var ids []string
		l.locked(func() { ids, l.requests = l.requests, nil })
		for _, id := range ids {
			_ = await.Retry(ctx, time.Second, func() error { // It fails only when ctx ends.
				err := l.resend(ctx, id)
				if err != nil {
					l.storeWarnings.Do(func() { l.log.Warn("cannot resend a dead letter; trying again", "id", id, "error", err) })
				}
				return err
			})
		}
	}
}

func (l *lane) resend(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	letters, err := l.ledger.ToResend(ctx, id)
	if err != nil {
		return err
	}
	var unknown []ledger.Letter
	l.update(func(now time.Time) {
		// While the lane is catching up, the router may not know the incident yet. The request is taken up again once it is current.
		if unknown = l.router.Resend(slices.DeleteFunc(letters, l.isSending), now); !l.current {
			unknown = nil
		}
	})
	for _, letter := range unknown {
		if elsewhere, err := l.belongsToAnother(ctx, letter); err != nil {
			return err
		} else if elsewhere {
			continue
		}
		result := client.ResendResult{Outcome: client.Skipped, Reason: "not resent: nothing is stored any more of what the sink was told, so it might follow later news"}
		if err := l.ledger.FinishResend(ctx, letter.ID, result); err != nil {
			return err
		}
	}
	return nil
}

// belongsToAnother reports whether another lane answers for a letter whose page this one lacks. A letter of the first
// release names no partition, so it is another's only if its page is stored somewhere.
func (l *lane) belongsToAnother(ctx context.Context, letter ledger.Letter) (bool, error) {
	switch {
	case l.id.Count == 1:
		return false, nil
	case letter.Partition != nil:
		return !l.owns(*letter.Partition), nil
	}
	pages, err := l.pages.Entries(ctx, l.Config.Name+".*."+ledger.Token(route.KeyOf(letter.Event)))
	return len(pages) > 0, err
}
