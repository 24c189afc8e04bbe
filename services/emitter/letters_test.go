package emitter_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

func refusing(t *testing.T) *hook {
	h := newHook(t)
	h.answers(func(event.Event) int { return http.StatusBadRequest })
	return h
}

func (r *rig) awaitLetters(count uint64) {
	r.t.Helper()
	eventually(r.t, "the dead letters", func() bool { return r.messagesIn("KV_DEAD_LETTERS") == count })
}

func (r *rig) resend(eventID string, want client.Outcome) {
	r.t.Helper()
	id := ledger.DeadLetterID("ops", eventID)
	must(r.t, r.ledger.ResendDeadLetter(r.t.Context(), id, "ops"))
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	if got, err := r.ledger.AwaitResend(ctx, id); err != nil || got.Outcome != want {
		r.t.Fatalf("resending %s: got %+v, %v, want %s", eventID, got, err, want)
	}
}

func (r *rig) awaitSinkError(want string) {
	r.t.Helper()
	eventually(r.t, "the sink's status", func() bool {
		all, err := r.ledger.Backlog(r.t.Context())
		must(r.t, err)
		return all[0].FailingSince.IsZero() == (want == "") && strings.Contains(all[0].Error, want)
	})
}

func TestResendsGoInOrderAndSayWhatHappened(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), refusing(t)
	running := r.start(sinks(h.sink("ops")))
	r.publish(ev.Opened("a"), ev.Updated("a", 2), ev.Opened("b"))
	r.awaitLetters(3)
	r.awaitSinkError("400")
	r.resend("a-2", client.Dead)

	h.answers(nil)
	r.publish(ev.Updated("b", 2))
	r.resend("a-2", client.Delivered)
	r.resend("a-1", client.Delivered)
	h.expect("a-1", "a-2", "b-2")
	r.resend("b-1", client.Skipped)
	r.awaitSinkError("")
	if err := r.ledger.DropDeadLetter(t.Context(), ledger.DeadLetterID("ops", "a-1"), "ops"); !errors.Is(err, ledger.ErrConflict) {
		t.Errorf("dropping a letter that was delivered: %v", err)
	}

	running.stop()
	r.start(sinks(h.sink("renamed")))
	if err := r.ledger.ResendDeadLetter(t.Context(), ledger.DeadLetterID("ops", "b-1"), "ops"); !errors.Is(err, ledger.ErrConflict) {
		t.Errorf("resending for a sink that is gone: %v", err)
	}
}

func TestALetterCanBeDroppedUntilItIsBeingSent(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), refusing(t)
	r.start(sinks(h.sink("ops")))
	r.publish(ev.Opened("a"), ev.Updated("a", 2))
	r.awaitLetters(2)
	arrived, release := make(chan struct{}, 9), make(chan struct{})
	h.answers(func(event.Event) int { arrived <- struct{}{}; <-release; return http.StatusOK })
	must(t, r.ledger.ResendDeadLetter(t.Context(), ledger.DeadLetterID("ops", "a-2"), "ops"))
	<-arrived
	if err := r.ledger.DropDeadLetter(t.Context(), ledger.DeadLetterID("ops", "a-1"), "ops"); !errors.Is(err, ledger.ErrConflict) {
		t.Errorf("dropping a letter in flight: %v", err)
	}
	must(t, r.ledger.DropDeadLetter(t.Context(), ledger.DeadLetterID("ops", "a-2"), "ops"))
	close(release)
	r.publish(ev.Resolved("a", 3))
	h.expect("a-1", "a-3")
}

func TestASinkWhoseURLIsMendedGetsWhatIsStillOpen(t *testing.T) {
	t.Parallel()
	r, wrong, right := newRig(t), refusing(t), newHook(t)
	first := r.start(sinks(wrong.sink("ops")))
	r.publish(ev.Opened("open"), ev.Opened("over"), ev.Resolved("over", 2))
	r.awaitLetters(2)
	r.awaitOutcome("over", client.Skipped)
	first.stop()
	second := r.start(sinks(right.sink("ops")))
	r.awaitLetters(1)
	second.stop()
	r.start(sinks(right.sink("ops")))
	r.publish(ev.Resolved("open", 2))
	right.expect("open-1", "open-2")
}

func TestASuccessInOneLaneBringsWhatAnotherWasRefused(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), refusing(t)
	if partitionOf(ev.Opened("a")) == partitionOf(ev.Opened("b")) {
		t.Fatal("both incidents are in one lane")
	}
	r.start(sinks(h.sink("ops")), shared)
	r.publish(ev.Opened("a"))
	r.awaitLetters(1)
	h.answers(nil)
	r.publish(ev.Opened("b"))
	h.expect("a-1", "b-1")
}

// The first release stored no partition in a letter, so no lane can tell from it that the letter is its own.
func TestAnOldLetterThatNoLaneKnowsIsAnswered(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), refusing(t)
	r.start(sinks(h.sink("ops")), shared)
	r.publish(ev.Opened("known"))
	r.awaitLetters(1)
	for _, name := range []string{"known", "forgotten"} {
		must(t, r.ledger.AddDeadLetter(t.Context(), ledger.Letter{Sink: "ops", Event: ev.Opened(name)}))
	}
	h.answers(nil)
	for id, want := range map[string]client.Outcome{"known-1": client.Delivered, "forgotten-1": client.Skipped} {
		r.resend(id, want)
	}
	h.expect("known-1")
}
