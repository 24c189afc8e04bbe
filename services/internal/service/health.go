package service

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Health holds a process's readiness conditions and its tasks, and serves them and its metrics. The zero value has no metrics.
type Health struct {
	// Clock, if set before any task starts, takes the place of time.Now.
	Clock   func() time.Time
	metrics prometheus.Gatherer

	mu     sync.Mutex
	checks map[string]func() error
	tasks  map[*Task]struct{}
}

// NewHealth returns a Health that serves those metrics.
func NewHealth(metrics prometheus.Gatherer) *Health { return &Health{metrics: metrics} }

// Check adds a condition that holds while check returns nil. It replaces one of the same name.
// Anyone who can reach /readyz runs check and reads its error, so it must be quick and hold no secret.
func (h *Health) Check(name string, check func() error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.checks == nil {
		h.checks = map[string]func() error{}
	}
	delete(h.checks, serviceCondition)
	h.checks[name] = check
}

const serviceCondition = "service"

// awaitService keeps the process unready until the service adds a condition of its own.
func (h *Health) awaitService() { h.Condition(serviceCondition) }

// Condition adds a condition that its owner sets. It does not hold until then.
func (h *Health) Condition(name string) *Condition {
	c := new(Condition)
	c.Set(errors.New("starting"))
	h.Check(name, func() error { return *c.problem.Load() })
	return c
}

// Condition is one thing that a process needs in order to be ready.
type Condition struct {
	problem atomic.Pointer[error]
}

// Set says what is in the way, or with nil that the condition holds.
func (c *Condition) Set(problem error) { c.problem.Store(&problem) }

// Ready returns nil if every condition holds, else a line for each that does not.
func (h *Health) Ready() error {
	h.mu.Lock()
	checks := maps.Clone(h.checks)
	h.mu.Unlock()
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		if err := checks[name](); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(problems...)
}

// Mount adds /healthz, /readyz and /metrics. /healthz fails only while a task is stuck.
func (h *Health) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, h.Alive()) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { answer(w, h.Ready()) })
	if h.metrics != nil {
		// A compressor would hold more memory than the few kilobytes it saves are worth.
		mux.Handle("GET /metrics", promhttp.HandlerFor(h.metrics, promhttp.HandlerOpts{DisableCompression: true}))
	}
}

func answer(w http.ResponseWriter, problem error) {
	w.Header().Set("Cache-Control", "no-store")
	if problem != nil {
		http.Error(w, problem.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = fmt.Fprintln(w, "ok")
}
