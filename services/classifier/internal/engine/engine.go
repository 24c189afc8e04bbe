// Package engine turns the snapshots of one partition into crash and incident events.
// It is pure: no clock, no I/O, no randomness. The same snapshots give the same events, with or without
// a save and restore in between.
package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// tombstoneLife is how long the record of something deleted stays, to recognise late snapshots of it.
const tombstoneLife = 10 * time.Minute

// Options says where an engine stands.
type Options struct {
	// Partition is this engine's among Partitions. Zero Partitions means that it sees everything.
	Partition, Partitions int
	// Unsaved skips the tracking that Changes needs.
	Unsaved bool
	// Lookback, if set, makes the engine a one-time survey: ends up to that old count on first sight, and nothing resolves.
	Lookback *time.Duration
}

// Engine holds one partition's state. It is not safe for concurrent use.
type Engine struct {
	options Options
	policy  *policy.Policy

	sources   map[string]*source
	workloads map[string]*workload
	pods      map[podKey]*pod
	nodes     map[string]*node
	tallies   map[string]*tally
	dirty     dirty

	// rebuild is set from BeginRebuild to FinishRebuild.
	rebuild *rebuild
	step    step
}

// step is what lasts for one snapshot.
type step struct {
	now time.Time
	// firstList is true while a cluster's first full list is judged.
	firstList bool
	touched   []*workload
	events    []event.Event
}

// New returns an empty engine.
func New(p *policy.Policy, options Options) *Engine {
	return &Engine{
		options: options, policy: p,
		sources: map[string]*source{}, workloads: map[string]*workload{}, pods: map[podKey]*pod{},
		nodes: map[string]*node{}, tallies: map[string]*tally{},
	}
}

// SetPolicy applies to the following steps, and to timers that already run.
func (e *Engine) SetPolicy(p *policy.Policy) {
	if p == e.policy {
		return
	}
	e.policy = p
	for _, src := range e.sources {
		src.agenda.hasten()
	}
}

func (e *Engine) limits() *policy.Thresholds { return &e.policy.Thresholds }

// Step applies one snapshot and returns the events that follow from it, in order.
func (e *Engine) Step(s *snapshot.Snapshot) []event.Event {
	e.step = step{touched: e.step.touched[:0]}
	switch {
	case s.Forget != nil:
		e.forget(s)
	case s.Silent != nil:
		e.observeSilence(s)
	case s.Unsynced != nil:
		e.observeUnsynced(s)
	default:
		e.observe(s)
	}
	slices.SortFunc(e.step.touched, func(a, b *workload) int { return strings.Compare(a.key, b.key) })
	for _, w := range e.step.touched {
		w.touched = false
		if s.Listed {
			w.source.agenda.wakeWorkload(w, e.step.now)
		} else {
			e.settle(w)
		}
	}
	return e.step.events
}

// Skip passes over a snapshot that cannot be judged. It leaves no gap, and a list does not take its object for gone.
func (e *Engine) Skip(s *snapshot.Snapshot) {
	if s.N == 0 {
		return
	}
	src := e.source(s.Cluster, s.Source)
	if !e.advance(src, s) {
		return
	}
	switch {
	case s.Synced != nil:
		src.Gap = true // Only another list can end this one.
	case s.Deleted && !s.Listed:
		src.Gap = true // Only a list can show that it is gone.
	case s.Pod != nil:
		if p := e.pods[podKey{src.Cluster, s.Pod.UID}]; p != nil {
			p.Seen = s.Position
			e.savePod(p)
		}
	case s.Workload != nil:
		if w := e.workloads[workloadKey(src.Cluster, s.Workload.Namespace, s.Workload.Workload)]; w != nil {
			w.Seen = s.Position
			e.saveWorkload(w)
		}
	case s.Node != nil:
		if n := e.nodes[src.key()+"/"+s.Node.Name]; n != nil {
			n.Seen = s.Position
			e.saveNode(n)
		}
	}
}

func (e *Engine) observe(s *snapshot.Snapshot) {
	src := e.source(s.Cluster, s.Source)
	fresh := e.advance(src, s)
	e.step.now = src.Now
	if !fresh && src.Now.Sub(s.At) >= tombstoneLife {
		return // The record that would recognise it may be gone.
	}
	switch {
	case s.Pod != nil:
		e.observePod(src, s, fresh)
	case s.Event != nil:
		e.observeEvent(src, s, fresh)
	case s.Log != nil:
		e.observeLog(src, s.Log)
	case !fresh:
	case s.Workload != nil:
		e.observeWorkload(src, s)
	case s.Node != nil:
		e.observeNode(src, s)
	case s.Tick != nil:
		e.observeTick(src, s)
	case s.Synced != nil:
		e.observeSynced(src, s)
	}
}

// tell emits an event. A survey wants none, and a large one would hold them all in its one step.
func (e *Engine) tell(ev event.Event) {
	if e.options.Lookback == nil {
		e.step.events = append(e.step.events, Fit(ev, MaxEventBytes))
	}
}

// touch has the workload settled at the end of the step.
func (e *Engine) touch(w *workload) {
	if !w.touched {
		w.touched = true
		e.step.touched = append(e.step.touched, w)
		e.saveWorkload(w)
	}
}

// recent reports whether something that happened before we first looked still counts as news.
func (e *Engine) recent(at time.Time) bool {
	window := e.limits().RecoverAfter
	if e.options.Lookback != nil {
		window = *e.options.Lookback
	}
	return e.step.now.Sub(at) <= window
}

// began returns when a timer starts: now, or on first sight the object's own time.
func (e *Engine) began(firstSight bool, objectTime time.Time) time.Time {
	if firstSight && !objectTime.IsZero() && objectTime.Before(e.step.now) {
		return objectTime
	}
	return e.step.now
}

// digest makes an id from content.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:10])
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// inOrder returns a map's values by key, for every walk that can emit events.
func inOrder[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// keepLast appends, and drops the oldest past the limit.
func keepLast[T any](list []T, item T, limit int) []T {
	if len(list) >= limit {
		list = slices.Clone(list[len(list)-limit+1:])
	}
	return append(list, item)
}
