package api_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/embedded"
)

type eventSource struct {
	t      *testing.T
	lines  *bufio.Scanner
	lastID string
}

// listen returns once the stream has said where it starts.
func (r *replica) listen(query string, headers ...string) *eventSource {
	r.t.Helper()
	response := r.send("GET stream?"+query, "", headers...)
	equal(r.t, "type", response.Header.Get("Content-Type"), "text/event-stream")
	s := &eventSource{t: r.t, lines: bufio.NewScanner(response.Body)}
	equal(r.t, "data of the first message", s.message(), "")
	return s
}

func (s *eventSource) message() (data string) {
	s.t.Helper()
	for s.lines.Scan() {
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); {
		case s.lines.Text() == "":
			return data
		case field == "id":
			s.lastID = value
		case field == "data":
			data = value
		}
	}
	s.t.Fatalf("the stream ended: %v", s.lines.Err())
	return ""
}

// event returns the next event, and its text.
func (s *eventSource) event() (e event.Event, data string) {
	s.t.Helper()
	for data == "" {
		data = s.message()
	}
	check(s.t, json.Unmarshal([]byte(data), &e))
	return e, data
}

func (s *eventSource) expect(want ...event.Event) {
	s.t.Helper()
	for _, e := range want {
		got, _ := s.event()
		equal(s.t, "next event", got.ID, e.ID)
	}
}

func TestStreamResumesOnAnotherReplica(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart, db := incident("shop/cart", event.OOMKilled, time.Hour), incident("data/db", event.OOMKilled, time.Hour)
	first := w.open(cart)
	r := w.start(api.Config{})
	live, quiet := r.listen("namespace=shop"), r.listen("kind=resolved")
	w.open(db)
	recent := w.crash(cart, "a", time.Minute)
	live.expect(recent)
	r.stop()

	_, err := w.bus.JS.Publish(t.Context(), "crashfeed.events.prod.shop.crash.0", []byte("garbage\n\ndata: x"))
	check(t, err)
	missed, resolved := w.crash(cart, "b", 0), w.resolve(cart, 0)
	r = w.start(api.Config{})
	r.listen("namespace=shop", "Last-Event-ID: "+live.lastID).expect(missed, resolved)
	r.listen("kind=resolved", "Last-Event-ID: "+quiet.lastID).expect(resolved)
	r.listen("since=10m").expect(recent, missed, resolved)
	// The stream reaches back further than this replica's index.
	w.start(api.Config{HistoryEvents: 1}).listen("since=2h&workload=cart").expect(first, recent)

	equal(t, "a bad id", decode[client.Error](t, r.do("GET stream", "", "Last-Event-ID: 7"), http.StatusBadRequest).Parameter, "Last-Event-ID")
}

func TestRecreatedStreamIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start(api.Config{})
	live := r.listen("")
	before := incident("shop/before", event.OOMKilled, time.Hour)
	live.expect(w.open(before), w.resolve(before, 0))
	oldID := live.lastID

	check(t, w.bus.JS.DeleteStream(t.Context(), bus.EventsStream))
	check(t, w.bus.Ensure(t.Context()))
	after := incident("shop/after", event.OOMKilled, 0)
	events := []event.Event{w.open(after), w.crash(after, "a", 0), w.crash(after, "b", 0), w.crash(after, "c", 0)}
	live.expect(events...)
	r.listen("", "Last-Event-ID: "+oldID).expect(events...)
	equal(t, "incidents", incidentIDs(r, ""), []string{"after"})
	equal(t, "crashes", crashPods(r, ""), []string{"c", "b", "a"})
}

func TestExpiredEventsLeaveTheLists(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart := incident("shop/cart", event.OOMKilled, time.Hour)
	w.open(cart)
	w.crash(cart, "a", time.Hour)
	w.resolve(cart, 0)
	r := w.start(api.Config{})
	stream, err := w.bus.JS.Stream(t.Context(), bus.EventsStream)
	check(t, err)
	check(t, stream.Purge(t.Context()))
	equal(t, "incidents", incidentIDs(r, ""), nil)
	equal(t, "crashes", crashPods(r, ""), nil)
	eventually(t, "the index lets go", func() bool { return get[client.Stats](r, "stats").Total == 0 })
	equal(t, "after a restart", incidentIDs(w.start(api.Config{}), ""), nil)
}

