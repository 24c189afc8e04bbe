package engine

import (
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// emitCrash emits a crash event at once, unless it or an earlier one of the workload waits for a log.
func emitCrash(e *Engine, w *state.Workload, crash state.HeldCrash, deadline time.Time) {
	w.Held.Add(crash, deadline)
	if releaseCrashes(e, w, e.step.Now); len(w.Held.Crashes) > 0 {
		e.touch(w)
	}
}

// releaseCrashes emits the workload's crash events that wait no longer at that time.
func releaseCrashes(e *Engine, w *state.Workload, at time.Time) {
	for _, ev := range w.Held.Release(at) {
		e.emit(ev)
		e.mem.SaveWorkload(w)
	}
}

// flushCrashes emits them all, before an event that cannot wait and must not overtake them.
func flushCrashes(e *Engine, w *state.Workload) { releaseCrashes(e, w, w.Held.Until) }
