package view

import (
	"context"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// DeadLetters returns them newest first.
func (v *View) DeadLetters(ctx context.Context) ([]client.DeadLetter, error) {
	return v.from.Ledger.DeadLetters(ctx)
}

// ResendDeadLetter asks the emitter to try once more.
func (v *View) ResendDeadLetter(ctx context.Context, id string) error {
	return v.from.Ledger.ResendDeadLetter(ctx, id)
}

// AwaitResend waits for the result of a resend. If ctx ends first, that is client.Queued.
func (v *View) AwaitResend(ctx context.Context, id string) (client.ResendResult, error) {
	return v.from.Ledger.AwaitResend(ctx, id)
}

// DropDeadLetter removes a dead letter.
func (v *View) DropDeadLetter(ctx context.Context, id string) error {
	return v.from.Ledger.DropDeadLetter(ctx, id)
}
