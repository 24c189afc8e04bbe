package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

const (
	// KeepDeadLetters is how long a dead letter can be resent.
	KeepDeadLetters = 14 * day
	// claimFor outlasts any one send. An older claim is that of an emitter which was killed.
	claimFor = 5 * time.Minute
	// endsPrefix is where the end of a letter that is gone can still be looked up. No incident has that id.
	endsPrefix = deliveriesPrefix + "_letters."
	resendPoll = 50 * time.Millisecond
)

// DeadLetterID is the same each time that one event dies at one sink.
func DeadLetterID(sink, eventID string) string {
	sum := sha256.Sum256([]byte(sink + "\x00" + eventID))
	return hex.EncodeToString(sum[:8])
}

// AddDeadLetter stores a dead letter in place of an earlier one for the same sink and event.
func (l *Ledger) AddDeadLetter(ctx context.Context, letter Letter) error {
	letter.ID = DeadLetterID(letter.Sink, letter.Event.ID)
	return l.deadLetters.Put(ctx, letter.ID, &letter)
}

// DeadLetters returns every dead letter, newest first.
func (l *Ledger) DeadLetters(ctx context.Context) ([]client.DeadLetter, error) {
	stored, err := l.deadLetters.Values(ctx, ">")
	if err != nil {
		return nil, err
	}
	isGone, err := l.goneSinks(ctx)
	all := make([]client.DeadLetter, len(stored))
	for i, letter := range stored {
		if all[i] = letter.public(); letter.Resending && isGone(letter.Sink) {
			all[i].Resending, all[i].Reason = false, noSuchSink(letter.Sink)
		}
	}
	slices.SortStableFunc(all, func(a, b client.DeadLetter) int { return b.At.Compare(a.At) })
	return all, err
}

// goneSinks knows of none until an emitter has said which sinks it has.
func (l *Ledger) goneSinks(ctx context.Context) (isGone func(sink string) bool, err error) {
	lists, err := l.Cursors.Values(ctx, SinkLists+".>")
	return func(sink string) bool {
		return len(lists) > 0 && !slices.ContainsFunc(lists, func(c Cursor) bool { return slices.Contains(c.Sinks, sink) })
	}, err
}

func noSuchSink(sink string) string {
	return fmt.Sprintf("no emitter has a sink named %q any more; put it back, or drop the letter", sink)
}

// DeadLetterPlace says whose a dead letter is, or was if it has lately been delivered or dropped.
func (l *Ledger) DeadLetterPlace(ctx context.Context, id string) (cluster, namespace string, err error) {
	letter, _, err := l.deadLetters.get(ctx, id)
	if err == nil {
		return letter.Event.About().Cluster, letter.Event.About().Namespace, nil
	}
	if end := l.endOf(ctx, id); end.Outcome != "" {
		return end.Cluster, end.Namespace, nil
	}
	return "", "", err
}

// CountDeadLetters does not read them.
func (l *Ledger) CountDeadLetters(ctx context.Context) (int, error) { return l.deadLetters.Count(ctx) }

// ResendDeadLetter asks the emitter to try once more, and with it the other letters of its incident at its sink, in
// order. So it is no error that the letter has been delivered already.
func (l *Ledger) ResendDeadLetter(ctx context.Context, id, as string) error {
	letter, _, err := l.deadLetters.get(ctx, id)
	if err == nil {
		var isGone func(string) bool
		if isGone, err = l.goneSinks(ctx); err == nil && isGone(letter.Sink) {
			return fmt.Errorf("%w: %s", ErrConflict, noSuchSink(letter.Sink))
		}
	}
	if err == nil {
		_, err = l.deadLetters.Change(ctx, id, func(letter *Letter) { letter.Resending, letter.As = true, as })
	}
	if bus.IsFull(err) {
		// A resend is what makes room, so it goes ahead without the name.
		_, err = l.deadLetters.Change(ctx, id, func(letter *Letter) { letter.Resending, letter.As = true, "" })
	}
	if errors.Is(err, ErrNotFound) && l.endOf(ctx, id).Outcome == client.Delivered {
		return nil
	}
	return err
}

