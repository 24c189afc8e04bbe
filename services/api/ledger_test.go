package api_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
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

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	opened := w.open(incident("shop/cart", event.OOMKilled, 0))
	for i, sink := range []string{"pager", "chat", "mail"} {
		check(t, w.ledger.AddDeadLetter(t.Context(), client.DeadLetter{At: ago(time.Duration(i) * time.Hour), Sink: sink, Reason: "410", Event: opened}))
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
}
