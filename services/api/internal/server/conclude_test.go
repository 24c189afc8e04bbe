package server

import (
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestWhoWasToldGoesByTheIncidentsOwnEvents(t *testing.T) {
	got := whoWasTold(&client.WhyIncident{Deliveries: []client.Delivery{
		{Sink: "audit", EventType: event.TypeCrash, Outcome: client.Delivered},
		{Sink: "chat", EventType: event.TypeCrash, Outcome: client.Delivered},
		{Sink: "chat", EventType: event.TypeOpened, Outcome: client.Held, Reason: "for: 5m"},
		{Sink: "chat", EventType: event.TypeResolved, Outcome: client.Skipped},
		{Sink: "pager", EventType: event.TypeOpened, Outcome: client.Delivered},
		{Sink: "pager", EventType: event.TypeResolved, Outcome: client.Dead, Reason: "HTTP 400"},
	}}, true)
	if want := "Told: audit, pager. Not told: chat (held: for: 5m). Not told of the end: pager (dead: HTTP 400)."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSendThatTimedOutMayHaveArrived(t *testing.T) {
	timedOut := client.Delivery{Sink: "hook", EventType: event.TypeOpened, Outcome: client.Retrying, MayHaveArrived: true}
	refused := client.Delivery{Sink: "hook", EventType: event.TypeOpened, Outcome: client.Dead, Reason: "HTTP 400"}
	sent := client.Delivery{Sink: "hook", EventType: event.TypeOpened, Outcome: client.Delivered}
	end := client.Delivery{Sink: "hook", EventType: event.TypeResolved, Outcome: client.Retrying, MayHaveArrived: true}
	for _, deliveries := range [][]client.Delivery{{timedOut}, {timedOut, refused}, {sent, end}} {
		got := whoWasTold(&client.WhyIncident{Deliveries: deliveries}, true)
		if strings.Contains(got, "Not told") || !strings.Contains(got, "may have arrived") || !strings.Contains(got, "timeout") {
			t.Errorf("%+v: got %q", deliveries, got)
		}
	}
	if got := whoWasTold(&client.WhyIncident{Deliveries: []client.Delivery{timedOut, sent}}, true); got != "Told: hook." {
		t.Errorf("after a retry that was answered: got %q", got)
	}
}

func TestAFoldedIncidentIsPartOfItsOutageUntilItIsAnnouncedByItself(t *testing.T) {
	folded := client.Delivery{Sink: "pager", EventType: event.TypeOpened, Outcome: client.Folded, FoldedInto: "first"}
	then := func(kind event.Type, outcome client.Outcome) []client.Delivery {
		return []client.Delivery{folded, {Sink: "pager", EventType: kind, Outcome: outcome}}
	}
	const part = "No page or message of its own at pager, because it was part of an outage. It was folded into the one for incident first."
	for _, c := range []struct {
		deliveries []client.Delivery
		want       string
	}{
		{then(event.TypeResolved, client.Delivered), part},
		{then(event.TypeResolved, client.Skipped), part},
		{then(event.TypeUpdated, client.Delivered), "Told: pager."},
		{then(event.TypeUpdated, client.Dead), "Not told: pager (dead)."},
	} {
		if got := whoWasTold(&client.WhyIncident{Deliveries: c.deliveries}, true); got != c.want {
			t.Errorf("%+v: got %q", c.deliveries, got)
		}
	}
}
