package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func incidentIDs(r *replica, query string) []string {
	r.t.Helper()
	return each(pages[event.Incident](r, "incidents?limit=2&"+query), func(i event.Incident) string { return i.ID })
}

func crashPods(r *replica, query string) []string {
	r.t.Helper()
	return each(pages[client.Crash](r, "crashes?limit=2&"+query), func(c client.Crash) string { return c.Pod })
}

func TestFilters(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart := incident("shop/cart", event.AbnormalExit, 5*time.Hour)
	cart.Evidence.Fingerprint, cart.Labels = "f1", map[string]string{"team": "shop"}
	w.crash(cart, "cart-1", 5*time.Hour)
	w.open(cart)
	w.resolve(cart, 4*time.Hour)
	db := incident("data/db", event.OOMKilled, 3*time.Hour)
	db.Cluster, db.Workload.Kind, db.Severity, db.Causes = "edge", "StatefulSet", event.Critical, []event.Cause{event.OOMKilled, event.AbnormalExit}
	w.open(db)
	w.crash(db, "db-0", 3*time.Hour)
	w.crash(db, "db-1", time.Minute)
	w.open(incident("shop/web", event.ImagePullFailed, time.Minute))
	stray := incident("shop/stray", event.NodeLost, 0)
	stray.ID = ""
	w.crash(stray, "stray-1", 0)
	r := w.start(api.Config{})

	for _, c := range []struct{ query, incidents, crashes string }{
		{"", "web db cart", "stray-1 db-1 db-0 cart-1"},
		{"state=&cause=", "web db cart", "stray-1 db-1 db-0 cart-1"},
		{"state=open", "web db", "db-1 db-0"},
		{"state=resolved", "cart", "cart-1"},
		{"cluster=edge", "db", "db-1 db-0"},
		{"namespace=shop", "web cart", "stray-1 cart-1"},
		{"workload=db", "db", "db-1 db-0"},
		{"workload=statefulset/db", "db", "db-1 db-0"},
		{"workload=Deployment/db", "", ""},
		{"cause=AbnormalExit", "db cart", "cart-1"},
		{"severity=critical", "db", "db-1 db-0"},
		{"fingerprint=f1", "cart", "cart-1"},
		{"labelSelector=team+in+(shop,pay)", "cart", "cart-1"},
		{"labelSelector=!team&namespace=shop", "web", "stray-1"},
		{"since=1h", "web db", "stray-1 db-1"},
		{"since=1d&until=2h", "db cart", "db-0 cart-1"},
		{"until=" + ago(270*time.Minute).In(time.FixedZone("", 3600)).Format(time.RFC3339), "cart", "cart-1"},
	} {
		equal(t, "incidents?"+c.query, incidentIDs(r, c.query), strings.Fields(c.incidents))
		equal(t, "crashes?"+c.query, crashPods(r, c.query), strings.Fields(c.crashes))
	}
	equal(t, "by incident and pod", crashPods(r, "incident=db&pod=db-0"), []string{"db-0"})
	equal(t, "a crash's fingerprint", get[client.List[client.Crash]](r, "crashes?pod=cart-1").Items[0].Fingerprint, "f1")

	stats := get[client.Stats](r, fmt.Sprintf("stats?buckets=3&since=%s&until=%s", ago(6*time.Hour).Format(time.RFC3339), ago(-time.Minute).Format(time.RFC3339)))
	equal(t, "buckets", each(stats.Buckets, func(b client.Bucket) string { return fmt.Sprint(b.Crashes, b.Causes) }),
		[]string{"1 map[AbnormalExit:1]", "1 map[OOMKilled:1]", "2 map[NodeLost:1 OOMKilled:1]"})
	equal(t, "the worst", get[client.Stats](r, "stats").Workloads[0],
		client.WorkloadCrashes{Cluster: "edge", Namespace: "data", Kind: "StatefulSet", Name: "db", Crashes: 2, Cause: event.OOMKilled, IncidentID: "db"})
}

