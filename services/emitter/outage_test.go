package emitter_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink/slacktest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// An unpaced chat has a lane for each partition until it groups.
func TestASinkThatComesToGroupKeepsWhatItsLanesSentAndFollowsChainsThatItDoesNotMatch(t *testing.T) {
	t.Parallel()
	r, slack := newRig(t), slacktest.New(t)
	chat := func(group string) string {
		return sinks(fmt.Sprintf(`{name: chat, type: slack, url: %q, token: %s, channel: "#ops", rate: unlimited, match: {namespaces: [billing]}, group: %s}`,
			slack.APIURL(), slacktest.Token, group))
	}
	billing := func(in *event.Incident) { in.Namespace = "billing" }
	before := r.start(chat("off"), shared)
	link := ev.Opened("checkout", ev.Needs("db"))
	r.listAsOpen(link)
	r.publish(link, ev.Opened("invoices", billing, ev.Needs("db")))
	others := []string{"a", "b", "c", "d", "e"}
	for _, name := range others {
		r.publish(ev.Opened(name, billing))
	}
	eventually(t, "a message for each", func() bool { return len(slack.Messages()) == 1+len(others) })
	before.stop()

	r.start(chat("on"), shared)
	r.publish(ev.Opened("ledger", billing, ev.Needs("checkout")))
	if folded := r.awaitOutcome("ledger", client.Folded); folded.FoldedInto != "invoices" {
		t.Errorf("%+v", folded)
	}
	r.publish(ev.Resolved("invoices", 2, billing, ev.Needs("db")), ev.Resolved("ledger", 2, billing, ev.Needs("checkout")))
	for _, name := range others {
		r.publish(ev.Resolved(name, 2, billing))
	}
	eventually(t, "an end in each thread", func() bool { return len(slack.Messages()) == 2*(1+len(others)) })
	replies := slices.DeleteFunc(slack.Messages(), func(m slacktest.Message) bool { return m.ThreadTS == "" })
	if len(replies) != 1+len(others) || !slices.ContainsFunc(replies, func(m slacktest.Message) bool { return strings.Contains(m.Text, "billing/invoices, billing/ledger") }) {
		t.Errorf("%+v", slack.Messages())
	}
}

func TestPreviewShowsWhatWasFoldedIntoWhat(t *testing.T) {
	p, err := policy.Parse("policy.yaml", []byte(sinks(`{name: pager, type: pagerduty, routingKey: k, match: {reasons: [DependencyDown]}}`)))
	must(t, err)
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	events := []event.Event{ev.Opened("a"), ev.Updated("a", 2, ev.Needs("db")), ev.Opened("b", ev.Needs("db"))}
	for i := range events {
		events[i].Time = start.Add(time.Duration(i) * time.Second)
	}
	told, err := emitter.Preview(p, events, start)
	must(t, err)
	var got []string
	for _, n := range told {
		got = append(got, fmt.Sprint(n.At.Sub(start), " ", n.Kind, " ", n.EventIDs, " ", n.Outcome, " ", n.FoldedInto))
	}
	want := []string{"0s opened [a-1] unrouted ", "1s opened [a-2] delivered ", "2s opened [b-1] folded a", "7s updated [a-2 b-1] delivered "}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