func TestFollowsOnAfterNATSRestarts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.source(false)
	cart := incident("shop/cart", event.OOMKilled, time.Hour)
	w.open(cart)
	r := w.start(api.Config{})
	live := r.listen("")

	w.nats.Stop()
	eventually(t, "the loss is noticed", func() bool { return w.bus.Connected() != nil })
	equal(t, "health", get[client.Status](r, "status").Health, client.Blind)
	equal(t, "a list", r.do("GET incidents", "").status, http.StatusServiceUnavailable)
	resumed, fresh, since := r.listen("", "Last-Event-ID: "+live.lastID), r.listen(""), r.listen("since=10m")
	w.nats.Restart()
	eventually(t, "JetStream is back", func() bool { return r.do("GET incidents", "").status == http.StatusOK })

	resolved := w.resolve(cart, 0)
	r.listen("", "Last-Event-ID: "+live.lastID).expect(resolved)
	for _, source := range []*eventSource{live, resumed, fresh, since} {
		source.expect(resolved)
	}
	equal(t, "resolved", incidentIDs(r, "state=resolved"), []string{"cart"})
}

func TestStreamBegunWhileTheAPIStartsMissesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart := incident("shop/cart", event.OOMKilled, time.Hour)
	w.open(cart)
	server := httptest.NewServer(api.Starting())
	defer server.Close()
	starting := &replica{t: t, url: server.URL}
	early := starting.listen("")
	early.expectEnd()
	equal(t, "a list", starting.do("GET incidents", "").status, http.StatusServiceUnavailable)
	crash := w.crash(cart, "a", 0)
	w.start(api.Config{}).listen("", "Last-Event-ID: "+early.lastID).expect(crash)
}

func TestStreamPastTheLimitIsToldToRetry(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start(api.Config{})
	for range 500 {
		r.listen("")
	}
	eventually(t, "all are counted", func() bool {
		return strings.Contains(r.do("GET /metrics", "").body, "crashfeed_api_stream_clients 500\n")
	})
	extra := r.listen("")
	extra.expectEnd()
	opened := w.open(incident("shop/cart", event.OOMKilled, 0))
	w.start(api.Config{}).listen("", "Last-Event-ID: "+extra.lastID).expect(opened)
}

// The power cut is a NATS that comes back with the files that it had some events ago.
func TestReadersGoOnAfterTheStreamLosesItsTail(t *testing.T) {
	t.Parallel()
	for name, newEvents := range map[string]int{"their place is past the end": 1, "their place is used again": 4} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			dir, synced := t.TempDir(), t.TempDir()
			server, err := embedded.Start(embedded.Options{Dir: dir, Listen: "127.0.0.1:0"})
			check(t, err)
			t.Cleanup(func() { server.Close() })
			url := server.URL()
			connect := func() *bus.Bus {
				b, err := bus.Connect(t.Context(), bus.Config{URL: url, Partitions: partitions}, bus.Options{})
				check(t, err)
				t.Cleanup(b.Close)
				check(t, b.Ensure(t.Context()))
				return b
			}
			restart := func(dir string) {
				server, err = embedded.Start(embedded.Options{Dir: dir, Listen: strings.TrimPrefix(url, "nats://")})
				check(t, err)
				w.bus = connect()
			}
			w.bus = connect()
			cart := incident("shop/cart", event.OOMKilled, time.Hour)
			w.open(cart)
			w.crash(cart, "kept", 0)
			server.Close()
			check(t, os.CopyFS(synced, os.DirFS(dir)))
			restart(dir)
			r := w.start(api.Config{})
			live := r.listen("")
			live.expect(w.crash(cart, "lost-1", 0), w.crash(cart, "lost-2", 0))
			lostID := live.lastID

			server.Close()
			restart(synced)
			var events []event.Event
			pods := []string{"kept"}
			for n := range newEvents {
				events, pods = append(events, w.crash(cart, fmt.Sprint("new-", n), 0)), slices.Insert(pods, 0, fmt.Sprint("new-", n))
			}
			live.expect(events...)
			r.listen("", "Last-Event-ID: "+lostID).expect(events...)
			w.start(api.Config{}).listen("", "Last-Event-ID: "+lostID).expect(events...)
			equal(t, "crashes", crashPods(r, ""), pods)
		})
	}
}

func TestStreamResumesFromAnIDWithoutATime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart := incident("shop/cart", event.OOMKilled, time.Hour)
	w.open(cart)
	r := w.start(api.Config{})
	id := r.listen("").lastID
	crash := w.crash(cart, "a", 0)
	r.listen("", "Last-Event-ID: "+id[:strings.LastIndex(id, "-")]).expect(crash)
}

// expectEnd reads to the end of a stream that must carry no more events.
func (s *eventSource) expectEnd() {
	s.t.Helper()
	for s.lines.Scan() {
		if strings.HasPrefix(s.lines.Text(), "data:") {
			s.t.Errorf("got %s", s.lines.Text())
		}
	}
	check(s.t, s.lines.Err())
}
