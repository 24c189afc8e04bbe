// Package message words events for people. What it returns is plain text free of control characters;
// escaping it for a service's markup is the sink's job.
package message

import (
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Message says what, where and how bad; then why; then what to do. No string in it holds a line break.
type Message struct {
	Title string
	// Severity is empty for an end, and Recovered says whether that is good news.
	Severity  event.Severity
	Recovered bool
	Lines     []string
	// Log is the telling line of the container's log.
	Log      string
	Commands []string
	Links    []Link
}

// Link leads to an http or https URL that holds nothing that any markup would take for its end.
type Link struct {
	Name string
	URL  string
}

// Body is everything below the title, as plain text.
func (m Message) Body() string {
	lines := slices.Clone(m.Lines)
	if m.Log != "" {
		lines = append(lines, "Last log: "+m.Log)
	}
	if len(m.Commands) > 0 {
		lines = append(lines, "Next: "+strings.Join(m.Commands, separator))
	}
	for _, link := range m.Links {
		lines = append(lines, link.Name+": "+link.URL)
	}
	return strings.Join(lines, "\n")
}

// String is the whole message as plain text.
func (m Message) String() string { return strings.TrimSuffix(m.Title+"\n"+m.Body(), "\n") }

// WithoutLogs returns the event less what its containers logged.
func WithoutLogs(e event.Event) event.Event {
	if e.Crash != nil {
		crash := *e.Crash
		crash.LogLine, e.Crash = "", &crash
	}
	if e.Incident != nil {
		incident := *e.Incident
		incident.Evidence.Log, incident.Evidence.LogLine = "", ""
		incident.Diagnosis = incident.Diagnosis.WithoutLogs()
		incident.Parts = slices.Clone(incident.Parts)
		for i := range incident.Parts {
			incident.Parts[i].Evidence.Log, incident.Parts[i].Evidence.LogLine = "", ""
			incident.Parts[i].Diagnosis = incident.Parts[i].Diagnosis.WithoutLogs()
		}
		e.Incident = &incident
	}
	return e
}
