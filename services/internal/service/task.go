package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// StuckAfter is how long a task may have work in hand without making progress.
const StuckAfter = 30 * time.Second

// maxErrorRunes keeps a stall to one line that any NATS takes.
const maxErrorRunes = 500

// Task follows one loop of a stage, such as a partition's worker, so that it shows when the loop is stuck.
// A loop that is idle, or slowly working off a backlog, is not. The methods are safe for concurrent use.
type Task struct {
	health *Health
	stage  client.Stage
	name   string

	mu sync.Mutex
	// since is when the task last made progress or took on work. It is zero while the task is idle.
	since       time.Time
	reason      client.Reason
	err         error
	keepRunning bool
}

// Task starts to follow a loop, which is idle at first. The name says which one, as in "partition 3".
func (h *Health) Task(stage client.Stage, name string) *Task {
	t := &Task{health: h, stage: stage, name: name}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tasks == nil {
		h.tasks = map[*Task]struct{}{}
	}
	h.tasks[t] = struct{}{}
	return t
}

// End stops following the loop.
func (t *Task) End() {
	t.health.mu.Lock()
	defer t.health.mu.Unlock()
	delete(t.health.tasks, t)
}

// Begin says that the task has work in hand. Trying the same work again does not restart the wait.
func (t *Task) Begin() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.begin()
}

func (t *Task) begin() {
	if t.since.IsZero() {
		t.since = t.health.now()
	}
}

// Advance says that the task made progress, and has more work in hand.
func (t *Task) Advance() { t.reset(t.health.now()) }

// Idle says that the task has no work in hand.
func (t *Task) Idle() { t.reset(time.Time{}) }

func (t *Task) reset(since time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.since, t.reason, t.err, t.keepRunning = since, "", nil, false
}

// Fail says why the work in hand could not be done. Anyone who can reach /healthz reads err, so it must hold no secret.
func (t *Task) Fail(reason client.Reason, err error) { t.fail(reason, err, false) }

// Block is Fail for a task whose restart would lose work that it holds in memory. It shows everywhere but in /healthz.
func (t *Task) Block(reason client.Reason, err error) { t.fail(reason, err, true) }

func (t *Task) fail(reason client.Reason, err error, keepRunning bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.begin()
	t.reason, t.err, t.keepRunning = reason, err, keepRunning
}

type stall struct {
	bus.Stall
	keepRunning bool
}

func (t *Task) stall(now time.Time) (stall, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.since.IsZero() || now.Sub(t.since) < StuckAfter {
		return stall{}, false
	}
	s := bus.Stall{Stage: t.stage, Task: t.name, Reason: cmp.Or(t.reason, client.NoProgress), For: now.Sub(t.since)}
	if t.err != nil {
		s.Error = fmt.Sprintf("%.*s", maxErrorRunes, strings.ReplaceAll(t.err.Error(), "\n", "; "))
	}
	return stall{s, t.keepRunning}, true
}

func (h *Health) now() time.Time {
	if h.Clock != nil {
		return h.Clock()
	}
	return time.Now()
}

func (h *Health) stalls() []stall {
	h.mu.Lock()
	tasks := slices.Collect(maps.Keys(h.tasks))
	h.mu.Unlock()
	var stalls []stall
	for _, t := range tasks {
		if s, stuck := t.stall(h.now()); stuck {
			stalls = append(stalls, s)
		}
	}
	slices.SortFunc(stalls, func(a, b stall) int { return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Task, b.Task)) })
	return stalls
}

// Alive returns nil unless the process should be restarted, and then a line for each task that is stuck.
func (h *Health) Alive() error {
	var problems []error
	for _, s := range h.stalls() {
		if !s.keepRunning {
			problems = append(problems, errors.New(s.String()))
		}
	}
	return errors.Join(problems...)
}

// AnnounceStalls logs, and tells the api of, this process's stuck tasks until ctx ends. It needs no JetStream, and so no disk.
func (e Env) AnnounceStalls(ctx context.Context) {
	for await.Sleep(ctx, bus.StallEvery) {
		for _, s := range e.Health.stalls() {
			if s.For < StuckAfter+bus.StallEvery {
				e.Log.Error(s.String(), "reason", s.Reason)
			}
			if err := e.Bus.PublishStall(s.Stall); err != nil {
				e.Log.Debug("could not announce a stall", "error", err)
			}
		}
	}
}

var stuckTasks = prometheus.NewDesc("crashfeed_stuck_tasks",
	"Tasks that have had work and made no progress for 30 s. There is no series while none is stuck.", []string{"stage", "reason"}, nil)

type stallCollector struct{ health *Health }

func (stallCollector) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- stuckTasks }

func (c stallCollector) Collect(metrics chan<- prometheus.Metric) {
	type series struct {
		stage  client.Stage
		reason client.Reason
	}
	counts := map[series]int{}
	for _, s := range c.health.stalls() {
		counts[series{s.Stage, s.Reason}]++
	}
	for s, count := range counts {
		metrics <- prometheus.MustNewConstMetric(stuckTasks, prometheus.GaugeValue, float64(count), string(s.stage), string(s.reason))
	}
}
