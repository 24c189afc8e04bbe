package engine

import (
	"cmp"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func (e *Engine) observeWorkload(src *state.Source, s *snapshot.Snapshot) {
	spec := new(*s.Workload)
	w := e.mem.WorkloadAt(state.WorkloadKey(src.Cluster, spec.Namespace, spec.Workload))
	if w == nil {
		w = e.mem.Workload(src, spec.Namespace, &spec.Chain)
	}
	w.MoveTo(src)
	if s.Deleted && w.KnownByJobs() && !spec.Deleting {
		// It was known only by its Jobs, and the last of those has been cleaned up.
		if w.DropSpec() {
			e.touch(w)
		}
		return
	}
	// A workload that is known only by its pods' names has no UID.
	spec.Workload.UID = cmp.Or(spec.Workload.UID, w.Ref.UID)
	replaced := w.Ref.UID != "" && w.Ref.UID != spec.Workload.UID
	if replaced && s.Deleted {
		return
	}
	// Suspending a CronJob is its scaling to zero, but a run that is under way, or started by hand later, still counts.
	suspended := w.Spec != nil && !w.Spec.Suspended && spec.Suspended && w.Count.Live == 0 && w.UnlistedSince().IsZero()
	if w.Open != nil && (replaced || suspended) {
		e.resolve(w, event.Deleted)
	}
	rested := w.RestsWithoutPods()
	w.Update(s, spec, replaced)
	e.mem.NoteResting(w, rested)
	if spec.MaxRuntime == policy.UnreadableRuntime {
		e.mem.AddVerdict(w, e.step.Now, record.Verdict{Seen: explain.UnreadableRuntime, Rule: explain.RuntimeForm})
	}
	e.touch(w)
}

// reviewWorkload judges a workload as a whole, after its pods, and then moves its incident on.
func (e *Engine) reviewWorkload(w *state.Workload) {
	if e.mem.WorkloadAt(w.Key) != w {
		return
	}
	w.Source.Schedule.CancelWorkload(w)
	if w.Reappeared && awaitWorkload(w, w.ShownAgain.Add(state.VersionMemory)) {
		w.Undelete() // Any cache would have caught up by now.
	}
	w.LearnFromCounts()
	in := e.step.For(w)
	w.Warnings = slices.DeleteFunc(w.Warnings, func(warned state.Warning) bool {
		return awaitWorkload(w, warned.Last.Add(warned.Quiet(state.WarningLife)))
	})

	// While the rules run it counts as touched, so that raising does not queue it again.
	w.Touched = true
	applyRules := func() {
		w.Failing = false
		for _, rule := range detect.WorkloadRules {
			w.Failing = e.apply(w, rule(in, w)) || w.Failing
		}
		w.Failing = reviewNodes(e, w) || w.Failing
	}
	applyRules()
	if replacePastFailures(in, w, e.reviewPod) && w.Failing {
		applyRules() // A cause of its own can take the place too.
	}
	w.Touched = false

	releaseCrashes(e, w, e.step.Now)
	recheckWorkload(w, w.Held.Until)
	if w.Open != nil {
		e.mem.NoteFailing(w)
		e.advanceIncident(w)
	}
	if w.Unused() && (w.Last == nil || awaitWorkload(w, w.Last.At.Add(in.Limits.FlapWindow))) {
		e.mem.DropWorkload(w)
	}
}

// apply books a rule's deadline and raises its findings. It reports whether they keep the workload failing.
func (e *Engine) apply(w *state.Workload, r detect.Result) (failing bool) {
	recheckWorkload(w, r.Recheck)
	for _, f := range r.Findings {
		switch fail := explain.Failure(&f); {
		case f.Confirms:
			w.Open.Fatal = true
			for i := range w.Open.ByLabels {
				w.Open.ByLabels[i].Note(e.step.Now, explain.GaveUp(fail, len(w.Open.ByLabels)))
			}
		case f.Pod != nil:
			e.mem.SavePod(f.Pod)
			before := f.Pod.Incident
			if failing = e.raisePod(f.Pod, fail) || failing; f.Pod.Incident != before {
				recheckPod(f.Pod, e.step.Now) // It now counts as unrecovered.
			}
		case !e.raise(w, fail):
		case f.Final:
			w.Open.Fatal = true
		default:
			failing = true
		}
	}
	return failing || r.Failing
}
