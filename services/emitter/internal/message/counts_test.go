package message

import (
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestCrashesAreCountedAndDatedAsKubectlWould(t *testing.T) {
	opened := time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	in := &event.Incident{OpenedAt: opened, CrashCount: 2, Failures: []event.Failure{{Crashed: true, At: opened.Add(-20 * time.Hour)}}}
	want := func(m Message, text string) {
		t.Helper()
		if !strings.Contains(m.Body(), text) {
			t.Errorf("%q lacks %q", m.Body(), text)
		}
	}
	want(openMessage(in), "2 crashes since Mar 1 13:00 UTC.")
	in.MissedRestarts = 10
	want(openMessage(in), "12 crashes so far, 10 of them unseen.")
	want(resolvedMessage(in), "12 crashes in all, 10 of them unseen.")
}
