package sink

import (
	"fmt"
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
	if p.Action != "resolve" && p.Action != "acknowledge" {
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

func TestPagerDutyAcknowledgesEachOpenAlertOfAnIncident(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, pagerDutyRules)
	sender := senderOf(t, "type: pagerduty, routingKey: the-key, url: '%s'", server.URL)
	downAgain := pagerState{DownAgain: 1, Outage: 1}.handle()
	if handle, err := sender.Send(t.Context(), Notice{Action: Acknowledge, Event: opened, Handle: downAgain}); handle != downAgain || err != nil {
		t.Errorf("the handle became %q: %v", handle, err)
	}
	var got []string
	for _, r := range server.all() {
		var p page
		r.decode(&p)
		got = append(got, p.Action+" "+p.DedupKey)
	}
	if want := []string{"acknowledge " + opened.Incident.ID, "acknowledge " + opened.Incident.ID + "-down-1"}; !slices.Equal(got, want) {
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

func TestAlertKeepsItsLabelsWithAReplicaDown(t *testing.T) {
	opened, resolved := sample()
	up := newStandIn(t, accept)
	down := newStandIn(t, func(w http.ResponseWriter, _ received) { w.WriteHeader(http.StatusServiceUnavailable) })
	sender := senderOf(t, "type: alertmanager, urls: ['%s', '%s/prefix/'], labels: {team: shop}", down.URL, up.URL)
	if _, err := sender.Send(t.Context(), Notice{Action: Resolve, Event: resolved}); err == nil || IsPermanent(err) || !strings.Contains(err.Error(), "urls[0]") {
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

// openAlerts plays a stand-in's requests as PagerDuty would. It returns the keys of the alerts that are open, and how
// often somebody was paged: a trigger for an open alert only adds to its log.
func openAlerts(server *standIn) (open []string, paged int) {
	for _, r := range server.all() {
		var p page
		switch r.decode(&p); {
		case p.Action == "resolve":
			open = slices.DeleteFunc(open, func(key string) bool { return key == p.DedupKey })
		case !slices.Contains(open, p.DedupKey):
			open, paged = append(open, p.DedupKey), paged+1
		}
	}
	return open, paged
}

// downAgain returns the incident's event for its count-th later outage.
func downAgain(e event.Event, count int) event.Event {
	e = worsened(e)
	e.Incident.DownAgain, e.Incident.Pods.Ready = count, 0
	return e
}

func TestPagerDutyPagesForEachOutage(t *testing.T) {
	opened, resolved := sample()
	resolved.Incident.DownAgain = 2
	server := newStandIn(t, pagerDutyRules)
	sender := senderOf(t, "type: pagerduty, routingKey: the-key, url: '%s'", server.URL)
	var handle Handle
	for i, step := range []struct {
		Notice
		open, paged int
	}{
		{Notice{Event: opened}, 1, 1},
		{Notice{Event: worsened(opened), Escalates: true}, 1, 1},
		{Notice{Event: downAgain(opened, 1), Escalates: true}, 2, 2},
		{Notice{Event: downAgain(opened, 1), RemindAt: time.Now()}, 2, 2},
		{Notice{Event: downAgain(opened, 2), Escalates: true}, 2, 3},
		{Notice{Event: resolved}, 0, 3},
	} {
		step.Handle, step.Told = handle, i > 0
		handle = send(t, sender, step.Notice)
		if open, paged := openAlerts(server); len(open) != step.open || paged != step.paged {
			t.Fatalf("step %d: paged %d times, and %v are open", i, paged, open)
		}
	}
}

func TestPagerDutyResolvesAnOutageThatWasNotRecorded(t *testing.T) {
	opened, resolved := sample()
	resolved.Incident.DownAgain = 1
	server := newStandIn(t, pagerDutyRules)
	sender := senderOf(t, "type: pagerduty, routingKey: the-key, url: '%s'", server.URL)
	handle := send(t, sender, Notice{Event: opened})
	send(t, sender, Notice{Event: downAgain(opened, 1), Escalates: true, Told: true, Handle: handle})
	send(t, sender, Notice{Event: resolved, Told: true, Handle: handle})
	if open, _ := openAlerts(server); len(open) != 0 {
		t.Errorf("%v are open", open)
	}
}

func TestPagerDutySharedPage(t *testing.T) {
	server := newStandIn(t, pagerDutyRules)
	sender := senderOf(t, "type: pagerduty, routingKey: the-key, url: '%s'", server.URL)
	members := storm().Digest
	for _, e := range members {
		e.Incident.Preexisting, e.Incident.Severity = true, event.Critical
	}
	var handle Handle
	for _, open := range [][]event.Event{members, members[998:]} {
		handle = send(t, sender, Notice{Shared: &SharedPage{Key: "old", Open: open}, Handle: handle})
		var p page
		if server.last().decode(&p); p.Payload.Severity != "critical" || !strings.HasPrefix(p.Payload.Summary, fmt.Sprint(len(open), " workloads already failing")) ||
			!strings.Contains(p.Payload.Summary, open[0].Incident.Path()) || strings.Count(server.last().body, "a_long_name_") < len(open) {
			t.Errorf("%.2000s", server.last().body)
		}
	}
	send(t, sender, Notice{Action: Resolve, Shared: &SharedPage{Key: "old"}, Handle: handle})
	if open, paged := openAlerts(server); len(open) != 0 || paged != 1 {
		t.Errorf("paged %d times, and %v are open", paged, open)
	}
}

func lastAlerts(server *standIn) (alerts []alert) {
	server.last().decode(&alerts)
	return alerts
}

const templatedLabels = "labels: {tier: one, first: '{{.Severity}} {{.Cause}}', team: '{{.Labels.team}}'}"

func TestAlertLabelsAreFixedAtTheFirstSend(t *testing.T) {
	opened, resolved := sample()
	server := newStandIn(t, accept)
	handle := send(t, senderOf(t, "type: alertmanager, url: '%s', %s", server.URL, templatedLabels), Notice{Event: opened})
	first := lastAlerts(server)[0].Labels
	if _, has := first["team"]; has || first["first"] != "warning OOMKilled" || first["tier"] != "one" {
		t.Errorf("%v", first)
	}
	changed := senderOf(t, "type: alertmanager, url: '%s', labels: {tier: two}", server.URL)
	for _, e := range []event.Event{worsened(opened), resolved} {
		if handle = send(t, changed, Notice{Event: e, Handle: handle, Told: true}); !maps.Equal(lastAlerts(server)[0].Labels, first) {
			t.Errorf("%s: %v", e.Type, lastAlerts(server)[0].Labels)
		}
	}
}

func TestAlertThatMayHaveArrivedKeepsItsLabels(t *testing.T) {
	opened, _ := sample()
	for status, fixed := range map[int]bool{http.StatusGatewayTimeout: true, http.StatusBadRequest: false} {
		server := newStandIn(t, func(w http.ResponseWriter, _ received) { w.WriteHeader(status) })
		handle, err := senderOf(t, "type: alertmanager, url: '%s', %s", server.URL, templatedLabels).Send(t.Context(), Notice{Event: opened})
		if err == nil || strings.Contains(string(handle), "warning OOMKilled") != fixed {
			t.Errorf("%d: %q, %v", status, handle, err)
		}
	}
}

func TestAlertWithoutAHandleKeepsItsLiteralLabels(t *testing.T) {
	_, resolved := sample()
	server := newStandIn(t, accept)
	send(t, senderOf(t, "type: alertmanager, url: '%s', %s", server.URL, templatedLabels), Notice{Event: resolved, Told: true})
	want := map[string]string{
		"alertname": "CrashfeedIncident", "cluster": "prod", "namespace": "crashfeed-test", "workload": "sample",
		"workload_kind": "Deployment", "incident_id": resolved.Incident.ID, "tier": "one",
	}
	if got := lastAlerts(server)[0].Labels; !maps.Equal(got, want) {
		t.Errorf("%v", got)
	}
}

func TestOneReplicasRefusalIsReported(t *testing.T) {
	opened, resolved := sample()
	refusing := newStandIn(t, func(w http.ResponseWriter, r received) { http.Error(w, r.Header.Get("X-Key"), http.StatusUnauthorized) })
	sender := senderOf(t, "type: alertmanager, urls: ['%s', '%s'], headers: {X-Key: s3cr3t}", newStandIn(t, accept).URL, refusing.URL)
	var warned warnings
	if send(t, sender, Notice{Event: opened, Warn: warned.add}); warned.String() != "urls[1] did not take the alert: HTTP 401 Unauthorized: [secret]" {
		t.Errorf("warned of %q", warned)
	}
	if _, err := sender.Send(t.Context(), Notice{Action: Resolve, Event: resolved}); err == nil || IsPermanent(err) {
		t.Errorf("a fresh resolve gave %#v", err)
	}
}

func TestTheActionDecidesAndNotTheEvent(t *testing.T) {
	opened, resolved := sample()
	server := newStandIn(t, pagerDutyRules)
	sender := senderOf(t, "type: pagerduty, routingKey: the-key, url: '%s'", server.URL)
	handle := send(t, sender, Notice{Event: opened})
	send(t, sender, Notice{Action: Resolve, Event: opened, Handle: handle})
	if open, paged := openAlerts(server); len(open) != 0 || paged != 1 {
		t.Errorf("paged %d times, and %v are open", paged, open)
	}
	if _, err := sender.Send(t.Context(), Notice{Action: Edit, Shared: &SharedPage{Key: resolved.IncidentID()}}); !IsPermanent(err) {
		t.Errorf("a page with no member gave %v", err)
	}
}
