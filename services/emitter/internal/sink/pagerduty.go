package sink

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	pagerDutySummaryBytes = 1024
	maxDetailLogLines     = 100
	maxDetailLogBytes     = 16 << 10
	maxDetailLabels       = 100
	maxDetailLabelBytes   = 256
)

// pagerDuty speaks the Events API v2.
type pagerDuty struct {
	poster
	writer
	url *url.URL
	key string
}

func newPagerDuty(s *setup) Sender {
	api := s.endpoint("url", s.URL, "https://events.pagerduty.com")
	return keyedPager{&pagerDuty{s.poster(), s.writer, withPath(api, "/v2/enqueue"), s.secret("routingKey", s.RoutingKey)}}
}

type pagerDutyEvent struct {
	RoutingKey string            `json:"routing_key"`
	Action     string            `json:"event_action"`
	DedupKey   string            `json:"dedup_key"`
	Client     string            `json:"client,omitempty"`
	Payload    *pagerDutyPayload `json:"payload,omitempty"`
	Links      []pagerDutyLink   `json:"links,omitempty"`
}

type pagerDutyPayload struct {
	Summary   string           `json:"summary"`
	Source    string           `json:"source"`
	Severity  event.Severity   `json:"severity"`
	Timestamp time.Time        `json:"timestamp,omitzero"`
	Component string           `json:"component,omitempty"`
	Group     string           `json:"group,omitempty"`
	Class     event.Cause      `json:"class,omitempty"`
	Details   pagerDutyDetails `json:"custom_details"`
}

type pagerDutyDetails struct {
	Message string            `json:"message"`
	Log     string            `json:"log,omitempty"`
	Pods    []string          `json:"pods,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
}

type pagerDutyLink struct {
	Href string `json:"href"`
	Text string `json:"text"`
}

func (p *pagerDuty) resolve(ctx context.Context, n Notice, outage int) error {
	return p.enqueue(ctx, n, pagerDutyEvent{Action: "resolve", DedupKey: dedupKey(n, outage)})
}

func (p *pagerDuty) acknowledge(ctx context.Context, n Notice, outage int) error {
	return p.enqueue(ctx, n, pagerDutyEvent{Action: "acknowledge", DedupKey: dedupKey(n, outage)})
}

func (p *pagerDuty) trigger(ctx context.Context, n Notice, outage int) error {
	m := p.compose(n, roomyLimit)
	payload := &pagerDutyPayload{Summary: text.Cut(m.Title, pagerDutySummaryBytes), Severity: m.Severity, Details: pagerDutyDetails{Message: m.Body()}}
	if n.Shared != nil {
		payload.Source = n.Shared.Open[0].About().Cluster
	} else {
		in := n.Event.Incident
		payload.Source, payload.Component, payload.Group, payload.Class = in.Cluster, in.Path(), in.Namespace, in.Cause
		payload.Details.Log, payload.Details.Pods, payload.Details.Labels = logTail(in), in.Pods.Examples, shortLabels(in.Labels)
		// Without a time, PagerDuty takes that of the request.
		if outage == 0 {
			payload.Timestamp = in.OpenedAt
		}
	}
	payload.Source = cmp.Or(payload.Source, "crashfeed")
	post := pagerDutyEvent{Action: "trigger", DedupKey: dedupKey(n, outage), Client: "crashfeed", Payload: payload}
	for _, link := range m.Links {
		post.Links = append(post.Links, pagerDutyLink{Href: link.URL, Text: link.Name})
	}
	return p.enqueue(ctx, n, post)
}

func (p *pagerDuty) enqueue(ctx context.Context, n Notice, post pagerDutyEvent) error {
	post.RoutingKey = p.key
	body, err := p.sendJSON(ctx, request{to: p.url, wait: n.wait}, post)
	// PagerDuty answers 400 to a wrong key as to a wrong event.
	if badRoutingKey.Match(body) {
		failureOf(err).badCredentials = true
	}
	return err
}

var badRoutingKey = regexp.MustCompile(`(?i)routing.key`)

func logTail(in *event.Incident) string {
	return text.Tail(text.Block(in.Evidence.Log), maxDetailLogLines, maxDetailLogBytes)
}

// shortLabels keeps the labels from taking an event past PagerDuty's 512 KB.
func shortLabels(labels map[string]string) map[string]string {
	short := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(labels[key]) <= maxDetailLabelBytes && len(short) < maxDetailLabels {
			short[key] = labels[key]
		}
	}
	return short
}
