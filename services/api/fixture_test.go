package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store"
	"github.com/crashfeed/crashfeed/services/internal/store/storetest"
)

const partitions = 2

// world stands in for the other stages: it writes what they would to a real NATS and a real store.
type world struct {
	t      *testing.T
	nats   *bustest.Server
	bus    *bus.Bus
	store  store.Store
	ledger *ledger.Ledger
	events int
	// policy, if set, is that of the replicas that start afterwards.
	policy *policy.Live
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{t: t, nats: bustest.Start(t), store: storetest.New(t)}
	w.bus = w.nats.Connect(partitions)
	var err error
	w.ledger, err = ledger.Open(t.Context(), w.bus)
	check(t, err)
	return w
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func each[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d).UTC().Truncate(time.Second) }

func partitionOf(namespace string) int { return snapshot.PartitionOf("prod", namespace, partitions) }

func deployment(name string) event.Ref {
	return event.Ref{APIVersion: "apps/v1", Kind: "Deployment", Name: name, UID: "uid-" + name}
}

// incident returns the first version of one whose id is the workload's name.
func incident(path string, cause event.Cause, age time.Duration) *event.Incident {
	namespace, name, _ := strings.Cut(path, "/")
	return &event.Incident{
		About: event.About{Cluster: "prod", Namespace: namespace, Workload: deployment(name), Cause: cause, Summary: name + " fails."},
		ID:    name, Version: 1, State: event.Open, Severity: event.Warning, Causes: []event.Cause{cause}, OpenedAt: ago(age),
	}
}

func (w *world) publish(e event.Event) event.Event {
	w.t.Helper()
	w.events++
	e.ID = fmt.Sprint("e", w.events)
	msg, err := bus.EventMessage(e, partitionOf(e.About().Namespace))
	check(w.t, err)
	_, err = w.bus.JS.PublishMsg(w.t.Context(), msg)
	check(w.t, err)
	return e
}

func (w *world) open(i *event.Incident) event.Event {
	return w.publish(event.Event{Type: event.TypeOpened, Time: i.OpenedAt, Incident: i})
}

func (w *world) resolve(i *event.Incident, age time.Duration) event.Event {
	i.Version, i.State, i.Resolution, i.ResolvedAt = i.Version+1, event.Resolved, event.Recovered, ago(age)
	return w.publish(event.Event{Type: event.TypeResolved, Time: i.ResolvedAt, Incident: i})
}

func (w *world) crash(i *event.Incident, pod string, age time.Duration) event.Event {
	return w.publish(event.Event{Type: event.TypeCrash, Time: ago(age), Crash: &event.Crash{
		About: i.About, Pod: pod, Container: "app", ExitCode: new(137), IncidentID: i.ID, Severity: i.Severity,
	}})
}

// commit writes records, and leaves the checkpoint's place on the stream as it is.
func (w *world) commit(partition int, writes ...store.Write) {
	w.t.Helper()
	head, err := w.store.Head(w.t.Context(), partition)
	check(w.t, err)
	next := head
	next.Checkpoint.Commit++
	check(w.t, w.store.Commit(w.t.Context(), partition, store.Batch{Expect: head.Checkpoint, Head: next, Writes: writes}))
}

func put[T any](w *world, namespace string, table store.Table, key string, value *T, index ...string) {
	w.t.Helper()
	data, err := record.Kind[T]{Version: 1, Packed: true}.Encode(value)
	check(w.t, err)
	w.commit(partitionOf(namespace), store.Write{Table: table, Key: key, Value: data, Index: index})
}

func (w *world) source(blind bool) {
	put(w, "", store.Sources, "prod/all", &record.Source{Cluster: "prod", Name: "all", Now: ago(0), Alive: ago(0), Synced: true, Blind: blind})
}

func (w *world) deliver(e event.Event, sink string, outcome client.Outcome, reason string) {
	w.t.Helper()
	noted := func() int {
		all, err := w.ledger.Deliveries(w.t.Context(), e.IncidentID())
		check(w.t, err)
		return len(all)
	}
	before := noted()
	check(w.t, w.ledger.NoteDelivery(client.Delivery{
		At: e.Time.Add(time.Second), Sink: sink, IncidentID: e.IncidentID(), EventID: e.ID, EventType: e.Type, Outcome: outcome, Reason: reason,
	}))
	eventually(w.t, "the delivery is stored", func() bool { return noted() > before })
}

