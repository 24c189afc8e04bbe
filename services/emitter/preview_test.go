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
	})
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
