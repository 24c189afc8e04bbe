package sink

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	alertResendEvery = time.Minute
	// alertLifetime outlasts a restart or a short outage of ours, which must not look like a recovery.
	alertLifetime = 30 * time.Minute
	// resolveEverywhere is how long after an incident's end a replica that missed it is tried again.
	resolveEverywhere  = 5 * time.Minute
	maxAlertLabelBytes = 512
)

// alertmanager keeps an alert for each incident. Its handle is a pagerState.
type alertmanager struct {
	poster
	writer
	replicas []*url.URL
	header   http.Header
	// literals and templates are the sink's labels.
	literals  map[string]string
	templates map[string]policy.Renderer
}

func newAlertmanager(s *setup) Sender {
	a := &alertmanager{
		poster: s.poster(), writer: s.writer, header: s.headers(), literals: map[string]string{}, templates: map[string]policy.Renderer{},
	}
	for name, label := range s.Labels {
		if label.IsLiteral() {
			a.literals[name] = string(label)
			continue
		}
		var err error
		a.templates[name], err = label.Compile()
		s.fail("labels."+name, err)
	}
	add := func(key string, base policy.Secret) {
		a.replicas = append(a.replicas, withPath(s.endpoint(key, base, ""), "/api/v2/alerts"))
	}
	for i, base := range s.URLs {
		add(fmt.Sprintf("urls[%d]", i), base)
	}
	if len(s.URLs) == 0 {
		add("url", s.URL)
	}
	return a
}

type alert struct {
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL,omitempty"`
}

func (a *alertmanager) Send(ctx context.Context, n Notice) (Handle, error) {
	// Every replica has had the end, or has been given up on. The labels that it would need again are gone.
	if n.Handle == resolvedHandle {
		return resolvedHandle, nil
	}
	state, now := pagerStateOf(n.Handle), time.Now().UTC()
	if state.Labels == nil {
		state.Labels = a.sinkLabels(n)
	}
	own := a.alertOf(n, state.Labels, now)
	var alerts []alert
	if n.Action == Resolve {
		for _, outage := range state.opened(n) {
			alerts = append(alerts, own.ofOutage(outage).endedAt(instant.Earliest(n.Event.Incident.ResolvedAt, now)))
		}
		if err := a.post(ctx, n, alerts); err != nil {
			return state.handle(), err
		}
		return resolvedHandle, nil
	}
	next := state.after(n)
	alerts = append(alerts, own)
	if next.Outage != 0 {
		alerts = append(alerts, own.ofOutage(next.Outage))
	}
	if state.Outage != 0 && state.Outage != next.Outage {
		alerts = append(alerts, own.ofOutage(state.Outage).endedAt(now))
	}
	switch err := a.post(ctx, n, alerts); {
	case IsPermanent(err):
		return n.Handle, err
	case err != nil:
		// The alert may have arrived, so its labels are fixed all the same.
		return state.handle(), err
	}
	return next.handle(), nil
}

// post succeeds if one replica took the alerts: that one notifies, and the others catch up at the next resend.
// An end has no next resend, and a replica that missed it would page again, so for a while all must take it.
func (a *alertmanager) post(ctx context.Context, n Notice, alerts []alert) error {
	failures := make([]error, len(a.replicas))
	var posts sync.WaitGroup
	for i, replica := range a.replicas {
		posts.Go(func() {
			_, err := a.sendJSON(ctx, request{to: replica, header: a.header, wait: n.wait}, alerts)
			failures[i] = ownServerFailure(err)
		})
	}
	posts.Wait()
	mayPass := slices.IndexFunc(failures, func(err error) bool { return err != nil && (!IsPermanent(err) || failureOf(err).badCredentials) })
	switch {
	case !slices.Contains(failures, nil):
		retryable := slices.IndexFunc(failures, func(err error) bool { return !IsPermanent(err) })
		if retryable < 0 {
			retryable = max(mayPass, 0)
		}
		return failures[retryable]
	case n.Action == Resolve && mayPass >= 0 && time.Since(n.Event.Incident.ResolvedAt) < resolveEverywhere:
		failureOf(failures[mayPass]).Permanent = false
		return fmt.Errorf("urls[%d] has yet to take the resolve: %w", mayPass, failures[mayPass])
	}
	for i, err := range failures {
		if err != nil {
			n.warn("urls[%d] did not take the alert: %v", i, err)
		}
	}
	return nil
}

// sinkLabels runs the sink's label templates. One that fails or comes out empty is left out.
func (a *alertmanager) sinkLabels(n Notice) map[string]string {
	labels := map[string]string{}
	if n.Root != "" && !n.Told {
		labels["root"] = text.Cut(text.Line(n.Root), maxAlertLabelBytes)
	}
	maps.Copy(labels, a.literals)
	// An alert that was opened without a record of its labels has only the literal ones.
	if n.Told || len(a.templates) == 0 {
		return labels
	}
	data := templateData(n)
	for name, render := range a.templates {
		value, err := render(data)
		if err != nil {
			n.warn("labels.%s is left out: %v", name, err)
		} else if value = text.Line(value); value != "" {
			labels[name] = text.Cut(value, maxAlertLabelBytes)
		}
	}
	return labels
}

// alertOf keeps all that can change in the annotations, since the labels are the alert's identity.
func (a *alertmanager) alertOf(n Notice, sinkLabels map[string]string, now time.Time) alert {
	in, m := n.Event.Incident, a.compose(n, roomyLimit)
	out := alert{
		Labels: map[string]string{
			"alertname": "CrashfeedIncident", "cluster": in.Cluster, "namespace": in.Namespace,
			"workload": in.Workload.Name, "workload_kind": in.Workload.Kind,
		},
		Annotations: map[string]string{
			"summary": m.Title, "description": m.Body(), "cause": string(in.Cause), "severity": string(in.Severity),
		},
		StartsAt: instant.Earliest(in.OpenedAt, now), EndsAt: now.Add(alertLifetime),
	}
	if d := in.Diagnosis; d != nil {
		out.Annotations["reason"], out.Annotations["culprit"] = string(d.Reason), text.Line(d.Culprit.String())
	}
	if n.Root != "" {
		out.Annotations["root"] = text.Line(n.Root)
	}
	maps.Copy(out.Labels, sinkLabels)
	maps.DeleteFunc(out.Labels, func(_, value string) bool { return value == "" })
	out.Labels["incident_id"] = n.incidentKey()
	if n.Demo {
		// Under a real alert's name, it could inhibit that one.
		out.Labels["alertname"], out.Labels["demo"] = "Demo"+out.Labels["alertname"], "true"
	}
	if len(m.Links) > 0 {
		out.GeneratorURL = m.Links[0].URL
	}
	return out
}

// ofOutage returns the alert of one of the incident's later outages, or for zero the incident's own.
func (a alert) ofOutage(outage int) alert {
	if outage != 0 {
		a.Labels = maps.Clone(a.Labels)
		a.Labels["down_again"] = strconv.Itoa(outage)
	}
	return a
}

func (a alert) endedAt(end time.Time) alert {
	a.StartsAt, a.EndsAt = instant.Earliest(a.StartsAt, end), end
	return a
}
