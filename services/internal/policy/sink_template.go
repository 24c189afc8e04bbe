package policy

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/template"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const maxTemplateOutput = 256 << 10

var errTemplateOutput = fmt.Errorf("the template wrote more than %d KiB", maxTemplateOutput>>10)

// Template is the source of a Go text/template over TemplateData.
type Template string

// IsLiteral reports whether the template is plain text, which comes out the same for every event.
func (t Template) IsLiteral() bool { return !strings.Contains(string(t), "{{") }

// MessageTemplate overrides a message's first line, the rest of it, or both.
type MessageTemplate struct {
	Title Template `yaml:"title"`
	Text  Template `yaml:"text"`
}

// Link is added to every message. It is left out where its URL comes out empty.
type Link struct {
	Name string   `yaml:"name"`
	URL  Template `yaml:"url"`
}

// TemplateData is what a template sees. Incident and Crash are values, one of them zero, so that one template
// serves both.
type TemplateData struct {
	event.About
	// Kind is crash, opened, updated, resolved or reminder.
	Kind       string
	IncidentID string
	Severity   event.Severity
	// Pod and Container are the crash's, or those of the incident's leading failure.
	Pod       string
	Container string
	// Since is when the incident opened or the crashed run began, and Time when the event happened.
	Since time.Time
	Time  time.Time
	// Diagnosis is the incident's, and zero if it has none.
	Diagnosis event.Diagnosis
	// Title and Text are the built-in message.
	Title string
	Text  string
	// Link leads to the incident or its outage on the web page. It is empty without externalURL.
	Link     string
	Incident event.Incident
	Crash    event.Crash
	Event    event.Event
}

// Renderer runs a parsed Template. It is safe for concurrent use.
type Renderer func(TemplateData) (string, error)

// Compile parses the template. An empty one gives nil.
func (t Template) Compile() (Renderer, error) {
	if t == "" {
		return nil, nil
	}
	parsed, err := template.New("").Option("missingkey=zero").Funcs(template.FuncMap{
		"json":    templateJSON,
		"upper":   func(v any) string { return strings.ToUpper(fmt.Sprint(v)) },
		"lower":   func(v any) string { return strings.ToLower(fmt.Sprint(v)) },
		"join":    func(separator string, items []string) string { return strings.Join(items, separator) },
		"rfc3339": func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	}).Parse(string(t))
	if err != nil {
		return nil, err
	}
	return func(data TemplateData) (string, error) {
		var out boundedBuilder
		err := parsed.Execute(&out, data)
		return out.text.String(), err
	}, nil
}

func templateJSON(v any) (string, error) {
	b, err := json.Marshal(v)
	return string(b), err
}

type boundedBuilder struct{ text strings.Builder }

func (b *boundedBuilder) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxTemplateOutput {
		return 0, errTemplateOutput
	}
	return b.text.Write(p)
}

// check runs the template for every kind of message, as parsing alone does not find a misspelt field.
func (t Template) check() error {
	render, err := t.Compile()
	if render == nil {
		return err
	}
	incident := event.Incident{
		Causes: []event.Cause{event.OOMKilled}, CausedBy: &event.Ref{}, Diagnosis: &event.Diagnosis{}, Pods: event.Pods{Examples: []string{""}},
		Failures: []event.Failure{{}}, Affected: []string{""}, Notes: []event.Note{{}},
		Evidence: event.Evidence{
			Events: []event.KubeEvent{{}}, Commands: []string{""}, Change: &event.Change{Fields: []event.FieldChange{{}}},
		},
	}
	incident.Parts = []event.Part{{
		Causes: incident.Causes, Examples: []string{""}, Failures: incident.Failures, Evidence: incident.Evidence, Notes: incident.Notes,
		Diagnosis: incident.Diagnosis,
	}}
	// Long enough for a template that shortens an id with slice.
	id := strings.Repeat("0", 64)
	incident.ID = id
	crash := event.Crash{ExitCode: new(1), InstanceIndex: new(0), ContainerID: id}
	for _, kind := range []string{"crash", "opened", "updated", "resolved", "reminder"} {
		_, err := render(TemplateData{
			About: event.About{Owners: []event.Ref{{}}}, Kind: kind, IncidentID: id, Incident: incident, Crash: crash,
			Event: event.Event{ID: id, Type: event.TypeOpened, Incident: &incident, Crash: &crash},
		})
		if err != nil {
			return err
		}
	}
	return nil
}