// AwaitResend waits for the result of a resend. If ctx ends first, that is Queued.
func (l *Ledger) AwaitResend(ctx context.Context, id string) (client.ResendResult, error) {
	for missed := 0; ; {
		letter, _, err := l.deadLetters.get(ctx, id)
		switch {
		case ctx.Err() != nil:
			return client.ResendResult{Outcome: client.Queued, Reason: "the emitter has yet to try it"}, nil
		case errors.Is(err, ErrNotFound):
			if end := l.endOf(ctx, id); end.Outcome != "" {
				return end.public(), nil
			}
			// The end of a dropped letter is noted a moment after it goes.
			if missed++; missed > 3 {
				return client.ResendResult{}, err
			}
		case err != nil:
			return client.ResendResult{}, err
		case letter.Resending || time.Since(letter.ClaimedAt) < claimFor:
		case letter.Skipped:
			return client.ResendResult{Outcome: client.Skipped, Reason: letter.Reason}, nil
		default:
			return client.ResendResult{Outcome: client.Dead, Reason: letter.Reason}, nil
		}
		await.Sleep(ctx, resendPoll)
	}
}

// DropDeadLetter removes a dead letter. Once that has succeeded, the letter is never sent.
func (l *Ledger) DropDeadLetter(ctx context.Context, id, as string) error {
	var removed *Letter
	for {
		letter, revision, err := l.deadLetters.get(ctx, id)
		switch gone := errors.Is(err, ErrNotFound); {
		case gone && l.endOf(ctx, id).Outcome == client.Delivered:
			return fmt.Errorf("%w: it has been delivered already", ErrConflict)
		case gone && removed != nil:
			removed.As = as
			l.noteEnd(ctx, id, removed.end(client.Dropped, ""))
			// It has no event type, as it is no attempt to send, and must not hide why the last one failed.
			_ = l.NoteDelivery(client.Delivery{
				At: time.Now().UTC(), Sink: removed.Sink, Channel: removed.Channel, IncidentID: removed.Event.IncidentID(),
				Outcome: client.Dropped, Reason: "by " + as,
			})
			return nil
		case err != nil:
			return err
		case time.Since(letter.ClaimedAt) < claimFor:
			return fmt.Errorf("%w: it is being sent right now", ErrConflict)
		}
		// This spares a claim that came in between, which the next look finds.
		if err := l.deadLetters.removeUpTo(ctx, id, revision); err != nil {
			return err
		}
		removed = letter
	}
}

// ClaimDeadLetter must precede each send of a letter. It returns ErrNotFound for one that was dropped.
func (l *Ledger) ClaimDeadLetter(ctx context.Context, id string) error {
	_, err := l.deadLetters.Change(ctx, id, func(letter *Letter) { letter.ClaimedAt = time.Now().UTC() })
	if bus.IsFull(err) {
		return nil
	}
	return err
}

// FinishResend ends a claim and a request to resend. A letter that was delivered goes, and any other stays.
// With no outcome, it ends only the claim.
func (l *Ledger) FinishResend(ctx context.Context, id string, result client.ResendResult) error {
	if result.Outcome == client.Delivered {
		letter, _, err := l.deadLetters.get(ctx, id)
		if err != nil {
			letter = &Letter{} // The end is noted all the same, only not whose it was.
		}
		l.noteEnd(ctx, id, letter.end(result.Outcome, result.Reason))
		l.letters.remove(id)
		return l.deadLetters.Remove(ctx, id)
	}
	release := func(letter *Letter) {
		letter.Resending, letter.ClaimedAt = letter.Resending && result.Outcome == "", time.Time{}
	}
	_, err := l.deadLetters.Change(ctx, id, func(letter *Letter) {
		if release(letter); result.Outcome != "" {
			letter.Skipped, letter.Reason = result.Outcome == client.Skipped, result.Reason
		}
		if result.Outcome == client.Dead {
			letter.At, letter.Attempts = time.Now().UTC(), letter.Attempts+1
		}
	})
	if bus.IsFull(err) {
		_, err = l.deadLetters.Change(ctx, id, release)
	}
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// noteEnd may fail: the note explains, and decides nothing.
func (l *Ledger) noteEnd(ctx context.Context, id string, end letterEnd) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if data, err := letterEndKind.Encode(&end); err == nil {
		_, _ = l.js.Publish(ctx, endsPrefix+id, data, jetstream.WithRetryAttempts(0))
	}
}

// endOf returns no outcome if none is known.
func (l *Ledger) endOf(ctx context.Context, id string) letterEnd {
	if !isToken(id) {
		return letterEnd{}
	}
	msg, err := l.deliveries.GetLastMsgForSubject(ctx, endsPrefix+id)
	if err != nil {
		return letterEnd{}
	}
	result, err := letterEndKind.Decode(msg.Data)
	if err != nil {
		return letterEnd{}
	}
	return *result
}
