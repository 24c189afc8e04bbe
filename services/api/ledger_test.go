package api_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

func TestSilences(t *testing.T) {
	t.Parallel()
	r := newWorld(t).start(api.Config{})
	ids := func(state string) []string {
		return each(pages[client.Silence](r, "silences?limit=1&state="+state), func(s client.Silence) string { return s.ID })
	}
	first := decode[client.Silence](t, r.do("POST silences", silenceBody), http.StatusCreated)
	second := decode[client.Silence](t, r.do("POST silences", `{"match": {"causes": ["OOMKilled"]}, "author": "ops", "duration": "7d"}`), http.StatusCreated)
	equal(t, "span", second.ExpiresAt.Sub(second.StartsAt).Round(time.Hour), 7*24*time.Hour)
	equal(t, "expire", r.do("DELETE silences/"+first.ID, "").status, http.StatusNoContent)
	equal(t, "active, expired and all", [][]string{ids(""), ids("expired"), ids("all")}, [][]string{{second.ID}, {first.ID}, {second.ID, first.ID}})
	for _, id := range []string{"none", "*", "%3E", "a%20b"} {
		equal(t, "expire "+id, r.do("DELETE silences/"+id, "").status, http.StatusNotFound)
	}

	const match = `{"match": {"clusters": ["*"]}, `
	for body, field := range map[string]string{
		`{"author": "ops", "duration": "1h"}`:                              "match",
		`{"match": {"labels": "a in"}, "author": "ops", "duration": "1h"}`: "match.labels",
		`{"match": {"namespaces": "shop"}}`:                                "match.namespaces",
		`{"match": {"namespace": ["shop"]}}`:                               "namespace",
		match + `"duration": "1h"}`:                                        "author",
		match + `"author": "ops"}`:                                         "duration",
		match + `"author": "ops", "duration": "soon"}`:                     "duration",
		match + `"author": "ops", "expiresAt": "2001-01-01T00:00:00Z"}`:    "expiresAt",
		silenceBody + "{}":                                                 "body",
		"{":                                                                "body",
	} {
		equal(t, body, decode[client.Error](t, r.do("POST silences", body), http.StatusBadRequest).Parameter, field)
	}
}

func TestIncidentsSayWhetherTheyAreSilenced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for id, change := range map[string]func(*event.Incident){
		"deployment":      func(*event.Incident) {},
		"statefulset":     func(i *event.Incident) { i.Workload.Kind = "StatefulSet" },
		"other-cluster":   func(i *event.Incident) { i.Cluster = "edge" },
		"other-namespace": func(i *event.Incident) { i.Namespace = "data" },
		"starred":         func(i *event.Incident) { i.Workload.Name = "s* a,b" },
		"like-starred":    func(i *event.Incident) { i.Workload.Name = "sx a,b" },
		"node":            func(i *event.Incident) { i.Namespace, i.Workload.Kind = "", "Node" },
		"namespaced-node": func(i *event.Incident) { i.Workload.Kind = "Node" },
		"two-causes": func(i *event.Incident) {
			i.Workload.Name, i.Causes = "cart", append(i.Causes, event.ReadinessProbeFailed)
		},
	} {
		i := incident("shop/search", event.OOMKilled, 0)
		i.ID = id
		change(i)
		w.open(i)
	}
	r := w.start(api.Config{})
	for _, match := range []string{
		`"exact": true, "clusters": ["prod"], "namespaces": ["shop"], "workloads": ["Deployment/search"]`,
		`"exact": true, "clusters": ["prod"], "namespaces": ["shop"], "workloads": ["Deployment/s* a,b"]`,
		`"exact": true, "clusters": ["prod"], "workloads": ["Node/search"]`,
		`"causes": ["ReadinessProbeFailed"]`,
	} {
		decode[client.Silence](t, r.do("POST silences", `{"match": {`+match+`}, "author": "ops", "duration": "1h"}`), http.StatusCreated)
	}
	var silenced []string
	for _, i := range pages[client.Incident](r, "incidents?limit=4") {
		detail := get[client.IncidentDetail](r, "incidents/"+i.ID)
		equal(t, "detail of "+i.ID, []bool{detail.Silenced, len(detail.Silences) == 1}, []bool{i.Silenced, i.Silenced})
		if i.Silenced {
			silenced = append(silenced, i.ID)
		}
	}
	equal(t, "silenced", slices.Sorted(slices.Values(silenced)), []string{"deployment", "node", "starred"})
	if why := get[client.Why](r, "why?namespace=shop&name=cart"); !strings.Contains(why.Answer, "so it is not silenced") {
		t.Errorf("of one that a silence covers in part: %s", why.Answer)
	}
}

