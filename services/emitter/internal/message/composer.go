package message

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/outage"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	maxLinkName = 75
	maxLinkURL  = 2000
)

// Composer words events for one sink, with its templates and links.
type Composer struct {
	title, text policy.Renderer
	links       []linkTemplate
}

type linkTemplate struct {
	name string
	url  policy.Renderer
}

// NewComposer compiles a sink's templates.
func NewComposer(config policy.Sink) (*Composer, error) {
	var failure error
	compile := func(t policy.Template) policy.Renderer {
		render, err := t.Compile()
		failure = cmp.Or(failure, err)
		return render
	}
	c := &Composer{title: compile(config.Template.Title), text: compile(config.Template.Text)}
	for _, link := range config.Links {
		c.links = append(c.links, linkTemplate{text.Cut(text.Line(link.Name), maxLinkName), compile(link.URL)})
	}
	return c, failure
}

// News is an event, and what its delivery adds to the words.
type News struct {
	Event event.Event
	// Outage is set for a message of several incidents. Event is then that of the one which says most about the root.
	Outage *outage.Outage
	// RemindAt makes it a reminder, due then.
	RemindAt time.Time
	// Escalates is true when things are worse than the readers were last told.
	Escalates bool
	// First is true when the readers have not heard of the incident, although its event may be an update.
	First bool
	// Link is for templates.
	Link string
}

// Compose words an event, or with a remindAt a reminder of it.
func (c *Composer) Compose(e event.Event, remindAt time.Time) Message {
	return c.ComposeNews(News{Event: e, RemindAt: remindAt})
}

// ComposeNews words the news. A template that fails on this event must not cost the notification, so the built-in
// wording stands and a line says what went wrong.
func (c *Composer) ComposeNews(news News) Message {
	m := builtIn(news).cleaned()
	if c.title == nil && c.text == nil && len(c.links) == 0 {
		return m
	}
	data := TemplateData(news, m)
	var failure error
	run := func(render policy.Renderer) string {
		if render == nil {
			return ""
		}
		out, err := render(data)
		if err != nil {
			failure = cmp.Or(failure, err)
			return ""
		}
		return strings.TrimSpace(out)
	}
	m.Title = cmp.Or(text.Line(run(c.title)), m.Title)
	if body := run(c.text); body != "" {
		m.Lines, m.Log, m.Commands = strings.Split(body, "\n"), "", nil
	}
	for _, link := range c.links {
		if target := linkURL(run(link.url)); target != "" {
			m.Links = append(m.Links, Link{Name: link.name, URL: target})
		}
	}
	if failure != nil {
		m.Lines = append(m.Lines, "A template of this sink failed: "+failure.Error())
	}
	return m.cleaned()
}

// TemplateData is what a user's template sees of the news, whose message is m.
func TemplateData(news News, m Message) policy.TemplateData {
	e, remindAt := news.Event, news.RemindAt
	data := policy.TemplateData{
		About: e.About(), Kind: e.Type.Kind(), IncidentID: e.IncidentID(), Time: e.Time, Title: m.Title, Text: m.Body(), Event: e,
		Link: news.Link,
	}
	if !remindAt.IsZero() {
		data.Kind, data.Time = "reminder", remindAt
	}
	if crash := e.Crash; crash != nil {
		data.Crash, data.Severity, data.Since = *crash, crash.Severity, cmp.Or(crash.StartedAt, e.Time)
		data.Pod, data.Container = crash.Pod, crash.Container
		return data
	}
	in := e.Incident
	data.Incident, data.Severity, data.Since = *in, in.Severity, in.OpenedAt
	if in.Diagnosis != nil {
		data.Diagnosis = *in.Diagnosis
	}
	if in.Latest.Cause != "" {
		data.Pod, data.Container = in.Latest.Pod, in.Latest.Container
	} else if i := slices.IndexFunc(in.Failures, func(f event.Failure) bool { return f.Cause == in.Cause }); i >= 0 {
		data.Pod, data.Container = in.Failures[i].Pod, in.Failures[i].Container
	}
	if data.Pod == "" && len(in.Pods.Examples) > 0 {
		data.Pod = in.Pods.Examples[0]
	}
	return data
}

func (m Message) cleaned() Message {
	m.Title, m.Log = text.Line(m.Title), text.Line(m.Log)
	m.Lines, m.Commands = cleanLines(m.Lines), cleanLines(m.Commands)
	return m
}

func cleanLines(lines []string) (kept []string) {
	for _, line := range lines {
		if line = text.Line(line); line != "" {
			kept = append(kept, line)
		}
	}
	return kept
}

var urlMarkup = strings.NewReplacer(
	" ", "%20", `"`, "%22", "'", "%27", "(", "%28", ")", "%29", "<", "%3C", ">", "%3E", "|", "%7C", "`", "%60", `\`, "%5C", "@", "%40",
)

// linkURL is empty for anything but a web address: a link may come from a pod's annotation.
func linkURL(raw string) string {
	u, err := policy.ParseSinkURL(text.Line(raw))
	if err != nil {
		return ""
	}
	u.User = nil
	if safe := urlMarkup.Replace(u.String()); len(safe) <= maxLinkURL {
		return safe
	}
	return ""
}
