package sink

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	alertResendEvery = time.Minute
	// alertLifetime outlasts a restart or a short outage of ours, which must not look like a recovery.
	alertLifetime = 30 * time.Minute
	// resolveEverywhere is how long after an incident's end a replica that missed it is tried again.
	resolveEverywhere = 5 * time.Minute
)

type alertmanager struct {
	poster
	writer
	replicas []*url.URL
	header   http.Header
	labels   map[string]string
}

func newAlertmanager(s *setup) Sender {
	a := &alertmanager{poster: s.poster(), writer: s.writer, header: s.headers(), labels: s.Labels}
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

// Send succeeds if one replica took the alert: that one notifies, and the others catch up at the next resend.
// An end has no next resend, and a replica that missed it would page again, so for a while all must take it.
func (a *alertmanager) Send(ctx context.Context, n Notice) (Handle, error) {
	if n.Handle == resolvedHandle && !n.resolves() {
		return resolvedHandle, nil
	}
	alerts := []alert{a.alertOf(n, time.Now().UTC())}
	failures := make([]error, len(a.replicas))
	var posts sync.WaitGroup
	for i, replica := range a.replicas {
		posts.Go(func() { _, failures[i] = a.postJSON(ctx, replica, a.header, alerts) })
	}
	posts.Wait()
	retryable := slices.IndexFunc(failures, func(err error) bool { return err != nil && !IsPermanent(err) })
	switch {
	case !slices.Contains(failures, nil):
		return "", failures[max(retryable, 0)]
	case !n.resolves():
		return "", nil
	case retryable >= 0 && time.Since(n.Event.Incident.ResolvedAt) < resolveEverywhere:
		return "", fmt.Errorf("urls[%d] has yet to take the resolve: %w", retryable, failures[retryable])
	}
	return resolvedHandle, nil
}

// alertOf keeps all that can change in the annotations, since the labels are the alert's identity.
func (a *alertmanager) alertOf(n Notice, now time.Time) alert {
	in, m := n.Event.Incident, a.compose(n, roomyLimit)
	out := alert{
		Labels: map[string]string{
			"alertname": "CrashfeedIncident", "cluster": in.Cluster, "namespace": in.Namespace,
			"workload": in.Workload.Name, "workload_kind": in.Workload.Kind,
		},
		Annotations: map[string]string{
			"summary": m.Title, "description": m.Body(), "cause": string(in.Cause), "severity": string(in.Severity),
		},
		StartsAt: earlier(cmp.Or(in.OpenedAt, now), now), EndsAt: now.Add(alertLifetime),
	}
	maps.Copy(out.Labels, a.labels)
	maps.DeleteFunc(out.Labels, func(_, value string) bool { return value == "" })
	out.Labels["incident_id"] = in.ID
	if len(m.Links) > 0 {
		out.GeneratorURL = m.Links[0].URL
	}
	if n.resolves() {
		out.EndsAt = earlier(cmp.Or(in.ResolvedAt, now), now)
		out.StartsAt = earlier(out.StartsAt, out.EndsAt)
	}
	return out
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
