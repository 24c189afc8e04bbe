package engine

import (
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// A rule only names a deadline. These functions book the look that follows from it.

// awaitPod reports whether the pod has been watched up to a deadline, and if not, books a look for then.
func awaitPod(p *state.Pod, at time.Time) bool {
	passed := p.Workload.WatchedUntil(at)
	if !passed {
		p.Workload.Source.Schedule.WakePod(p, at)
	}
	return passed
}

// awaitWorkload is awaitPod for a workload.
func awaitWorkload(w *state.Workload, at time.Time) bool {
	passed := w.WatchedUntil(at)
	if !passed {
		w.Source.Schedule.WakeWorkload(w, at)
	}
	return passed
}

// recheckPod books a look at a deadline, if there is one, and reports whether there is.
func recheckPod(p *state.Pod, at time.Time) bool {
	if !at.IsZero() {
		p.Workload.Source.Schedule.WakePod(p, at)
	}
	return !at.IsZero()
}

// recheckWorkload is recheckPod for a workload.
func recheckWorkload(w *state.Workload, at time.Time) bool {
	if !at.IsZero() {
		w.Source.Schedule.WakeWorkload(w, at)
	}
	return !at.IsZero()
}

// wakeDue takes the looks whose time has come. Those at pods wait while the source has a hole.
func (e *Engine) wakeDue(src *state.Source) {
	e.mem.UnpackDue(src)
	if src.Synced {
		for _, p := range src.Schedule.DuePods(src.Now) {
			e.reviewPod(p)
		}
	}
	for _, w := range src.Schedule.DueWorkloads(src.Now) {
		e.touch(w)
	}
}
