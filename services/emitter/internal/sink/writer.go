package sink

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	demoMark       = "[DEMO] "
	demoLine       = "This comes from crashfeed's demo. No real workload is failing."
	maxRemarkBytes = 300
)

// roomyLimit is for services whose own limit is far beyond what anybody reads.
var roomyLimit = message.Limit{Size: 60000}

// writer turns notices into messages.
type writer struct{ composer *message.Composer }

// compose returns the notice's message, within the limit.
func (w writer) compose(n Notice, limit message.Limit) message.Message {
	return framed(n, limit, func(limit message.Limit) message.Message {
		switch {
		case len(n.Digest) > 0:
			return message.Digest(n.Digest, limit)
		case n.Shared != nil:
			return message.Shared(n.Shared.Open, limit)
		}
		return w.composer.ComposeNews(n.News()).Fit(limit)
	})
}

// Compose returns the message that a sink with those templates makes of a notice.
func Compose(composer *message.Composer, n Notice, limit message.Limit) message.Message {
	return writer{composer}.compose(n, limit)
}

// composeFirst words an incident's first message anew, so that it says what the notice does. An ended incident keeps
// its evidence under the title of its end, and loses the commands, which no longer apply.
func (w writer) composeFirst(n Notice, limit message.Limit) message.Message {
	return framed(n, limit, func(limit message.Limit) message.Message {
		opened := n.Event
		opened.Type = event.TypeOpened
		m := w.composer.ComposeNews(message.News{Event: opened, Outage: n.Outage, Link: n.link().URL})
		if n.Action == Resolve {
			end := w.composer.ComposeNews(n.News())
			m.Title, m.Severity, m.Recovered, m.Commands = end.Title, end.Severity, end.Recovered, nil
		}
		return m.Fit(limit)
	})
}

// framed adds what a message must say of its delivery. That comes last, so that no template or limit can drop it.
func framed(n Notice, limit message.Limit, word func(message.Limit) message.Message) message.Message {
	var mark string
	var lines []string
	if n.Demo {
		mark, lines = demoMark, []string{demoLine}
	}
	if remark := text.Cut(text.Line(n.Remark), maxRemarkBytes); remark != "" {
		lines = append(lines, remark)
	}
	if n.Ack != nil {
		lines = append(lines, message.AckLine(*n.Ack))
	}
	var last []string
	if census := message.Census(n.Outage); census != "" {
		last = []string{text.Line(census)}
	}
	var links []message.Link
	if link := n.link(); link.URL != "" {
		links, limit = []message.Link{link}, limit.Less(link.Name, link.URL)
	}
	m := word(limit.Less(mark).Less(lines...).Less(last...))
	m.Links = append(links, m.Links...)
	m.Title, m.Lines = mark+m.Title, slices.Concat(lines, m.Lines, last)
	return m
}

// templateData is what a webhook's body and an alert's labels are made from.
func templateData(n Notice) policy.TemplateData {
	// A composer without templates gives the built-in message.
	builtIn := framed(n, roomyLimit, func(message.Limit) message.Message { return new(message.Composer).ComposeNews(n.News()) })
	data := message.TemplateData(n.News(), builtIn)
	data.IncidentID = n.incidentKey()
	return data
}

// withDemoSummary marks an event for programs that show its summary and know nothing of demos.
func withDemoSummary(e event.Event) event.Event {
	switch {
	case e.Crash != nil:
		e.Crash = new(*e.Crash)
		e.Crash.Summary = demoMark + e.Crash.Summary
	case e.Incident != nil:
		e.Incident = new(*e.Incident)
		e.Incident.Summary = demoMark + e.Incident.Summary
	}
	return e
}
