package api_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// expire leaves events only in the bucket of open incidents, as retention does.
func (w *world) expire(events ...event.Event) {
	bucket, err := w.bus.Incidents(w.t.Context())
	check(w.t, err)
	for _, e := range events {
		data, err := e.MarshalJSON()
		check(w.t, err)
		_, err = bucket.Put(w.t.Context(), bus.IncidentKey(partitionOf(e.Incident.Namespace), e.Incident.ID), data)
		check(w.t, err)
	}
	stream, err := w.bus.JS.Stream(w.t.Context(), bus.EventsStream)
	check(w.t, err)
	check(w.t, stream.Purge(w.t.Context()))
}

func (w *world) update(i *event.Incident) event.Event {
	i.Version++
	return w.publish(event.Event{Type: event.TypeUpdated, Time: ago(0), Incident: i})
}

func TestStreamStartsWithWhatIsOpenAndResumesWithinThat(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	of := func(path string) *event.Incident { return incident(path, event.OOMKilled, time.Hour) }
	a, b, c, over := of("shop/a"), of("shop/b"), of("shop/c"), of("shop/over")
	oldA := w.open(a)
	w.expire(oldA, w.open(over), w.open(of("other/z")))
	w.resolve(over, 0)
	w.open(b)
	w.crash(b, "b-0", 0)
	latestB, latestC := w.update(b), w.open(c)

	const query = "start=open&namespace=shop"
	first := w.start(api.Config{}).listen(query)
	first.expect(oldA)
	cutAt := first.lastID
	meanwhile := []event.Event{w.update(c), w.resolve(b, 0), w.open(of("shop/d"))}
	first.expect(latestB, latestC)
	first.expect(meanwhile...)

	r := w.start(api.Config{})
	second := r.listen(query, "Last-Event-ID: "+cutAt)
	second.expect(latestB, latestC)
	second.expect(meanwhile...)
	r.listen(query, "Last-Event-ID: "+second.lastID).expect(w.resolve(a, 0))

	for bad, parameter := range map[string]string{"start=open&since=1h": "start", "start=open&kind=opened": "kind", "start=now": "start"} {
		equal(t, bad, decode[client.Error](t, r.do("GET stream?"+bad, ""), http.StatusBadRequest).Parameter, parameter)
	}
}

func TestStreamStartsWithWhatAFullBucketCouldNotTake(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	of := func(path string) *event.Incident { return incident(path, event.OOMKilled, time.Hour) }
	absent, outdated, listed := of("shop/a"), of("shop/b"), of("shop/c")
	listedEvent := w.open(listed)
	w.expire(w.open(outdated), listedEvent)
	outdated.Version = 3
	for _, i := range []*event.Incident{absent, outdated, listed} {
		put(w, "shop", store.Incidents, i.ID, i)
	}
	bucket, err := w.bus.JS.Stream(t.Context(), "KV_"+bus.IncidentsBucket)
	check(t, err)
	full := bucket.CachedInfo().Config
	full.MaxBytes = int64(bucket.CachedInfo().State.Bytes) + 1
	_, err = w.bus.JS.UpdateStream(t.Context(), full)
	check(t, err)

	live := w.start(api.Config{}).listen("start=open")
	for _, want := range []event.Event{{Type: event.TypeOpened, Incident: absent}, {Type: event.TypeUpdated, Incident: outdated}} {
		got, _ := live.event()
		equal(t, "type", got.Type, want.Type)
		equal(t, "incident", got.Incident, want.Incident)
	}
	live.expect(listedEvent, w.update(absent))
}

func TestLateStartersMissAndRepeatNothingWhileEventsArrive(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const incidents, rounds = 10, 8
	var all []*event.Incident
	var opened []event.Event
	for n := range incidents {
		all = append(all, incident(fmt.Sprint("shop/w", n), event.OOMKilled, time.Hour))
		opened = append(opened, w.open(all[n]))
	}
	w.expire(opened...)
	caller, err := client.New(w.start(api.Config{}).url, client.Options{})
	check(t, err)

	followed := make(chan error)
	follow := func(start func(context.Context, client.Handler) error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		versions, done := map[string]int{}, 0
		var fault error
		err := start(ctx, func(_ context.Context, e event.Event) error {
			if last := versions[e.Incident.ID]; last != 0 && e.Incident.Version != last+1 {
				fault = fmt.Errorf("%s went from version %d to %d", e.Incident.ID, last, e.Incident.Version)
			}
			if versions[e.Incident.ID] = e.Incident.Version; e.Incident.Version == rounds+1 {
				if done++; done == incidents {
					cancel()
				}
			}
			return nil
		})
		if err != nil || done != incidents {
			fault = fmt.Errorf("it reached the last version of %d incidents: %w", done, err)
		}
		followed <- fault
	}
	for round := range rounds {
		go follow(func(ctx context.Context, handle client.Handler) error {
			return caller.Stream(ctx, client.StreamQuery{OpenFirst: true}, handle)
		})
		go follow(func(ctx context.Context, handle client.Handler) error {
			return client.Subscribe(ctx, w.bus.Conn, client.Subscription{Name: fmt.Sprint("late", round), OpenFirst: true}, handle)
		})
		for _, i := range all {
			w.update(i)
		}
	}
	for range 2 * rounds {
		if err := <-followed; err != nil {
			t.Error(err)
		}
	}
}

func TestListsAndTheStreamTakeSeveralNamespaces(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start(api.Config{})
	live := r.listen("namespace=shop,data")
	cart := w.open(incident("shop/cart", event.OOMKilled, time.Minute))
	w.open(incident("other/web", event.OOMKilled, time.Minute))
	live.expect(cart, w.open(incident("data/db", event.OOMKilled, time.Hour)))
	for _, query := range []string{"namespace=shop,data", "namespace=shop&namespace=Data,shop"} {
		equal(t, query, incidentIDs(r, query), []string{"cart", "db"})
	}
	for _, route := range []string{"incidents", "pods", "claims", "stream"} {
		equal(t, route, decode[client.Error](t, r.do("GET "+route+"?namespace=shop,", ""), http.StatusBadRequest).Parameter, "namespace")
	}
}

func TestStatusAndMetricsShowEachDurableSubscribersBacklog(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	consumer := func(name, kind string) jetstream.Consumer {
		c, err := w.bus.JS.CreateConsumer(t.Context(), bus.EventsStream, jetstream.ConsumerConfig{
			Durable: name, FilterSubject: "crashfeed.events.*.*." + kind + ".*", AckWait: time.Hour,
		})
		check(t, err)
		return c
	}
	stuck := consumer("stuck", "crash")
	consumer("idle", "resolved")
	cart := incident("shop/cart", event.OOMKilled, time.Hour)
	w.open(cart)
	w.crash(cart, "a", 0)
	w.crash(cart, "b", 0)
	_, err := stuck.Next()
	check(t, err)

	r := w.start(api.Config{})
	eventually(t, "the oldest event has an age", func() bool {
		subscribers := get[client.Status](r, "status").Subscribers
		return len(subscribers) > 0 && subscribers[0].LagSeconds > 0
	})
	got := get[client.Status](r, "status").Subscribers
	got[0].LagSeconds = 0
	equal(t, "subscribers", got, []client.SubscriberStatus{{Name: "stuck", Pending: 2}, {Name: "idle"}})
	if want := `crashfeed_api_subscriber_lag_events{subscriber="stuck"} 2`; !strings.Contains(r.do("GET /metrics", "").body, want) {
		t.Errorf("the metrics lack %s", want)
	}
}
