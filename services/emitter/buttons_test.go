package emitter_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink/slacktest"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

func buttonSink(slack *slacktest.Server, name string) string {
	return fmt.Sprintf("{name: %s, type: slack, channel: %[1]s, url: '%s', token: %s, appToken: %s, rate: unlimited}",
		name, slack.APIURL(), slacktest.Token, slacktest.AppToken)
}

// awaitButton returns the latest message in a channel that has the button, once there is one.
func awaitButton(t *testing.T, slack *slacktest.Server, channel, label string) (found slacktest.Message) {
	t.Helper()
	eventually(t, "the button "+label, func() bool {
		for _, m := range slack.Messages() {
			if m.Channel == channel && slices.ContainsFunc(m.Buttons, func(b slacktest.Button) bool { return b.Label == label }) {
				found = m
			}
		}
		return found.TS != ""
	})
	return found
}

func (r *rig) ackChanges(incident string) []ledger.AckChange {
	r.t.Helper()
	acks, err := r.ledger.Acks(r.t.Context())
	must(r.t, err)
	if acks[incident] == nil {
		return nil
	}
	return acks[incident].Changes
}

func TestAClickReachesAnyReplicaAndCountsOnce(t *testing.T) {
	t.Parallel()
	r, slack := newRig(t), slacktest.New(t)
	file := sinks(buttonSink(slack, "platform"), buttonSink(slack, "shop"))
	a, b := r.start(file, shared), r.start(file, shared)
	deliver := func(c slacktest.Click, connection int) {
		t.Helper()
		handled := func() float64 {
			return a.metric(t, "crashfeed_emitter_slack_clicks_total") + b.metric(t, "crashfeed_emitter_slack_clicks_total")
		}
		before := handled()
		slack.Deliver(c, connection)
		eventually(t, "the click to be handled", func() bool { return handled() > before })
	}
	opened := eventtest.Opened("web")
	r.listAsOpen(opened)
	r.publish(opened)
	first := awaitButton(t, slack, "shop", "Acknowledge")
	eventually(t, "a connection from each replica", func() bool { return slack.Sockets() == 2 })

	snooze := slack.Press("ops", first, "Snooze 4h")
	deliver(snooze, 0)
	deliver(snooze, 1)
	changes := r.ackChanges("web")
	if len(changes) != 1 || changes[0].As != "slack:UOPS" || changes[0].By != "ops" || changes[0].Until.Sub(changes[0].At) != 4*time.Hour {
		t.Fatalf("%+v", changes)
	}
	taken := awaitButton(t, slack, "platform", "Take back")
	if !strings.Contains(taken.Text, "Snoozed by ops") {
		t.Errorf("the other sink's message says %q", taken.Text)
	}
	deliver(slack.Press("dev", taken, "Take back"), 1)
	deliver(snooze, 0)
	if changes = r.ackChanges("web"); len(changes) != 2 || changes[1].Verb != ledger.AckRemoved || changes[1].As != "slack:UDEV" {
		t.Fatalf("%+v", changes)
	}
	awaitButton(t, slack, "platform", "Acknowledge")

	next := eventtest.Opened("web")
	next.ID, next.Incident.ID = "next-1", "next"
	r.publish(eventtest.Resolved("web", 2))
	eventually(t, "the buttons to go", func() bool {
		return !slices.ContainsFunc(slack.Messages(), func(m slacktest.Message) bool { return len(m.Buttons) > 0 })
	})
	r.listAsOpen(next)
	r.publish(next)
	awaitButton(t, slack, "shop", "Acknowledge")
	stale := slack.Press("ops", first, "Acknowledge")
	forged := slack.Press("ops", first, "Acknowledge")
	forged.Button.Value = "next"
	slack.Deliver(stale, 0)
	slack.Deliver(forged, 1)
	eventually(t, "the user to be told", func() bool { return len(slack.Ephemerals()) == 2 })
	if told := slack.Ephemerals()[0]; told.User != "UOPS" || !strings.Contains(told.Text, "ended") || len(r.ackChanges("next")) > 0 {
		t.Errorf("the user is told %+v, and the next incident has %+v", told, r.ackChanges("next"))
	}
}

func TestAClickOnAnOutageTakesItsMembersAndNoOther(t *testing.T) {
	t.Parallel()
	r, slack := newRig(t), slacktest.New(t)
	r.start(sinks(buttonSink(slack, "ops")))
	r.publish(eventtest.Opened("db"), eventtest.Opened("web", eventtest.Needs("db")), eventtest.Opened("apart"))
	r.awaitOutcome("web", client.Folded)
	r.awaitOutcome("apart", client.Delivered)
	eventually(t, "a connection", func() bool { return slack.Sockets() == 1 })
	messages := slack.Messages()
	page := messages[slices.IndexFunc(messages, func(m slacktest.Message) bool { return !strings.Contains(m.Text, "apart") })]
	slack.Deliver(slack.Press("ops", page, "Acknowledge"), 0)
	eventually(t, "both acks", func() bool { return len(r.ackChanges("db")) == 1 && len(r.ackChanges("web")) == 1 })
	if changes := r.ackChanges("apart"); len(changes) > 0 {
		t.Errorf("%+v", changes)
	}
}

func TestAFailingSocketShowsAndStopsNoMessage(t *testing.T) {
	t.Parallel()
	r, slack := newRig(t), slacktest.New(t)
	slack.RefuseSockets("invalid_auth")
	var ahead atomic.Int64
	running := r.start(sinks(buttonSink(slack, "ops")), func(_ *emitter.Config, env *service.Env) {
		env.Health.Clock = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	r.publish(eventtest.Opened("web"))
	r.awaitOutcome("web", client.Delivered)
	eventually(t, "the socket alone to be stuck", func() bool {
		ahead.Add(int64(service.StuckAfter))
		return running.metric(t, "crashfeed_stuck_tasks") == 1 && running.env.Health.Alive() == nil
	})
	must(t, running.env.Health.Ready())

	slack.RefuseSockets("")
	eventually(t, "the socket to be well", func() bool {
		return running.metric(t, "crashfeed_emitter_slack_connected") == 1 && running.metric(t, "crashfeed_stuck_tasks") == 0
	})
}

func TestAClickThatCannotBeStoredIsAnswered(t *testing.T) {
	t.Parallel()
	r, slack := newRig(t), slacktest.New(t)
	r.start(sinks(buttonSink(slack, "ops")))
	r.publish(eventtest.Opened("web"))
	r.awaitOutcome("web", client.Delivered)
	eventually(t, "a connection", func() bool { return slack.Sockets() == 1 })
	r.server.Stop()
	slack.Deliver(slack.Press("ops", slack.Messages()[0], "Acknowledge"), 0)
	eventually(t, "the user to be told", func() bool { return len(slack.Ephemerals()) == 1 })
	if told := slack.Ephemerals()[0]; told.User != "UOPS" || !strings.Contains(told.Text, "could not store") {
		t.Errorf("%+v", told)
	}
}