// breakableStore refuses reads while failing is set, and does not answer them while paused is.
type breakableStore struct {
	store.Store
	failing, paused atomic.Bool
}

// breakableStore puts one in front of the store, for the replicas that start afterwards.
func (w *world) breakableStore() *breakableStore {
	s := &breakableStore{Store: w.store}
	w.store = s
	return s
}

func (s *breakableStore) fault(ctx context.Context) error {
	if s.paused.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	if s.failing.Load() {
		return errors.New("connection refused")
	}
	return nil
}

func (s *breakableStore) Head(ctx context.Context, partition int) (store.Head, error) {
	if err := s.fault(ctx); err != nil {
		return store.Head{}, err
	}
	return s.Store.Head(ctx, partition)
}

func (s *breakableStore) Scan(ctx context.Context, partition int, table store.Table, visit func(string, []byte) error) error {
	if err := s.fault(ctx); err != nil {
		return err
	}
	return s.Store.Scan(ctx, partition, table, visit)
}

func (s *breakableStore) Get(ctx context.Context, table store.Table, keys []store.Key) ([][]byte, error) {
	if err := s.fault(ctx); err != nil {
		return nil, err
	}
	return s.Store.Get(ctx, table, keys)
}

func (s *breakableStore) Range(ctx context.Context, table store.Table, ranges []store.Range) ([][]store.Entry, error) {
	if err := s.fault(ctx); err != nil {
		return nil, err
	}
	return s.Store.Range(ctx, table, ranges)
}

// replica is a running api.
type replica struct {
	t    *testing.T
	url  string
	stop func()
}

func (w *world) start(config api.Config) *replica {
	t := w.t
	t.Helper()
	env := service.NewEnv(slog.New(slog.DiscardHandler))
	env.Bus = w.bus
	if w.policy != nil {
		env.Policy = w.policy
	}
	bound, done := make(chan net.Addr, 1), make(chan struct{})
	config.Listen, config.Listening = "127.0.0.1:0", func(address net.Addr) { bound <- address }
	if config.ReadToken+config.WriteToken == "" && !config.Demo && !env.Policy.Current().LimitsAccess() {
		config.Auth = "proxy"
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer close(done)
		if err := api.Run(ctx, config, env, w.store); err != nil {
			t.Errorf("Run: %v", err)
		}
	}()
	r := &replica{t: t, stop: func() { cancel(); <-done }}
	t.Cleanup(r.stop)
	select {
	case address := <-bound:
		r.url = "http://" + address.String()
	case <-done:
		t.FailNow()
	}
	eventually(t, "the api is ready", func() bool { return r.do("GET /readyz", "").status == http.StatusOK })
	return r
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send takes "METHOD /path", where a relative path is under /api/v1/, and headers as "Name: value".
func (r *replica) send(line, body string, headers ...string) *http.Response {
	r.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/" + path
	}
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	check(r.t, err)
	request.Close = true
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	check(r.t, err)
	r.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// do also checks the answer against the OpenAPI file.
func (r *replica) do(line, body string, headers ...string) answer {
	r.t.Helper()
	response := r.send(line, body, headers...)
	data, err := io.ReadAll(response.Body)
	check(r.t, err)
	checkAgainstOpenAPI(r.t, response, data)
	return answer{response.StatusCode, response.Header, string(data)}
}

func decode[T any](t *testing.T, a answer, status int) T {
	t.Helper()
	if a.status != status {
		t.Fatalf("status %d, want %d: %s", a.status, status, a.body)
	}
	var value T
	check(t, json.Unmarshal([]byte(a.body), &value))
	return value
}

func get[T any](r *replica, path string) T {
	r.t.Helper()
	return decode[T](r.t, r.do("GET "+path, ""), http.StatusOK)
}

// pages follows continue to the end, and checks every page's total.
func pages[T any](r *replica, path string) []T {
	r.t.Helper()
	var items []T
	var totals []int
	for next := ""; ; {
		list := get[client.List[T]](r, path+"&continue="+next)
		items, totals, next = append(items, list.Items...), append(totals, list.Total), list.Continue
		if next == "" {
			break
		}
	}
	for _, total := range totals {
		equal(r.t, "total of "+path, total, len(items))
	}
	return items
}
