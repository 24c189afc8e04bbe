// Package engine turns the snapshots of one partition into crash and incident events. It moves time on, updates the records,
// asks detect what is failing, has explain word it, and hands that to the incident.
//
// It is pure: no clock, no I/O, no randomness. The same snapshots give the same events, with or without
// a save and restore in between.
package engine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/fit"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Options says where an engine stands.
type Options struct {
	// Partition is this engine's among Partitions. Zero Partitions means that it sees everything.
	Partition, Partitions int
	// Unsaved skips the tracking that Changes needs.
	Unsaved bool
	// Lookback, if set, makes the engine a one-time survey: ends up to that old count on first sight, and nothing resolves.
	Lookback *time.Duration
	// NoWaiting has a survey count a crash loop that it catches while ready.
	NoWaiting bool
}

// Engine holds one partition's state. It is not safe for concurrent use.
type Engine struct {
	options Options
	policy  *policy.Policy
	mem     *state.Memory
	// rebuild is set from BeginRebuild to FinishRebuild.
	rebuild *rebuild

	// These last for one snapshot: what the rules are given, the workloads to judge at the end, and the events so far.
	step    detect.Input
	touched []*state.Workload
	events  []event.Event
	// relisted holds the workloads for Standings.
	relisted []*state.Workload
}

// New returns an empty engine.
func New(p *policy.Policy, options Options) *Engine {
	e := &Engine{options: options, mem: state.New(options.Unsaved)}
	e.step = detect.Input{Lookback: options.Lookback, NoWaiting: options.NoWaiting, Pod: e.mem.Pod}
	e.SetPolicy(p)
	return e
}

// SetPolicy applies to the following steps, and to timers that already run.
func (e *Engine) SetPolicy(p *policy.Policy) {
	if p == e.policy {
		return
	}
	e.policy, e.step.Limits, e.step.Rules = p, &p.Thresholds, p.Rules
	e.step.Policy = p
	e.mem.Retune()
	for _, src := range e.mem.Sources {
		e.mem.Hasten(src)
	}
}

// Step applies one snapshot and returns the events that follow from it, in order.
func (e *Engine) Step(s *snapshot.Snapshot) []event.Event {
	e.step.Now, e.step.FirstList, e.touched, e.events = time.Time{}, false, e.touched[:0], nil
	e.relisted = nil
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
	slices.SortFunc(e.touched, func(a, b *state.Workload) int { return strings.Compare(a.Key, b.Key) })
	for _, w := range e.touched {
		w.Touched = false
		if s.Listed {
			w.Source.Schedule.WakeWorkload(w, e.step.Now)
		} else {
			e.reviewWorkload(w)
		}
	}
	return e.events
}

// Skip passes over a snapshot that cannot be judged. It leaves no gap, and a list does not take its object for gone.
func (e *Engine) Skip(s *snapshot.Snapshot) {
	if s.N == 0 {
		return
	}
	if src := e.mem.Source(s.Cluster, s.Source, e.rebuild != nil); e.mem.Advance(src, s, e.step.Limits.BlindAfter) {
		e.mem.Skip(src, s)
	}
}

func (e *Engine) observe(s *snapshot.Snapshot) {
	src := e.mem.Source(s.Cluster, s.Source, e.rebuild != nil)
	fresh := e.mem.Advance(src, s, e.step.Limits.BlindAfter)
	e.step.Now = src.Now
	if !fresh && src.Now.Sub(s.At) >= state.TombstoneLife {
		return // The record that would recognise it may be gone.
	}
	switch {
	case s.Pod != nil:
		e.observePod(src, s, fresh)
	case s.Event != nil:
		e.observeEvent(src, s, fresh)
	case s.Log != nil:
		if w := e.mem.TakeCrashLog(src.Cluster, s.Log); w != nil {
			e.touch(w)
		}
		if w := cmp.Or(e.mem.TakeLog(src.Cluster, s.Log), diagnoseLog(e.step, e.mem, src.Cluster, s.Log)); w != nil {
			e.touch(w)
		}
	case !fresh:
	case s.Workload != nil:
		e.observeWorkload(src, s)
	case s.Node != nil:
		e.touch(observeNode(e.step, e.mem, src, s))
	case s.Tick != nil:
		src.TakeTick(s.Tick)
		e.wakeDue(src)
		e.checkBlindness(src)
	case s.Synced != nil:
		e.observeSynced(src, s)
	}
}

// emit emits an event. A survey wants none, and a large one would hold them all in its one step.
func (e *Engine) emit(ev event.Event) {
	if e.options.Lookback == nil {
		e.events = append(e.events, fit.Event(ev, fit.MaxBytes))
	}
}

// touch has the workload judged at the end of the step.
func (e *Engine) touch(w *state.Workload) {
	if !w.Touched {
		w.Touched = true
		e.touched = append(e.touched, w)
		e.mem.SaveWorkload(w)
	}
}
