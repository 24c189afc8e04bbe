package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

const (
	maxSnooze = 365 * day
	// maxAckChanges bounds one incident's log.
	maxAckChanges = 20
	// ackWriters write the members of an outage at a time.
	ackWriters = 16
)

// AckRequest is somebody's wish to add or remove an ack.
type AckRequest struct {
	// ID makes the request count once, however often and wherever it arrives. It may be empty.
	ID string
	// As is who was authenticated, and By defaults to that.
	By, As, Comment string
	// For makes an ack a snooze.
	For time.Duration
	// Reach is set for an outage or a page.
	Reach *AckReach
}

// AckError says which field of a request cannot be right. It is an ErrInvalid.
type AckError struct{ Field, Problem string }

func (e *AckError) Error() string { return e.Field + " " + e.Problem }
func (e *AckError) Unwrap() error { return ErrInvalid }

func (r AckRequest) check() error {
	switch {
	case len(r.By) > maxAuthorBytes:
		return &AckError{"by", fmt.Sprintf("is over %d bytes", maxAuthorBytes)}
	case len(r.Comment) > maxCommentBytes:
		return &AckError{"comment", fmt.Sprintf("is over %d bytes", maxCommentBytes)}
	case r.For < 0 || r.For > maxSnooze:
		return &AckError{"duration", fmt.Sprintf("must be above zero, and at most %d days", maxSnooze/day)}
	}
	return nil
}

// change dates a request after all that it replaces, whatever the clocks of the replicas that took those.
func (r AckRequest) change(verb AckVerb, members []*event.Incident, known Acks) AckChange {
	now := time.Now().UTC()
	c := AckChange{
		ID: cmp.Or(r.ID, strings.ToLower(rand.Text()[:12])), Verb: verb, At: now, Reach: r.Reach,
		By: cmp.Or(strings.TrimSpace(r.By), r.As), As: r.As, Comment: strings.TrimSpace(r.Comment),
	}
	if r.For > 0 {
		c.Until = now.Add(r.For)
	}
	for _, in := range members {
		if last := known[in.ID].last(); last != nil && !c.At.After(last.At) {
			c.At = last.At.Add(time.Millisecond)
		}
		if in.Severity.Rank() > c.Severity.Rank() {
			c.Severity = in.Severity
		}
	}
	return c
}

// reached returns those of the incidents that the request is for.
func (r AckRequest) reached(incidents []*event.Incident) []*event.Incident {
	return slices.DeleteFunc(slices.Clone(incidents), func(in *event.Incident) bool { return r.Reach != nil && !r.Reach.includes(in) })
}

// Acknowledge stores an ack for one incident, or for the members of an outage or page. Pass those that have ended too, as
// they count for its severity. It returns ErrConflict if none is open. To repeat the ack that is in force changes nothing.
func (l *Ledger) Acknowledge(ctx context.Context, incidents []*event.Incident, r AckRequest) (client.Ack, error) {
	if err := r.check(); err != nil {
		return client.Ack{}, err
	}
	known, err := l.Acks(ctx)
	if err != nil {
		return client.Ack{}, err
	}
	members := r.reached(incidents)
	change := r.change(AckGiven, members, known)
	open := slices.DeleteFunc(members, func(in *event.Incident) bool { return in.State == event.Resolved })
	if len(open) == 0 {
		return client.Ack{}, fmt.Errorf("%w: it has ended, so there is nothing to acknowledge", ErrConflict)
	}
	if earlier := known.repeatedBy(change, open); earlier != nil {
		return *earlier.Public(), nil
	}
	if err := l.makeRoomForAcks(ctx, change, len(open)); err != nil {
		return client.Ack{}, err
	}
	return *change.Public(), l.acks.addToAll(ctx, open, change)
}

