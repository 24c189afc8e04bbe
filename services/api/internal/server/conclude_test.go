package server

import (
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
