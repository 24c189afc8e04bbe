package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
)

// This file reads the bucket of acks, and keeps it within its bounds.

const (
	// maxAckLogs bounds what each replica holds in memory.
	maxAckLogs = 20_000
	// keepAcks is how long a log outlasts its incident, for the timeline and the time to acknowledge.
	keepAcks = 7 * day
	// ackOverhead is about what a log takes besides its first change.
	ackOverhead = 200
	// maxAckCatchUp is how many writes are read one by one. For more, it is quicker to list the bucket.
	maxAckCatchUp = 200
)

// ackStore is the bucket of acks with a copy of it.
type ackStore struct {
	bus    *bus.Bus
	bucket *Bucket[AckLog]
	// reading is held while copy is used.
	reading chan struct{}
	copy    ackCopy
}

// ackCopy is the bucket that was created at some time, as of a revision. A log that cannot be read is nil in it.
type ackCopy struct {
	acks     Acks
	created  time.Time
	revision uint64
}

func (c *ackCopy) take(e Entry[AckLog]) {
	c.acks[e.Key], c.revision = e.Value, max(c.revision, e.Revision)
}

func (s *ackStore) open(ctx context.Context, b *bus.Bus) (err error) {
	s.bus, s.reading = b, make(chan struct{}, 1)
	s.bucket, err = OpenBucket(ctx, b, ackKind, jetstream.KeyValueConfig{
		Bucket: "ACKS", Description: "crashfeed: who has acknowledged which incident", MaxBytes: 16 * mebibyte,
	})
	return err
}

// Acks returns every ack that has been accepted by now. While nothing changes, that takes one small request.
func (l *Ledger) Acks(ctx context.Context) (Acks, error) {
	s := &l.acks
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	info, err := s.bucket.info(ctx)
	if err != nil {
		return nil, err
	}
	next, state := s.copy, info.State
	follows := next.created.Equal(info.Created) && next.revision <= state.LastSeq && state.LastSeq-next.revision <= maxAckCatchUp
	if follows && next.revision < state.LastSeq {
		next.acks = maps.Clone(next.acks)
		follows = s.bucket.after(ctx, next.revision, next.take) == nil
	}
	// A removal leaves no trace but the count.
	if !follows || next.revision <= state.LastSeq && uint64(len(next.acks)) != state.Msgs {
		listing, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		next = ackCopy{acks: Acks{}, created: info.Created}
		if err := s.bucket.list(listing, []string{">"}, next.take); err != nil {
			return nil, err
		}
	}
	next.revision = max(next.revision, state.LastSeq)
	s.copy = next
	return next.acks, nil
}

// WatchAcks calls changed whenever Acks may have a new answer. It ends only with an error.
func (l *Ledger) WatchAcks(ctx context.Context, changed func()) error {
	return l.acks.bucket.Watch(ctx, []string{">"}, func(Entry[AckLog]) { changed() }, changed)
}

// TidyAcks notes which incidents have ended, and removes the logs of those that ended long ago. Call it about once an hour.
func (l *Ledger) TidyAcks(ctx context.Context, now time.Time) error {
	known, closed, err := l.closedAcks(ctx)
	if err != nil {
		return err
	}
	for id, log := range known {
		switch {
		case log == nil:
		case closed[id] && !log.ClosedAt.IsZero() && now.Sub(log.ClosedAt) > keepAcks:
			err = l.acks.bucket.Remove(ctx, id)
		case closed[id] && log.ClosedAt.IsZero():
			_, err = l.acks.bucket.Change(ctx, id, func(log *AckLog) { log.ClosedAt = now.UTC() })
		case !closed[id] && !log.ClosedAt.IsZero():
			_, err = l.acks.bucket.Change(ctx, id, func(log *AckLog) { log.ClosedAt = time.Time{} })
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// closedAcks returns the acks, and those of their incidents that have ended. While the list of open ones may lack some,
// it goes by what was found earlier.
func (l *Ledger) closedAcks(ctx context.Context) (known Acks, closed map[string]bool, err error) {
	if known, err = l.Acks(ctx); err != nil || len(known) == 0 {
		return nil, nil, err
	}
	incidents, err := l.js.KeyValue(ctx, bus.IncidentsBucket)
	if err != nil {
		return nil, nil, fmt.Errorf("open bucket %s: %w", bus.IncidentsBucket, err)
	}
	whole, err := l.acks.bus.ListsAllIncidents(ctx)
	if err != nil {
		return nil, nil, err
	}
	open := map[string]bool{}
	err = eventstream.ListIncidents(ctx, incidents, func(in eventstream.Listed) { open[in.Event.Incident.ID] = true }, func(unreadable string, _ error) {
		_, id, _ := strings.Cut(unreadable, ".")
		open[id] = true
	})
	closed = map[string]bool{}
	for id, log := range known {
		if !open[id] && (whole || log != nil && !log.ClosedAt.IsZero()) {
			closed[id] = true
		}
	}
	return known, closed, err
}

// makeRoomForAcks makes sure that a change fits in so many logs. At a limit it removes those of ended incidents, the oldest first.
func (l *Ledger) makeRoomForAcks(ctx context.Context, c AckChange, logs int) error {
	encoded, err := ackKind.Encode(&AckLog{Changes: []AckChange{c}})
	if err != nil {
		return err
	}
	crowded := func() (bool, error) {
		info, err := l.acks.bucket.info(ctx)
		// The last quarter is for ending them, which makes each log longer.
		return err == nil && (int(info.State.Msgs)+logs > maxAckLogs ||
			info.Config.MaxBytes > 0 && int64(info.State.Bytes)+int64(logs*(len(encoded)+ackOverhead)) > info.Config.MaxBytes/4*3), err
	}
	if full, err := crowded(); !full {
		return err
	}
	known, closed, err := l.closedAcks(ctx)
	if err != nil {
		return err
	}
	oldest := slices.SortedFunc(maps.Keys(closed), func(a, b string) int { return known.FirstAt(a).Compare(known.FirstAt(b)) })
	// Enough go at a time that the next acks need not look again.
	for batch := range slices.Chunk(oldest, max(1, len(known)/20)) {
		for _, id := range batch {
			if err := l.acks.bucket.Remove(ctx, id); err != nil {
				return err
			}
		}
		if full, err := crowded(); !full {
			return err
		}
	}
	return fmt.Errorf("%w: bucket ACKS has no room, and holds the acks of %d incidents that are open; use a silence, or wait until some have ended",
		ErrConflict, len(known)-len(closed))
}
