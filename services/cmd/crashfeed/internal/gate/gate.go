// Package gate follows the current revision of some workloads until they have rolled out or one has failed.
//
// What is a crash, and why something fails, is the engine's to say. This package decides only which failures will not mend,
// and when a rollout is over. The judging reads no clock and does no I/O: all its time comes from the feed's ticks.
package gate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher"
)

const (
	// blindAfter is how old the last proof that pods are watched may be, and awayLimit how long a break is ridden out.
	blindAfter = 10 * time.Second
	awayLimit  = time.Minute
)

// Options says what to follow, and for how long.
type Options struct {
	Selection     *Selection
	Soak, Timeout time.Duration
	// Logs adds the tail of the log to a failure.
	Logs bool
	// Policy must come from Policy.
	Policy *policy.Policy
	// Progress, if set, is given the state of things at each tick.
	Progress func(Progress)
}

// Policy returns a copy of p with nothing that would hide a failure. What p redacts, and which logs it allows, still holds.
func Policy(p *policy.Policy) *policy.Policy {
	p = new(*p)
	p.Ignore, p.Rules, p.Thresholds = nil, nil, policy.Default().Thresholds
	p.Annotations = policy.AllowedAnnotations{}
	return p
}

// Feed calls an observer until that returns an error.
type Feed func(watcher.RolloutObserver) error

var errDecided = errors.New("decided")

// Run returns as soon as there is a verdict. An error means that it could not look.
func Run(options Options, feed Feed) (*Report, error) {
	g := &gate{Options: options}
	err := classifier.Replay(options.Policy, func(step func(*snapshot.Snapshot) error) error {
		g.step = step
		return feed(g)
	}, g.takeEvent)
	switch {
	case g.report != nil:
		return g.report, nil
	case err == nil:
		return nil, errors.New("the watch ended before there was a verdict")
	}
	return nil, err
}

type gate struct {
	Options
	// step feeds the engine that tells crashes from other ends.
	step func(*snapshot.Snapshot) error
	// listed holds the statuses that come before the first snapshot, of which the workloads are chosen.
	listed    []*watcher.RolloutStatus
	workloads []*workload
	byName    map[workloadKey]*workload

	began, now time.Time
	// context is the kubeconfig's, for commands.
	context string
	// listing is true until the engine has judged the first list.
	listing bool
	// blindSince is zero while the cluster can be seen.
	blindSince time.Time
	report     *Report
}

type workloadKey struct{ namespace, kind, name string }

func keyOf(namespace string, ref event.Ref) workloadKey {
	return workloadKey{namespace, ref.Kind, ref.Name}
}

// Status implements watcher.RolloutObserver.
func (g *gate) Status(s *watcher.RolloutStatus) {
	if g.byName == nil {
		g.listed = append(g.listed, s)
	} else if w := g.byName[keyOf(s.Namespace, s.Workload)]; w != nil {
		w.takeStatus(s)
	}
}

// Snapshot implements watcher.RolloutObserver.
func (g *gate) Snapshot(s *snapshot.Snapshot) error {
	if g.now = s.At; g.byName == nil {
		if err := g.begin(); err != nil {
			return err
		}
	}
	g.keep(s)
	if s.Pod != nil {
		// The engine would hold a crash back for its log. The gate must know of it at once, and waits for the log itself.
		s = new(*s)
		s.Pod = withoutPromises(s.Pod)
	}
	if err := g.step(s); err != nil {
		return err
	}
	switch {
	case s.Synced != nil:
		g.listing, g.context = false, s.Synced.Context
	case s.Tick != nil:
		return g.tick(s.Tick)
	}
	return nil
}

func (g *gate) begin() error {
	chosen, err := g.Selection.choose(g.listed)
	g.began, g.listing, g.listed, g.byName = g.now, true, nil, map[workloadKey]*workload{}
	for _, status := range chosen {
		w := newWorkload(status)
		g.workloads, g.byName[keyOf(status.Namespace, status.Workload)] = append(g.workloads, w), w
	}
	return err
}

func (g *gate) keep(s *snapshot.Snapshot) {
	switch {
	case s.Workload != nil && !s.Deleted:
		if w := g.byName[keyOf(s.Workload.Namespace, s.Workload.Workload)]; w != nil {
			w.takeSpec(s.Workload)
		}
	case s.Pod != nil:
		if w := g.byName[keyOf(s.Pod.Namespace, s.Pod.Workload)]; w != nil && w.owns(s.Pod.Workload) {
			w.takePod(s.Pod, s.Deleted, g.now)
		}
	case s.Event != nil:
		if w := g.byName[keyOf(s.Event.Namespace, s.Event.Workload)]; w != nil && w.owns(s.Event.Workload) {
			w.takeEvent(s.Event)
		}
	case s.Log != nil:
		for _, w := range g.workloads {
			if p := w.pods[s.Log.PodUID]; p != nil {
				p.takeLog(s.Log)
			}
		}
	}
}

func (g *gate) takeEvent(e event.Event) error {
	if c := e.Crash; c != nil {
		if w := g.byName[keyOf(c.Namespace, c.Workload)]; w != nil {
			w.takeCrash(c, g.listing, g.now)
		}
	}
	return nil
}

func (g *gate) tick(tick *snapshot.Tick) error {
	elapsed := g.now.Sub(g.began)
	progress, timeUp := Progress{Elapsed: elapsed, Problem: tick.Problem}, elapsed >= g.Timeout
	if progress.Problem == "" && g.now.Sub(tick.Alive) > blindAfter {
		progress.Problem = "it does not answer"
	}
	switch {
	case progress.Problem == "":
		g.blindSince = time.Time{}
		g.judge(moment{now: g.now, watched: tick.Alive, timeUp: timeUp, soak: g.Soak, explainer: explainer{g.Policy, g.context, g.now}})
	case g.blindSince.IsZero():
		g.blindSince = g.now
	case timeUp || g.now.Sub(g.blindSince) >= awayLimit:
		return fmt.Errorf("the API server has been away for %s, so there is no verdict: %s", g.now.Sub(g.blindSince).Round(time.Second), progress.Problem)
	}
	if g.report != nil {
		return errDecided
	}
	if g.Progress != nil {
		for _, w := range g.workloads {
			progress.Workloads = append(progress.Workloads, w.progress)
		}
		g.Progress(progress)
	}
	return nil
}

// judge makes the report once one workload has failed or all have passed. One that has passed can fail until then.
func (g *gate) judge(m moment) {
	results := make([]Result, len(g.workloads))
	for i, w := range g.workloads {
		results[i] = w.judge(m)
	}
	passed := !slices.ContainsFunc(results, func(r Result) bool { return r.Verdict != Passed })
	if !passed && !slices.ContainsFunc(results, func(r Result) bool { return r.Verdict.bad() }) {
		return
	}
	for i := range results {
		if !g.Logs {
			results[i].Log = ""
		}
	}
	g.report = &Report{Passed: passed, Seconds: m.now.Sub(g.began).Round(100 * time.Millisecond).Seconds(), Workloads: results}
}
