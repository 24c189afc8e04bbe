package sink

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

type page struct {
	RoutingKey string `json:"routing_key"`
	Action     string `json:"event_action"`
	DedupKey   string `json:"dedup_key"`
	Payload    struct{ Summary, Source, Severity string }
}

func pagerDutyRules(w http.ResponseWriter, r received) {
	var p page
	valid := r.decode(&p) && r.URL.Path == "/v2/enqueue" && len(r.body) <= 512<<10 && p.RoutingKey == "the-key" && p.DedupKey != "" && len(p.DedupKey) <= 255
	if p.Action != "resolve" {
		valid = valid && p.Action == "trigger" && p.Payload.Summary != "" && len(p.Payload.Summary) <= 1024 && p.Payload.Source != "" &&
			slices.Contains([]string{"critical", "error", "warning", "info"}, p.Payload.Severity)
	}
	if !valid {
		http.Error(w, `{"status":"invalid event"}`, http.StatusBadRequest)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

func TestPagerDutyNeverTriggersAfterItsResolve(t *testing.T) {
	opened, resolved := sample()
	server := newStandIn(t, pagerDutyRules)
	sender := senderOf(t, "type: pagerduty, routingKey: the-key, url: '%s'", server.URL)
	var handle Handle
	for _, e := range []event.Event{opened, resolved, opened} {
		handle = send(t, sender, Notice{Event: e, Handle: handle})
	}
	var got []string
	for _, r := range server.all() {
		var p page
		r.decode(&p)
		got = append(got, p.Action+" "+p.DedupKey)
	}
	if want := []string{"trigger " + opened.Incident.ID, "resolve " + opened.Incident.ID}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestPagerDutyTakesAnyTextButNoDigest(t *testing.T) {
	sender := senderOf(t, "type: pagerduty, routingKey: the-key, url: '%s/v2/enqueue'", newStandIn(t, pagerDutyRules).URL)
	for _, n := range unruly() {
		send(t, sender, n)
	}
	if _, err := sender.Send(t.Context(), storm()); !IsPermanent(err) {
		t.Errorf("a digest gave %v", err)
	}
}

func worsened(e event.Event) event.Event {
	in := *e.Incident
	in.Cause, in.Severity, in.Labels = event.Evicted, event.Critical, map[string]string{"team": "new"}
	e.Type, e.Incident = event.TypeUpdated, &in
	return e
}

func TestAlertKeepsItsLabelsWithAReplicaDown(t *testing.T) {
	opened, resolved := sample()
	up := newStandIn(t, accept)
	down := newStandIn(t, func(w http.ResponseWriter, _ received) { w.WriteHeader(http.StatusServiceUnavailable) })
	sender := senderOf(t, "type: alertmanager, urls: ['%s', '%s/prefix/'], labels: {team: shop}", down.URL, up.URL)
	if _, err := sender.Send(t.Context(), Notice{Event: resolved}); err == nil || IsPermanent(err) || !strings.Contains(err.Error(), "urls[0]") {
		t.Errorf("a fresh resolve that one replica missed gave %v", err)
	}
	resolved.Incident.ResolvedAt = time.Now().Add(-resolveEverywhere)
	for _, e := range []event.Event{opened, worsened(opened), resolved} {
		send(t, sender, Notice{Event: e})
		var got []alert
		up.last().decode(&got)
		want := map[string]string{
			"alertname": "CrashfeedIncident", "cluster": "prod", "namespace": "crashfeed-test", "workload": "sample",
			"workload_kind": "Deployment", "incident_id": opened.Incident.ID, "team": "shop",
		}
		if !maps.Equal(got[0].Labels, want) || got[0].Annotations["cause"] != string(e.Incident.Cause) ||
			got[0].EndsAt.After(time.Now()) == (e.Type == event.TypeResolved) || got[0].StartsAt.After(got[0].EndsAt) {
			t.Errorf("%s: %+v", e.Type, got)
		}
	}
	if len(down.all()) != 4 || !strings.HasSuffix(up.last().URL.Path, "/prefix/api/v2/alerts") {
		t.Errorf("%d requests to the replica that is down; the other got %s", len(down.all()), up.last().URL)
	}
}
