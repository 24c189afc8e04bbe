package deliver

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

const (
	// rereadAcks finds what a watch does not tell of: a removal, or a bucket that was made anew.
	rereadAcks = 5 * time.Second
	// ackPause lets the writes for an outage's members gather.
	ackPause = 20 * time.Millisecond
	// spreadEvery is well within the lull before an outage's page is edited.
	spreadEvery = 500 * time.Millisecond
)

// followAcks keeps the lanes up to date with the acks. The channel is closed once they have been read.
func (s *Service) followAcks(ctx context.Context) <-chan struct{} {
	read, changed := make(chan struct{}), make(chan struct{}, 1)
	firstRead := sync.OnceFunc(func() { close(read) })
	s.keep(ctx, "watch the acks", time.Second, func() error {
		return s.ledger.WatchAcks(ctx, func() { await.Wake(changed) })
	})
	s.keep(ctx, "read the acks", ackPause, func() error {
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(rereadAcks):
		}
		reading, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := s.readAcks(reading); err != nil {
			return err
		}
		firstRead()
		return nil
	})
	return read
}

func (s *Service) readAcks(ctx context.Context) error {
	n := &s.subscriptions
	select {
	case n.readingAcks <- struct{}{}:
		defer func() { <-n.readingAcks }()
	case <-ctx.Done():
		return ctx.Err()
	}
	acks, err := s.ledger.Acks(ctx)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if maps.Equal(acks, n.acks) {
		return nil
	}
	n.acks = acks
	for l := range n.lanes {
		l.update(func(now time.Time) { l.router.SetAcks(acks, now) })
	}
	return nil
}

// spreadAcks stores the acks of those who have joined an acknowledged page, so that the api and the other sinks have them too.
func (l *lane) spreadAcks(ctx context.Context) {
	for await.Sleep(ctx, spreadEvery) {
		l.mu.Lock()
		acks, pages := l.router.AckedPages()
		l.mu.Unlock()
		for _, page := range pages {
			writing, cancel := context.WithTimeout(ctx, time.Minute)
			if err := l.ledger.SpreadAcks(writing, acks, page); err != nil && ctx.Err() == nil {
				l.storeWarnings.Do(func() {
					l.log.Warn("cannot pass an ack on to a page's later members", "sink", l.Config.Name, "error", err)
				})
			}
			cancel()
		}
	}
}
