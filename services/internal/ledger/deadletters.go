package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// KeepDeadLetters is how long a dead letter can be resent.
const KeepDeadLetters = 14 * day

// DeadLetterID is the same each time that one event dies at one sink.
func DeadLetterID(sink, eventID string) string {
	sum := sha256.Sum256([]byte(sink + "\x00" + eventID))
	return hex.EncodeToString(sum[:8])
}

// AddDeadLetter stores a dead letter in place of an earlier one for the same sink and event.
func (l *Ledger) AddDeadLetter(ctx context.Context, letter client.DeadLetter) error {
	letter.ID = DeadLetterID(letter.Sink, letter.Event.ID)
	return l.deadLetters.Put(ctx, letter.ID, &letter)
}

// DeadLetters returns every dead letter, newest first.
func (l *Ledger) DeadLetters(ctx context.Context) ([]client.DeadLetter, error) {
	all, err := l.deadLetters.Values(ctx, ">")
	slices.SortStableFunc(all, func(a, b client.DeadLetter) int { return b.At.Compare(a.At) })
	return all, err
}

// CountDeadLetters does not read them.
func (l *Ledger) CountDeadLetters(ctx context.Context) (int, error) { return l.deadLetters.Count(ctx) }

// ResendDeadLetter asks the emitter to try once more. The letter goes away once it is delivered or overtaken.
func (l *Ledger) ResendDeadLetter(ctx context.Context, id string) error {
	_, err := l.deadLetters.Change(ctx, id, func(letter *client.DeadLetter) { letter.Resending = true })
	return err
}

// DropDeadLetter removes a dead letter.
func (l *Ledger) DropDeadLetter(ctx context.Context, id string) error {
	if _, _, err := l.deadLetters.get(ctx, id); err != nil {
		return err
	}
	return l.deadLetters.Remove(ctx, id)
}

// RemoveDeadLetter removes the dead letter of an event at a sink, if there is one.
func (l *Ledger) RemoveDeadLetter(ctx context.Context, sink, eventID string) error {
	return l.deadLetters.Remove(ctx, DeadLetterID(sink, eventID))
}