func TestResendAndDropSayWhatHappened(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	check(t, w.ledger.Cursors.Put(t.Context(), ledger.SinkLists+".prod", &ledger.Cursor{Home: "prod", Sinks: []string{"chat"}, At: ago(0)}))
	cart := incident("shop/cart", event.OOMKilled, 0)
	letter := func(sink string) string {
		e := w.crash(cart, "a", 0)
		check(t, w.ledger.AddDeadLetter(t.Context(), ledger.Letter{At: ago(0), Sink: sink, Reason: "410", Event: e}))
		return ledger.DeadLetterID(sink, e.ID)
	}
	c, err := client.New(w.start(api.Config{}).url, client.Options{})
	check(t, err)
	conflict := func(what string, err error) {
		t.Helper()
		if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Status != http.StatusConflict || !strings.Contains(refusal.Message, what) {
			t.Errorf("got %v, want a conflict that says %q", err, what)
		}
	}
	_, err = c.Resend(t.Context(), letter("renamed"))
	conflict(`"renamed"`, err)

	for _, want := range []client.ResendResult{{Outcome: client.Delivered}, {Outcome: client.Dead, Reason: "HTTP 400"}, {Outcome: client.Skipped, Reason: "overtaken"}} {
		id, results := letter("chat"), make(chan client.ResendResult)
		go func() {
			result, _ := c.Resend(t.Context(), id) // A failure leaves the wrong result.
			results <- result
		}()
		eventually(t, "it is queued", func() bool {
			all, err := w.ledger.DeadLetters(t.Context())
			return err == nil && slices.ContainsFunc(all, func(d client.DeadLetter) bool { return d.ID == id && d.Resending })
		})
		check(t, w.ledger.ClaimDeadLetter(t.Context(), id))
		conflict("being sent", c.DropDeadLetter(t.Context(), id))
		check(t, w.ledger.FinishResend(t.Context(), id, want))
		equal(t, "result", <-results, want)
	}
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	opened := w.open(incident("shop/cart", event.OOMKilled, 0))
	for i, sink := range []string{"pager", "chat", "mail"} {
		check(t, w.ledger.AddDeadLetter(t.Context(), ledger.Letter{At: ago(time.Duration(i) * time.Hour), Sink: sink, Reason: "410", Event: opened}))
	}
	r := w.start(api.Config{})
	of := func(sink string) string {
		return get[client.List[client.DeadLetter]](r, "dead-letters?sink="+sink).Items[0].ID
	}
	chat := of("chat")
	equal(t, "statuses", []int{
		r.do("POST dead-letters/"+of("pager")+"/resend", "").status, r.do("DELETE dead-letters/"+chat, "").status,
		r.do("DELETE dead-letters/"+chat, "").status, r.do("DELETE dead-letters/%3E", "").status,
	}, []int{http.StatusAccepted, http.StatusNoContent, http.StatusNotFound, http.StatusNotFound})
	equal(t, "left", each(pages[client.DeadLetter](r, "dead-letters?limit=1"), func(d client.DeadLetter) string { return fmt.Sprint(d.Sink, " ", d.Resending) }),
		[]string{"pager true", "mail false"})
	equal(t, "counted", get[client.Status](r, "status").DeadLetters, 2)
	eventually(t, "the timeline says who dropped it", func() bool {
		timeline := get[client.IncidentDetail](r, "incidents/cart").Timeline
		return timeline[len(timeline)-1].Text == "A dead letter for chat was dropped by anonymous."
	})
}