func TestBadParametersAreNamed(t *testing.T) {
	t.Parallel()
	r := newWorld(t).start(api.Config{})
	for path, name := range map[string]string{
		"incidents?limit=0": "limit", "incidents?limit=1001": "limit", "pods?limit=many": "limit", "incidents?state=closed": "state",
		"incidents?severity=bad": "severity", "crashes?since=yesterday": "since", "crashes?since=-1h": "since",
		"crashes?since=1h&until=2h": "until", "incidents?labelSelector=a+in": "labelSelector", "pods?labelSelector=a+in": "labelSelector",
		"incidents?continue=x": "continue", "crashes?continue=x": "continue", "pods?continue=x": "continue", "silences?continue=x": "continue",
		"incidents?cause=a&cause=b": "cause", "incidents?namspace=shop": "namspace", "incidents?cause=%zz": "cause", "pods?sort=size": "sort",
		"stats?buckets=501": "buckets", "stats?since=0s": "since", "stream?kind=crash,boom": "kind", "why?namespace=shop": "name",
		"incidents?workload=" + strings.Repeat("x", 3000): "workload",
	} {
		refusal := decode[client.Error](t, r.do("GET "+path, ""), http.StatusBadRequest)
		if refusal.Parameter != name || !strings.Contains(refusal.Message, name) {
			t.Errorf("%.60s: got %+v, want it to name %s", path, refusal, name)
		}
	}
	for _, path := range []string{"incidents/none", "nothing", "/nothing.js", "/views"} {
		equal(t, path, r.do("GET "+path, "").status, http.StatusNotFound)
	}
}

func TestTimelineJoinsEventsCrashesNotesAndDeliveries(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart := incident("shop/cart", event.OOMKilled, 50*time.Minute)
	w.crash(cart, "cart-1", 51*time.Minute)
	opened := w.open(cart)
	w.deliver(opened, "chat", client.Delivered, "")
	w.deliver(opened, "pager", client.Unrouted, "severity warning is below critical")
	cart.Version, cart.Severity, cart.Notes = 2, event.Critical, []event.Note{{At: ago(45 * time.Minute), Text: "Running again."}}
	w.publish(event.Event{Type: event.TypeUpdated, Time: ago(40 * time.Minute), Incident: cart})
	// The store knows more than any event said.
	cart.CrashCount, cart.Evidence.Fingerprint = 7, "late"
	cart.Notes = append(cart.Notes, event.Note{At: ago(time.Minute), Text: "Ready."})
	put(w, "shop", store.Incidents, cart.ID, cart)
	r := w.start(api.Config{})

	equal(t, "by a fingerprint that no event has", crashPods(r, "fingerprint=late"), []string{"cart-1"})
	detail := get[client.IncidentDetail](r, "incidents/cart")
	equal(t, "timeline", each(detail.Timeline, func(e client.TimelineEntry) string { return string(e.Kind) + ": " + e.Text }), []string{
		"crash: Container app of cart-1 crashed: OOMKilled, exit 137.",
		"opened: Opened as warning. cart fails.",
		"delivery: Sent the opening to chat.",
		"delivery: Did not route the opening to pager: severity warning is below critical.",
		"note: Running again.",
		"updated: Raised to critical. cart fails.",
		"note: Ready.",
	})
	equal(t, "counts", []int{detail.CrashCount, detail.OmittedCrashes, len(detail.Deliveries)}, []int{7, 6, 2})

	w.resolve(cart, 0)
	eventually(t, "the end outranks a store that is behind", func() bool {
		return get[client.IncidentDetail](r, "incidents/cart").State == event.Resolved
	})
}

