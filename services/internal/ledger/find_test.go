package ledger

import (
	"context"
	"testing"
)

func TestFindFailsOnlyWhereAnotherTryMayHelp(t *testing.T) {
	ctx, l := t.Context(), open(t)
	must(t, l.silences.Put(ctx, "whole", &storedSilence{}))
	_, err := l.silences.kv.Put(ctx, "damaged", []byte("\x01{"))
	must(t, err)
	for key, want := range map[string]bool{"whole": true, "damaged": false, "missing": false} {
		if value, err := l.silences.Find(ctx, key); err != nil || (value != nil) != want {
			t.Errorf("%s: got %v, %v", key, value, err)
		}
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := l.silences.Find(ended, "whole"); err == nil {
		t.Error("a read without an answer passes for a missing key")
	}
}
