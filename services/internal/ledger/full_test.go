package ledger

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// fill makes a bucket hold only so many more bytes.
func fill[T any](t *testing.T, b *Bucket[T], room int64) {
	t.Helper()
	info, err := b.info(t.Context())
	must(t, err)
	info.Config.MaxBytes = int64(info.State.Bytes) + room
	_, err = b.js.UpdateStream(t.Context(), info.Config)
	must(t, err)
}

func TestAFullBucketRefusesANewSilenceButNoExpiry(t *testing.T) {
	l, ctx := open(t), t.Context()
	var ids []string
	for range 3 {
		s := silence()
		s.ExpiresAt, s.Comment = s.ExpiresAt.UTC().Truncate(time.Second), strings.Repeat("x", 200)
		added, err := l.AddSilence(ctx, s)
		must(t, err)
		ids = append(ids, added.ID)
	}
	fill(t, l.silences, 1)
	if _, err := l.AddSilence(ctx, silence()); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "no room") {
		t.Errorf("adding: %v", err)
	}
	for _, id := range ids {
		_, err := l.ExpireSilence(ctx, id, "ops")
		must(t, err)
	}
	if set, err := l.ActiveSilences(ctx); len(set) != 0 || err != nil {
		t.Errorf("%d are in force (%v)", len(set), err)
	}
	_, err := l.AddSilence(ctx, silence())
	must(t, err)
}

func TestALetterInAFullBucketCanBeResentAndDropped(t *testing.T) {
	l, ctx := open(t), t.Context()
	for i := range 2 {
		e := event.Event{ID: fmt.Sprint(i), Type: event.TypeOpened, Incident: &event.Incident{ID: "i"}}
		must(t, l.AddDeadLetter(ctx, Letter{Sink: "a", Event: e, Reason: "HTTP 400", At: time.Now()}))
	}
	fill(t, l.deadLetters, 20)
	must(t, l.ResendDeadLetter(ctx, DeadLetterID("a", "0"), "ops"))
	must(t, l.ClaimDeadLetter(ctx, DeadLetterID("a", "0")))
	must(t, l.DropDeadLetter(ctx, DeadLetterID("a", "1"), "ops"))
	if all, err := l.DeadLetters(ctx); err != nil || len(all) != 1 || !all[0].Resending {
		t.Errorf("dead letters = %+v, %v", all, err)
	}
}