func TestOpenIncidentsOutliveTheStreamAndTheIndex(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bucket, err := w.bus.Incidents(t.Context())
	check(t, err)
	old := incident("shop/old", event.OOMKilled, 30*24*time.Hour)
	data, err := json.Marshal(event.Event{ID: "long-gone", Type: event.TypeOpened, Incident: old})
	check(t, err)
	for key, value := range map[string][]byte{bus.IncidentKey(partitionOf("shop"), old.ID): data, "0.broken": []byte("{")} {
		_, err = bucket.Put(t.Context(), key, value)
		check(t, err)
	}
	r := w.start(api.Config{HistoryEvents: 2})
	equal(t, "timeline", get[client.IncidentDetail](r, "incidents/old").Timeline,
		[]client.TimelineEntry{{At: old.OpenedAt, Kind: client.TimelineOpened, Text: "Opened."}})

	done, loop := incident("shop/done", event.OOMKilled, 2*time.Hour), incident("shop/loop", event.OOMKilled, time.Hour)
	w.open(done)
	w.resolve(done, time.Hour)
	w.open(loop)
	for _, pod := range []string{"a", "b", "c"} {
		w.crash(loop, pod, 0)
	}
	eventually(t, "the last crash is read", func() bool { return get[client.List[client.Crash]](r, "crashes?pod=c").Total == 1 })
	for _, r := range []*replica{r, w.start(api.Config{HistoryEvents: 4})} {
		equal(t, "incidents", incidentIDs(r, ""), []string{"loop", "old"})
	}
	equal(t, "crashes", crashPods(r, ""), []string{"c", "b"})

	w.resolve(old, 0)
	eventually(t, "the old one ends", func() bool { return get[client.Status](r, "status").OpenIncidents == 1 })
}

func TestOpenIncidentThatAFullBucketLacksIsListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	put(w, "shop", store.Incidents, "old", incident("shop/old", event.OOMKilled, 30*24*time.Hour))
	away := w.breakableStore()
	r := w.start(api.Config{})
	equal(t, "incidents", incidentIDs(r, "state=open"), []string{"old"})

	away.failing.Store(true)
	late := w.start(api.Config{})
	equal(t, "without the store", incidentIDs(r, ""), nil)
	away.failing.Store(false)
	equal(t, "with the store back", incidentIDs(r, ""), []string{"old"})
	eventually(t, "a replica that started without the store lists it", func() bool { return len(incidentIDs(late, "")) == 1 })
}

func TestHistoryIsServedWithoutTheStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.open(incident("shop/cart", event.OOMKilled, 0))
	w.breakableStore().failing.Store(true)
	r := w.start(api.Config{})
	equal(t, "incidents", incidentIDs(r, ""), []string{"cart"})
	equal(t, "why", r.do("GET why?namespace=shop&name=cart", "").status, http.StatusServiceUnavailable)
	equal(t, "problems", get[client.Status](r, "status").Problems,
		[]client.Problem{{
			Health: client.Blind, Stage: client.Classifier, Reason: client.StoreUnavailable, Message: "The classifier's store cannot be read: connection refused.",
		}})
}

func TestMetricsHaveBoundedLabels(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart := incident("shop/cart", event.OOMKilled, time.Hour)
	w.open(cart)
	w.crash(cart, "before-the-start", time.Hour)
	r := w.start(api.Config{})
	for _, garbage := range []string{"", "{", `{"specversion":"1.0","id":"x","type":"crashfeed.incident.opened.v1","data":{}}`} {
		_, err := w.bus.JS.Publish(t.Context(), "crashfeed.events.prod.shop.opened.0", []byte(garbage))
		check(t, err)
	}
	for n := range 25 {
		w.open(incident(fmt.Sprint("own/w", n), event.Cause(fmt.Sprint("Own", n)), 0))
	}
	w.crash(cart, "live", 0)
	eventually(t, "the crash is read", func() bool { return get[client.List[client.Crash]](r, "crashes").Total == 2 })
	metrics := r.do("GET /metrics", "").body
	for _, line := range []string{
		`crashfeed_api_open_incidents{cause="OOMKilled",severity="warning"} 1`,
		`crashfeed_api_open_incidents{cause="Evicted",severity="critical"} 0`,
		`crashfeed_api_open_incidents{cause="Other",severity="warning"} 5`,
		`crashfeed_api_crashes_total{cause="OOMKilled"} 1`,
		`crashfeed_api_skipped_events_total 3`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}
