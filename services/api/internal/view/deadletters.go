package view

import (
	"context"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
)

// DeadLetters returns those of the caller's namespaces, newest first. A node's are for those who have its whole cluster.
func (v *View) DeadLetters(ctx context.Context) ([]client.DeadLetter, error) {
	all, err := v.from.Ledger.DeadLetters(ctx)
	all = slices.DeleteFunc(all, func(letter client.DeadLetter) bool {
		about := letter.Event.About()
		return !v.caller.Sees().Owns(about.Cluster, about.Namespace)
	})
	for i, letter := range all {
		if letter.Event.Incident != nil {
			all[i].Event.Incident = history.Conceal(letter.Event.Incident, v.caller.Sees())
		}
	}
	return all, err
}

// checkLetter returns nil if the caller may change that dead letter, or could while it lasted.
func (v *View) checkLetter(ctx context.Context, id string) error {
	if v.caller.Changes().IsEverything() {
		return nil
	}
	cluster, namespace, err := v.from.Ledger.DeadLetterPlace(ctx, id)
	switch {
	case err != nil:
		return err
	case !v.caller.Sees().Owns(cluster, namespace):
		return notFound(id)
	}
	return v.checkChange(cluster, namespace)
}

// ResendDeadLetter asks the emitter to try once more.
func (v *View) ResendDeadLetter(ctx context.Context, id string) error {
	if err := v.checkLetter(ctx, id); err != nil {
		return err
	}
	return v.from.Ledger.ResendDeadLetter(ctx, id, v.As())
}

// AwaitResend waits for the result of a resend. If ctx ends first, that is client.Queued.
func (v *View) AwaitResend(ctx context.Context, id string) (client.ResendResult, error) {
	if err := v.checkLetter(ctx, id); err != nil {
		return client.ResendResult{}, err
	}
	return v.from.Ledger.AwaitResend(ctx, id)
}

// DropDeadLetter removes a dead letter.
func (v *View) DropDeadLetter(ctx context.Context, id string) error {
	if err := v.checkLetter(ctx, id); err != nil {
		return err
	}
	return v.from.Ledger.DropDeadLetter(ctx, id, v.As())
}
