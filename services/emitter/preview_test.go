package emitter_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func TestPreviewRunsInTheEventsOwnTimeWithoutSecrets(t *testing.T) {
	p, err := policy.Parse("policy.yaml", []byte(sinks(
		`{name: chat, type: slack, url: "${NOT_SET}", logs: off}`, `{name: pager, type: pagerduty, routingKey: "${NOT_SET}", for: 5m}`)))
	must(t, err)
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(d time.Duration, e event.Event) event.Event {
		e.Time, e.Incident.Evidence.LogLine = start.Add(d), "a log line"
		return e
	}
	told, err := emitter.Preview(p, []event.Event{
		at(0, ev.Opened("a")), at(0, ev.Opened("b")), at(time.Minute, ev.Resolved("b", 2)), at(time.Hour, ev.Resolved("a", 2)),
	}, time.Time{})
	must(t, err)
	var got []string
	for _, n := range told {
		got = append(got, fmt.Sprint(n.At.Sub(start), " ", n.Sink, " ", n.EventIDs[0], " ", n.Outcome))
		if !strings.Contains(n.Title, "shop/") || n.Sink == "chat" && strings.Contains(n.Text, "a log line") {
			t.Errorf("%+v", n)
		}
	}
	want := []string{
		"0s chat a-1 delivered", "0s pager a-1 held", "0s pager b-1 held", "1s chat b-1 delivered", "1m0s chat b-2 delivered",
		"1m0s pager b-2 skipped", "5m0s pager a-1 delivered", "1h0m0s chat a-2 delivered", "1h0m0s pager a-2 delivered",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestForAndRemindersGoByHowAnIncidentStands(t *testing.T) {
	p, err := policy.Parse("policy.yaml", []byte(sinks(`{name: pager, type: slack, url: "${NOT_SET}", for: 5m, remindEvery: 24h}`)))
	must(t, err)
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	opened := ev.Opened("a")
	opened.Time, opened.Incident.OpenedAt, opened.Incident.FailingSince = start, start, start
	stands := func(after time.Duration, well bool, failedSeconds, crashes int) event.Event {
		e, in := opened, *opened.Incident
		in.AsOf, in.FailingSince, in.FailedSeconds, in.CrashCount = start.Add(after), start.Add(after), failedSeconds, crashes
		if well {
			in.RecoveringSince, in.FailingSince = in.AsOf, time.Time{}
		}
		e.Incident = &in
		return e
	}
	for name, c := range map[string]struct {
		later []event.Event
		want  []string
		says  string
	}{
		"ready ten seconds later": {later: []event.Event{stands(10*time.Second, true, 10, 1), stands(35*time.Minute, false, 0, 2), stands(36*time.Minute, true, 60, 2)}},
		"a loop with moments of readiness": {
			later: []event.Event{stands(2*time.Minute, true, 120, 1), stands(3*time.Minute, false, 120, 2), stands(20*time.Hour, false, 120, 8500)},
			want:  []string{"6m0s opened", "24h6m0s reminder"}, says: "8500 crashes",
		},
	} {
		// The last of the second case only changes a count.
		if last := c.later[len(c.later)-1].Incident; c.says != "" {
			last.FailingSince = start.Add(3 * time.Minute)
		}
		told, err := emitter.Preview(p, append([]event.Event{opened}, c.later...), start.Add(30*time.Hour))
		must(t, err)
		var got []string
		var text string
		for _, n := range told {
			if n.Sent() {
				got, text = append(got, fmt.Sprint(n.At.Sub(start), " ", n.Kind)), n.Text
			}
		}
		if !slices.Equal(got, c.want) || !strings.Contains(text, c.says) {
			t.Errorf("%s: got %q, want %q; the last says\n%s", name, got, c.want, text)
		}
	}
}
