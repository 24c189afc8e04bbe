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

func (w *world) raise(i *event.Incident) {
	i.Version, i.Severity = i.Version+1, event.Critical
	w.publish(event.Event{Type: event.TypeUpdated, Time: time.Now(), Incident: i})
}

func ackTexts(r *replica, id string) (texts []string) {
	for _, entry := range get[client.IncidentDetail](r, "incidents/"+id).Timeline {
		if entry.Kind == client.TimelineAck || entry.Kind == client.TimelineUnack {
			texts = append(texts, entry.Text)
		}
	}
	return texts
}

// acknowledged names the incidents that have an ack, newest first.
func acknowledged(r *replica) (ids string) {
	for _, i := range get[client.List[client.Incident]](r, "incidents").Items {
		if i.Ack != nil {
			ids += i.ID + " "
		}
	}
	return strings.TrimSpace(ids)
}

// storedAck is what an emitter that sees only this incident goes by.
func (w *world) storedAck(i *event.Incident) bool {
	acks, err := w.ledger.Acks(w.t.Context())
	check(w.t, err)
	return acks.Of(i, time.Now()) != nil
}

func TestAnAckShowsOnEveryReplicaAndEndsWithARiseOrItsIncident(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.source(false)
	cart := incident("shop/cart", event.OOMKilled, time.Hour)
	opened := w.open(cart)
	one, other := w.start(api.Config{}), w.start(api.Config{})

	bare := decode[client.Ack](t, one.do("POST incidents/cart/ack", ""), http.StatusOK)
	if bare.As == "" || bare.By != bare.As || !bare.Until.IsZero() {
		t.Errorf("with no body, the ack is %+v", bare)
	}
	equal(t, "the same ack again", decode[client.Ack](t, other.do("POST incidents/cart/ack", "{}"), http.StatusOK), bare)
	equal(t, "removing it", other.do("DELETE incidents/cart/ack", "").status, http.StatusNoContent)
	equal(t, "removing it again", one.do("DELETE incidents/cart/ack", "").status, http.StatusNoContent)
	equal(t, "acknowledged", acknowledged(one), "")

	given := decode[client.Ack](t, one.do("POST incidents/cart/ack", `{"by": "ops", "comment": "rolling back"}`), http.StatusOK)
	equal(t, "at another replica", get[client.IncidentDetail](other, "incidents/cart").Ack, &given)
	w.deliver(opened, "pager", client.Delivered, "")
	w.deliver(opened, "pager", client.Acknowledged, given.String())
	equal(t, "why", get[client.Why](other, "why?name=shop/cart").Answer, "An incident is open for OOMKilled. Told: pager. "+
		"It is acknowledged by ops (as "+bare.As+"): rolling back. That has held back updates or reminders at pager.")

	w.raise(cart)
	eventually(t, "the ack is void", func() bool { return acknowledged(other) == "" })
	brief := decode[client.Ack](t, other.do("POST incidents/cart/ack", `{"duration": "50ms"}`), http.StatusOK)
	eventually(t, "the snooze ends", func() bool { return acknowledged(other) == "" })
	equal(t, "the timeline", ackTexts(other, "cart"), []string{
		"Acknowledged by " + bare.As + ".", "The ack was removed by " + bare.As + ".",
		"Acknowledged by ops (as " + bare.As + "): rolling back.", "The ack is void, because the severity has risen.",
		"Snoozed by " + bare.As + " until " + brief.Until.Format(time.RFC3339) + ".", "The snooze has ended.",
	})

	decode[client.Ack](t, other.do("POST incidents/cart/ack", ""), http.StatusOK)
	w.resolve(cart, 0)
	next := incident("shop/cart", event.OOMKilled, 0)
	next.ID = "next"
	w.open(next)
	eventually(t, "the next incident", func() bool { return other.do("GET incidents/next", "").status == http.StatusOK })
	equal(t, "acknowledged after the end", acknowledged(other), "")
	equal(t, "acknowledging what has ended", other.do("POST incidents/cart/ack", "").status, http.StatusConflict)
	stream, err := w.bus.JS.Stream(t.Context(), "EVENTS")
	check(t, err)
	equal(t, "events", int(stream.CachedInfo().State.Msgs), w.events)
}

