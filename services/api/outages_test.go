package api_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
)

func needing(path string, culprit *event.Incident, age time.Duration) *event.Incident {
	victim := incident(path, event.AbnormalExit, age)
	victim.Labels, victim.Pods = map[string]string{"team": victim.Namespace}, event.Pods{Failing: 2, Total: 2}
	victim.Diagnosis = &event.Diagnosis{
		Reason: event.DependencyDown, Culprit: culprit.AsCulprit(), Detail: culprit.ID + ":5432", Summary: "It cannot reach " + culprit.Path() + ".", FromLog: true,
	}
	return victim
}

// databaseOutage opens a chain whose root is found last, and one incident that has nothing to do with it.
func (w *world) databaseOutage() map[string]*event.Incident {
	db, thumbs := incident("data/db", event.OOMKilled, 5*time.Minute), incident("media/thumbs", event.AbnormalExit, 7*time.Minute)
	db.Severity, db.Labels, db.Pods = event.Critical, map[string]string{"team": "data"}, event.Pods{Failing: 1, Total: 1}
	db.Diagnosis = &event.Diagnosis{Reason: event.MemoryLimitTooLow, Culprit: db.AsCulprit(), Detail: "32Mi", Summary: "It needs more than 32Mi to start."}
	db.Evidence.Commands = []string{"kubectl -n data rollout undo deployment/db"}
	thumbs.Diagnosis = &event.Diagnosis{Reason: event.UnhandledError, Culprit: thumbs.AsCulprit(), Summary: "It panics."}
	checkout := needing("shop/checkout", db, 8*time.Minute)
	all := map[string]*event.Incident{}
	for _, i := range []*event.Incident{
		needing("shop/cart", db, 9*time.Minute), checkout, needing("billing/invoices", db, 7*time.Minute), needing("billing/ledger", checkout, 6*time.Minute), thumbs, db,
	} {
		all[i.ID] = i
		w.open(i)
	}
	return all
}

func outageMembers(r *replica, query string) []string {
	return each(pages[client.Outage](r, "outages?limit=1&"+query), func(o client.Outage) string {
		return strings.Join(each(o.Members, func(m client.OutageMember) string { return m.IncidentID }), " ")
	})
}

func TestOutagesAreListedFoundAndLinked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.source(false)
	old := incident("data/cache", event.OOMKilled, 3*time.Hour)
	w.resolve(needing("shop/search", old, 3*time.Hour-time.Minute), 2*time.Hour)
	w.resolve(old, 2*time.Hour)
	members := w.databaseOutage()
	r := w.start(api.Config{})

	const now, before = "cart checkout invoices ledger db", "cache search"
	for query, want := range map[string][]string{
		"": {now, before}, "state=open": {now}, "state=resolved": {before}, "since=1h": {now}, "until=1h": {before}, "severity=critical": {now},
		"namespace=billing": {now}, "namespace=media": nil, "reason=memorylimittoolow": {now}, "workload=shop/search": {before},
	} {
		equal(t, "outages?"+query, outageMembers(r, query), want)
	}
	found := get[client.Outage](r, "outages/ledger")
	equal(t, "id, root and next step", []string{found.ID, found.Root.String(), found.Commands[0]}, []string{"cart", "Deployment data/db", members["db"].Evidence.Commands[0]})
	equal(t, "why", found.Why, "Deployment data/db has no ready pod. It needs more than 32Mi to start.")
	equal(t, "a member", found.Members[3], client.OutageMember{
		IncidentID: "ledger", Cluster: "prod", Namespace: "billing", Workload: deployment("ledger"), State: event.Open,
		Cause: event.AbnormalExit, Reason: event.DependencyDown, Via: "checkout",
	})
	equal(t, "an incident that stands alone", r.do("GET outages/thumbs", "").status, http.StatusNotFound)
	equal(t, "the link", get[client.IncidentDetail](r, "incidents/db").Outage, &client.OutageLink{ID: "cart", Root: found.Root, Title: found.Title})
	for query, want := range map[string]string{
		"outage=none": "thumbs", "outage=search": "search cache", "outage=db&namespace=shop": "checkout cart", "outage=thumbs": "", "reason=UnhandledError": "thumbs",
	} {
		equal(t, "incidents?"+query, incidentIDs(r, query), strings.Fields(want))
	}

	check(t, w.ledger.NoteDelivery(client.Delivery{At: ago(0), Sink: "pager", IncidentID: "ledger", EventType: event.TypeOpened, Outcome: client.Folded, FoldedInto: "cart"}))
	eventually(t, "the delivery is stored", func() bool { return len(get[client.IncidentDetail](r, "incidents/ledger").Deliveries) > 0 })
	equal(t, "why", get[client.Why](r, "why?name=billing/ledger").Workloads[0].Answer, "An incident is open for DependencyDown of Deployment shop/checkout (AbnormalExit). "+
		"No page or message of its own at pager, because it is part of the outage of Deployment data/db. It was folded into the one for incident cart.")

	// A new diagnosis takes checkout out of the outage, and ledger with it.
	members["checkout"].Version, members["checkout"].Diagnosis = 2, nil
	w.publish(event.Event{Type: event.TypeUpdated, Time: ago(0), Incident: members["checkout"]})
	eventually(t, "it is regrouped", func() bool { return get[client.Outage](r, "outages/ledger").ID == "checkout" })
	equal(t, "after that", outageMembers(r, "state=open"), []string{"checkout ledger", "cart invoices db"})
}

