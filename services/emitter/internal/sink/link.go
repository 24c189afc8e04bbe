package sink

import (
	"net/url"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
)

// link leads to what the notice is about on the web page. It is zero without an ExternalURL.
func (n Notice) link() message.Link {
	if n.ExternalURL == "" {
		return message.Link{}
	}
	page := string(n.ExternalURL) + "/#/"
	if n.Outage != nil && len(n.Outage.Members) > 1 {
		return message.Link{Name: "Outage", URL: page + "outages/" + url.PathEscape(n.Outage.ID())}
	}
	events := []event.Event{n.Event}
	switch {
	case len(n.Digest) > 0:
		events = n.Digest
	case n.Shared != nil && len(n.Shared.Open) > 0:
		events = n.Shared.Open
	}
	id := events[0].IncidentID()
	if id == "" || slices.ContainsFunc(events, func(e event.Event) bool { return e.IncidentID() != id }) {
		return message.Link{Name: "Incidents", URL: page + "incidents"}
	}
	return message.Link{Name: "Incident", URL: page + "incidents/" + url.PathEscape(id)}
}
