package sink

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	pagerDutySummaryBytes = 1024
	maxDetailLogLines     = 100
	maxDetailLogBytes     = 16 << 10
	// resolvedHandle marks an incident whose alert a late trigger would open again.
	resolvedHandle Handle = "resolved"
)

// roomyLimit is for services whose own limit is far beyond what anybody reads.
var roomyLimit = message.Limit{Size: 60000}

type pagerDuty struct {
	poster
	writer
	url *url.URL
	key string
}

func newPagerDuty(s *setup) Sender {
	api := s.endpoint("url", s.URL, "https://events.pagerduty.com")
	return &pagerDuty{s.poster(), s.writer, withPath(api, "/v2/enqueue"), s.secret("routingKey", s.RoutingKey)}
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
	Component string           `json:"component"`
	Group     string           `json:"group,omitempty"`
	Class     event.Cause      `json:"class"`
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

func (p *pagerDuty) Send(ctx context.Context, n Notice) (Handle, error) {
	in := n.Event.Incident
	post := pagerDutyEvent{RoutingKey: p.key, Action: "resolve", DedupKey: in.ID}
	if n.resolves() {
		_, err := p.postJSON(ctx, p.url, nil, post)
		return resolvedHandle, err
	}
	if n.Handle == resolvedHandle {
		return resolvedHandle, nil
	}
	m := p.compose(n, roomyLimit)
	for _, link := range m.Links {
		post.Links = append(post.Links, pagerDutyLink{Href: link.URL, Text: link.Name})
	}
	post.Action, post.Client = "trigger", "crashfeed"
	post.Payload = &pagerDutyPayload{
		Summary: text.Cut(m.Title, pagerDutySummaryBytes), Source: cmp.Or(in.Cluster, "crashfeed"), Severity: m.Severity,
		Timestamp: in.OpenedAt, Component: in.Path(), Group: in.Namespace, Class: in.Cause,
		Details: pagerDutyDetails{Message: m.Body(), Log: logTail(in), Pods: in.Pods.Examples, Labels: shortLabels(in.Labels)},
	}
	_, err := p.postJSON(ctx, p.url, nil, post)
	return "", err
}

func logTail(in *event.Incident) string {
	return text.Tail(text.Block(in.Evidence.Log), maxDetailLogLines, maxDetailLogBytes)
}

// shortLabels leaves out the annotations that are documents, as one may have 256 KiB.
func shortLabels(labels map[string]string) map[string]string {
	const maxValue = 256
	short := map[string]string{}
	for key, value := range labels {
		if len(value) <= maxValue {
			short[key] = value
		}
	}
	return short
}