func TestALabelFilterHidesTheOtherMembersAndTheirDiagnoses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.databaseOutage()
	// It shares a root with the incident of two tenants, but only through the other tenant's pods.
	shared := w.shareIncident()
	twin := incident("saas/twin", event.ConfigInvalid, time.Minute)
	twin.Labels, twin.Diagnosis = map[string]string{"tenant": "acme"}, shared.Diagnosis
	w.open(twin)
	r := w.start(api.Config{})
	equal(t, "with no filter", outageMembers(r, "namespace=saas"), []string{"worker twin"})
	equal(t, "acme's", outageMembers(r, "labelSelector=tenant%3Dacme"), nil)
	equal(t, "the shop's", outageMembers(r, "labelSelector=team%3Dshop"), []string{"cart checkout"})
	for _, route := range []string{"outages", "outages/cart", "incidents", "incidents/cart"} {
		body := r.do("GET "+route+"?labelSelector=team%3Dshop", "").body
		for _, hidden := range []string{"32Mi", "MemoryLimit", "undo", "billing", "3 more"} {
			if strings.Contains(body, hidden) || !strings.Contains(body, "because of Deployment data/db") {
				t.Errorf("%s shows %q, or lacks the root: %s", route, hidden, body)
			}
		}
	}
	equal(t, "by the id of a hidden member", r.do("GET outages/db?labelSelector=team%3Dshop", "").status, http.StatusNotFound)
}

func TestAReasonSelectsEventsAndAnUnknownOneIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	members := w.databaseOutage()
	w.crash(members["db"], "db-0", 0)
	w.crash(members["cart"], "cart-0", 0)
	w.resolve(members["db"], 0)
	r := w.start(api.Config{})
	equal(t, "crashes", crashPods(r, "reason=MemoryLimitTooLow"), []string{"db-0"})
	stream := r.listen("reason=MemoryLimitTooLow&since=1h")
	for _, want := range []event.Type{event.TypeOpened, event.TypeResolved} {
		e, _ := stream.event()
		equal(t, "event", []string{string(e.Type), e.IncidentID()}, []string{string(want), "db"})
	}
	refusal := decode[client.Error](t, r.do("GET incidents?reason=DependencyDwn", ""), http.StatusBadRequest)
	if refusal.Parameter != "reason" || !strings.Contains(refusal.Message, `did you mean "DependencyDown"`) || !strings.Contains(refusal.Message, "DiskFull") {
		t.Errorf("%+v", refusal)
	}
}
