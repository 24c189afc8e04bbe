package emitter_test

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

const partitions = 4

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// rig is a NATS server, with a test in the classifier's place.
type rig struct {
	t      testing.TB
	server *bustest.Server
	bus    *bus.Bus
	ledger *ledger.Ledger
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, server: bustest.Start(t)}
	r.bus = r.server.Connect(partitions)
	var err error
	r.ledger, err = ledger.Open(t.Context(), r.bus)
	must(t, err)
	return r
}

func partitionOf(e event.Event) int {
	return int(crc32.ChecksumIEEE([]byte(e.IncidentID())) % partitions)
}

// publish leaves out the message id, so that the stream lets a repeat through.
func (r *rig) publish(events ...event.Event) {
	r.t.Helper()
	for _, e := range events {
		msg, err := bus.EventMessage(e, partitionOf(e))
		must(r.t, err)
		_, err = r.bus.JS.Publish(r.t.Context(), msg.Subject, msg.Data)
		must(r.t, err)
	}
}

func (r *rig) listAsOpen(e event.Event) {
	r.t.Helper()
	incidents, err := r.bus.Incidents(r.t.Context())
	must(r.t, err)
	data, err := json.Marshal(e)
	must(r.t, err)
	_, err = incidents.Put(r.t.Context(), bus.IncidentKey(partitionOf(e), e.IncidentID()), data)
	must(r.t, err)
}

func (r *rig) awaitOutcome(incident string, outcome client.Outcome) (found client.Delivery) {
	r.t.Helper()
	eventually(r.t, incident+" to be "+string(outcome), func() bool {
		all, err := r.ledger.Deliveries(r.t.Context(), incident)
		must(r.t, err)
		i := slices.IndexFunc(all, func(d client.Delivery) bool { return d.Outcome == outcome })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

type replica struct {
	env  service.Env
	stop func()
}

type option func(*emitter.Config, *service.Env)

func shared(_ *emitter.Config, env *service.Env) { env.Solo = false }

func (r *rig) start(policyFile string, options ...option) replica {
	r.t.Helper()
	p, err := policy.Parse("policy.yaml", []byte(policyFile))
	must(r.t, err)
	env := service.NewEnv(slog.New(slog.NewTextHandler(r.t.Output(), nil)))
	env.Bus, env.Policy, env.Solo = r.server.Connect(partitions), policy.Fixed(p), true
	config := emitter.Config{Cluster: eventtest.Cluster, Sinks: true}
	for _, o := range options {
		o(&config, &env)
	}
	env.Health.Condition("emitter")
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := emitter.Run(ctx, config, env); err != nil {
			r.t.Error(err)
		}
	})
	stop := func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	eventually(r.t, "readiness", func() bool { return env.Health.Ready() == nil })
	return replica{env, stop}
}

// metric sums a gauge or a counter over its labels.
func (r replica) metric(t testing.TB, name string) (sum float64) {
	gatherer, _ := r.env.Metrics.(prometheus.Gatherer)
	families, err := gatherer.Gather()
	must(t, err)
	for _, family := range families {
		if family.GetName() == name {
			for _, m := range family.GetMetric() {
				sum += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return sum
}

// hook is a webhook that keeps the ids of the events it accepted.
type hook struct {
	t   testing.TB
	url string

	mu     sync.Mutex
	ids    []string
	answer func(event.Event) int
}

func newHook(t testing.TB) *hook {
	h := &hook{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e event.Event
		if err := json.NewDecoder(r.Body).Decode(&e); err != nil {
			t.Error(err)
		}
		h.mu.Lock()
		answer := h.answer
		h.mu.Unlock()
		if answer != nil {
			if status := answer(e); status != http.StatusOK {
				w.WriteHeader(status)
				return
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.ids = append(h.ids, e.ID)
	}))
	t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

func (h *hook) sink(name string, keys ...string) string {
	return "{" + strings.Join(append([]string{"name: " + name, "type: webhook", `url: "` + h.url + `"`}, keys...), ", ") + "}"
}

func sinks(all ...string) string { return "sinks: [" + strings.Join(all, ", ") + "]\n" }

func (h *hook) answers(answer func(event.Event) int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answer = answer
}

func (h *hook) got() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.ids)
}

// expect waits for these events and no others, in this order within each incident.
func (h *hook) expect(want ...string) {
	h.t.Helper()
	eventually(h.t, strings.Join(want[:min(len(want), 10)], " "), func() bool { return len(h.got()) >= len(want) })
	byIncident := func(ids []string) []string {
		return slices.SortedStableFunc(slices.Values(ids), func(a, b string) int {
			a, _, _ = strings.Cut(a, "-")
			b, _, _ = strings.Cut(b, "-")
			return strings.Compare(a, b)
		})
	}
	if got := h.got(); !slices.Equal(byIncident(got), byIncident(want)) {
		h.t.Fatalf("the webhook got %v, want %v", got, want)
	}
}