func TestABadAckIsRefusedByName(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.open(incident("shop/cart", event.OOMKilled, time.Hour))
	r := w.start(api.Config{})
	for body, parameter := range map[string]string{
		`{"as": "root"}`: "as", `{"duration": "soon"}`: "duration", `{"duration": "0s"}`: "duration", `{"duration": "-1h"}`: "duration",
		`{"duration": "366d"}`: "duration", `{"by": "` + strings.Repeat("x", 201) + `"}`: "by", `{"comment": "` + strings.Repeat("x", 2001) + `"}`: "comment",
	} {
		equal(t, body[:12], decode[client.Error](t, r.do("POST incidents/cart/ack", body), http.StatusBadRequest).Parameter, parameter)
	}
	for _, line := range []string{"POST incidents/none/ack", "DELETE incidents/none/ack", "POST outages/cart/ack", "DELETE outages/cart/ack"} {
		equal(t, line, r.do(line, "").status, http.StatusNotFound)
	}
	equal(t, "acknowledged", acknowledged(r), "")
}

func TestAnOutagesAckCoversLaterMembersUntilOneIsWorse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	db := incident("data/db", event.OOMKilled, time.Hour)
	cart := needing("shop/cart", db, 50*time.Minute)
	w.open(db)
	w.open(cart)
	w.open(incident("media/thumbs", event.OOMKilled, time.Minute))
	r := w.start(api.Config{})
	join := func(i *event.Incident) *event.Incident {
		w.open(i)
		eventually(t, i.ID+" joins", func() bool { return r.do("GET outages/"+i.ID, "").status == http.StatusOK })
		return i
	}

	given := decode[client.Ack](t, r.do("POST outages/cart/ack", `{"by": "ops"}`), http.StatusOK)
	later := join(needing("shop/later", db, 40*time.Minute))
	equal(t, "acknowledged", acknowledged(r), "later cart db")
	equal(t, "the outage's ack", get[client.List[client.Outage]](r, "outages").Items[0].Ack, &given)
	eventually(t, "the later member's ack is stored", func() bool { return w.storedAck(later) })

	join(needing("shop/own", db, 30*time.Minute))
	equal(t, "letting go of one member", r.do("DELETE incidents/own/ack", "").status, http.StatusNoContent)
	equal(t, "acknowledged", acknowledged(r), "later cart db")
	equal(t, "the outage's ack", get[client.Outage](r, "outages/db").Ack, nil)

	w.resolve(cart, 0)
	equal(t, "letting go of the outage", r.do("DELETE outages/own/ack", "").status, http.StatusNoContent)
	join(needing("shop/last", db, 20*time.Minute))
	equal(t, "acknowledged", acknowledged(r), "")

	decode[client.Ack](t, r.do("POST outages/db/ack", `{"by": "ops"}`), http.StatusOK)
	worse := needing("shop/worse", db, 10*time.Minute)
	worse.Severity = event.Critical
	join(worse)
	equal(t, "acknowledged after a rise", acknowledged(r), "")
	eventually(t, "that is stored", func() bool { return !w.storedAck(db) && !w.storedAck(later) })
	texts := ackTexts(r, "db")
	equal(t, "the timeline's end", texts[len(texts)-2:], []string{
		"With its outage, acknowledged by ops (as " + given.As + ").", "The ack is void, because the outage's severity has risen.",
	})
}

func TestAnEmptyBodyAcknowledgesAlsoInChunks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.open(incident("shop/cart", event.OOMKilled, 0))
	r := w.start(api.Config{})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+"/api/v1/incidents/cart/ack", struct{ *strings.Reader }{strings.NewReader("")})
	check(t, err)
	request.TransferEncoding = []string{"chunked"}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	equal(t, "status", response.StatusCode, http.StatusOK)
	equal(t, "acknowledged", acknowledged(r), "cart")
}
