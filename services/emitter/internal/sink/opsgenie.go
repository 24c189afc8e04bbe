package sink

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// The service counts characters. Bytes are the one count that cannot be below that.
const (
	opsgenieMessageBytes     = 130
	opsgenieDescriptionBytes = 15000
	opsgenieUserBytes        = 100
	opsgenieDetailBytes      = 512
	opsgenieLogLines         = 40
	opsgenieLogBytes         = 3000
	opsgenieSource           = "crashfeed"
)

var (
	// A description may hold HTML, but shows as it is in a text message, so it cannot be escaped.
	defuseHTML    = strings.NewReplacer("<", "<"+invisible).Replace
	opsgenieLimit = message.Limit{Size: 10000, Cost: func(s string) int { return len(defuseHTML(s)) }}

	opsgenieAPIs = map[policy.SinkType]string{
		policy.SinkOpsgenie: "https://api.opsgenie.com", policy.SinkJSM: "https://api.atlassian.com/jsm/ops/integration",
	}
	opsgeniePriorities = map[event.Severity]string{event.Critical: "P1", event.Warning: "P3", event.Info: "P5"}
)

// opsgenie speaks the Alert API, which Jira Service Management serves too.
type opsgenie struct {
	poster
	writer
	alerts *url.URL
	header http.Header
}

func newOpsgenie(s *setup) Sender {
	api := s.endpoint("url", s.URL, opsgenieAPIs[s.Type])
	header := http.Header{"Authorization": {"GenieKey " + s.headerValue("apiKey", s.APIKey)}}
	return keyedPager{&opsgenie{s.poster(), s.writer, withPath(api, "/v2/alerts"), header}}
}

// opsgenieFields is the body of every request, each of which takes some of them.
type opsgenieFields struct {
	Message     string            `json:"message,omitempty"`
	Alias       string            `json:"alias,omitempty"`
	Description string            `json:"description,omitempty"`
	Priority    string            `json:"priority,omitempty"`
	Entity      string            `json:"entity,omitempty"`
	Details     map[string]string `json:"details,omitempty"`
	Source      string            `json:"source,omitempty"`
	User        string            `json:"user,omitempty"`
	Note        string            `json:"note,omitempty"`
}

func (o *opsgenie) trigger(ctx context.Context, n Notice, outage int) error {
	alert := o.alertOf(n, dedupKey(n, outage))
	if _, err := o.sendJSON(ctx, request{to: o.alerts, header: o.header, wait: n.wait}, alert); err != nil || n.Action == Open {
		return err
	}
	// To create an alert that is open only raises its count, so each field that has news takes a request of its own.
	for _, update := range []struct {
		field string
		body  opsgenieFields
	}{
		{"priority", opsgenieFields{Priority: alert.Priority}},
		{"message", opsgenieFields{Message: alert.Message}},
		{"description", opsgenieFields{Description: alert.Description}},
	} {
		if update.body.Priority+update.body.Message+update.body.Description == "" {
			continue
		}
		err := o.change(ctx, n, http.MethodPut, outage, update.field, update.body)
		if IsPermanent(err) {
			n.warn("the alert is open, but its %s is out of date: %v", update.field, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (o *opsgenie) alertOf(n Notice, alias string) opsgenieFields {
	m := o.compose(n, opsgenieLimit)
	description := m.Body()
	if len(m.Title) > opsgenieMessageBytes {
		description = m.String()
	}
	alert := opsgenieFields{
		Message: text.Cut(m.Title, opsgenieMessageBytes), Alias: alias, Priority: opsgeniePriorities[m.Severity], Source: opsgenieSource,
		Details: map[string]string{},
	}
	detail := func(value string) string { return text.Cut(defuseHTML(text.Line(value)), opsgenieDetailBytes) }
	if in := n.Event.Incident; n.Shared == nil {
		alert.Entity = detail(in.Path())
		alert.Details = map[string]string{
			"cluster": detail(in.Cluster), "namespace": detail(in.Namespace), "workload": detail(in.Workload.Name), "cause": detail(string(in.Cause)),
		}
		if log := text.Tail(text.Block(in.Evidence.Log), opsgenieLogLines, opsgenieLogBytes); log != "" {
			description += "\n\nLog:\n" + log
		}
	}
	alert.Details["link"] = n.link().URL
	maps.DeleteFunc(alert.Details, func(_, value string) bool { return value == "" })
	alert.Description = text.Cut(defuseHTML(description), opsgenieDescriptionBytes)
	return alert
}

func (o *opsgenie) resolve(ctx context.Context, n Notice, outage int) error {
	body := opsgenieFields{Source: opsgenieSource}
	if n.Action == Resolve && n.Shared == nil {
		body.Note = defuseHTML(o.compose(n, opsgenieLimit).Title)
	}
	return o.change(ctx, n, http.MethodPost, outage, "close", body)
}

func (o *opsgenie) acknowledge(ctx context.Context, n Notice, outage int) error {
	body := opsgenieFields{Source: opsgenieSource}
	if n.Action == Unacknowledge {
		return o.change(ctx, n, http.MethodPost, outage, "unacknowledge", body)
	}
	if n.Ack != nil {
		body.User, body.Note = text.Cut(defuseHTML(text.Line(n.Ack.By)), opsgenieUserBytes), defuseHTML(message.AckLine(*n.Ack))
	}
	return o.change(ctx, n, http.MethodPost, outage, "acknowledge", body)
}

func (o *opsgenie) change(ctx context.Context, n Notice, method string, outage int, what string, body opsgenieFields) error {
	to := withQuery(o.alerts.JoinPath(url.PathEscape(dedupKey(n, outage)), what), "identifierType", "alias")
	_, err := o.sendJSON(ctx, request{method: method, to: to, header: o.header, wait: n.wait}, body)
	return err
}