// repeatedBy returns the ack that a change would only say again, for every one of the incidents.
func (a Acks) repeatedBy(c AckChange, open []*event.Incident) (earlier *AckChange) {
	for _, in := range open {
		earlier = a.Of(in, c.At)
		if earlier == nil || earlier.By != c.By || earlier.As != c.As || earlier.Comment != c.Comment || !earlier.Until.Equal(c.Until) ||
			c.Reach != nil && (earlier.Reach == nil || earlier.Reach.Page != c.Reach.Page || earlier.Severity != c.Severity) {
			return nil
		}
	}
	return earlier
}

// Unacknowledge removes the acks of the incidents that Acknowledge would cover. It works in a full bucket.
func (l *Ledger) Unacknowledge(ctx context.Context, incidents []*event.Incident, r AckRequest) error {
	if err := r.check(); err != nil {
		return err
	}
	known, err := l.Acks(ctx)
	if err != nil {
		return err
	}
	members := r.reached(incidents)
	change := r.change(AckRemoved, members, known)
	acked := slices.DeleteFunc(members, func(in *event.Incident) bool {
		last := known[in.ID].last()
		// One that has ended would go on passing the ack of its outage to later members.
		passesOn := r.Reach != nil && last != nil && last.Verb == AckGiven && last.Reach != nil
		return !passesOn && !last.covers(in, change.At)
	})
	return l.acks.addToAll(ctx, acked, change)
}

// SpreadAcks stores what the acks of an outage mean for its members today, for those who look at one incident at a time.
// Any number of replicas may do so at once.
func (l *Ledger) SpreadAcks(ctx context.Context, known Acks, g AckGroup) error {
	shared, now := known.sharedIn(g), time.Now().UTC()
	if len(shared) == 0 {
		return nil
	}
	for _, in := range g.Members {
		latest, void := known.latestFor(in, shared)
		own := known[in.ID].last()
		var err error
		switch acked := own.covers(in, now); {
		case void && acked:
			err = l.acks.add(ctx, in, AckChange{ID: latest.ID + "-void", Verb: AckVoided, At: now}, latest.At)
		case void || latest == own:
		case latest.covers(in, now):
			if err = l.makeRoomForAcks(ctx, *latest, 1); err == nil {
				err = l.acks.add(ctx, in, *latest, latest.At)
			}
		case acked:
			err = l.acks.add(ctx, in, *latest, latest.At)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *ackStore) addToAll(ctx context.Context, incidents []*event.Incident, c AckChange) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(ackWriters)
	for _, in := range incidents {
		writers.Go(func() error { return s.add(ctx, in, c, c.At) })
	}
	return writers.Wait()
}

// add appends a change to an incident's log, unless that has it already, or has one from after a time.
func (s *ackStore) add(ctx context.Context, in *event.Incident, c AckChange, unlessAfter time.Time) error {
	edit := func(log *AckLog) {
		if last := log.last(); log.has(c.ID) || last != nil && last.At.After(unlessAfter) {
			return
		}
		if log.FirstAt.IsZero() && c.Verb == AckGiven {
			// A later member has its outage's ack from the start.
			if log.FirstAt = c.At; c.Reach != nil && in.OpenedAt.After(c.At) {
				log.FirstAt = in.OpenedAt
			}
		}
		log.Changes = append(log.Changes[max(0, len(log.Changes)+1-maxAckChanges):], c)
	}
	_, err := s.bucket.Change(ctx, in.ID, edit)
	if errors.Is(err, ErrNotFound) {
		var first AckLog
		edit(&first)
		if err = s.bucket.Create(ctx, in.ID, &first); err == nil {
			// Another replica may have created it first.
			_, err = s.bucket.Change(ctx, in.ID, edit)
		}
	}
	if bus.IsFull(err) && c.Verb != AckGiven {
		_, err = s.bucket.Change(ctx, in.ID, func(log *AckLog) { log.Changes = []AckChange{{ID: c.ID, Verb: c.Verb, At: c.At}} })
	}
	return err
}
