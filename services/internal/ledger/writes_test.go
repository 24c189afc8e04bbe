package ledger

import (
	"context"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
)

func TestEveryWriteInTheProcessIsCounted(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	b := bustest.Start(t).ConnectInProcess(1)
	reader, err := Open(ctx, b)
	check(err)
	writer, err := Open(ctx, b)
	check(err)

	for i, write := range []func(context.Context) error{
		func(ctx context.Context) error { return writer.silences.Put(ctx, "a", &storedSilence{}) },
		func(ctx context.Context) error { return writer.silences.Create(ctx, "b", &storedSilence{}) },
		func(ctx context.Context) error {
			_, err := writer.silences.Change(ctx, "a", func(s *storedSilence) { s.ExpiresAt = time.Now() })
			return err
		},
		func(ctx context.Context) error { return writer.silences.Remove(ctx, "a") },
	} {
		silencesBefore, acksBefore := reader.Writes()
		check(write(ctx))
		if silences, acks := reader.Writes(); silences.NoneSince(silencesBefore) || !acks.NoneSince(acksBefore) {
			t.Errorf("write %d: silences went from %+v to %+v, and acks from %+v to %+v", i, silencesBefore, silences, acksBefore, acks)
		}
	}

	remote, err := Open(ctx, bustest.New(t, 1))
	check(err)
	if silences, _ := remote.Writes(); silences.NoneSince(silences) {
		t.Error("a ledger on a server of its own rules out writes by others")
	}
}
