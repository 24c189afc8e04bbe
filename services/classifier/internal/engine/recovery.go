package engine

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// settle judges a workload as a whole after its pods, and emits what its incident has to say.
func (e *Engine) settle(w *workload) {
	if e.workloads[w.key] != w {
		return
	}
	delete(w.source.agenda.workloads, w)
	// While it is judged it counts as touched, so that raising does not queue it again.
	w.touched = true
	e.judgeReturn(w)
	if count := w.count; count.present > 0 {
		w.PodsIgnored = count.ignored > 0 && count.heeded+count.dead == 0
	}
	w.failing = e.judgeWorkload(w)
	w.touched = false
	if inc := w.Open; inc != nil {
		e.grade(w)
		e.explainChange(w)
		if e.step.now.Before(inc.HoldUntil) {
			w.source.agenda.wakeWorkload(w, inc.HoldUntil)
		} else {
			inc.HoldUntil = time.Time{}
			e.announce(w)
		}
		if how := e.outcome(w); how != "" && e.options.Lookback == nil {
			e.resolve(w, how)
		}
	}
	e.collect(w)
}

// outcome says how the open incident ends now, if it does. Nothing ends while the source has a hole, or for want of sight.
func (e *Engine) outcome(w *workload) event.Resolution {
	inc, count := w.Open, w.count
	if inc.Cause == event.MonitorBlind {
		return ""
	}
	if !w.source.complete() || !w.podsInSight() {
		w.source.agenda.wakeWorkload(w, e.step.now)
		return ""
	}
	failing := w.failing || count.failing > 0
	podsFailed := slices.ContainsFunc(inc.ByLabels, func(pt part) bool { return len(pt.Examples) > 0 })
	ownsPods := w.Ref.Kind != kindNode && (w.Spec != nil || w.OutOfSight || inc.Needed > 0 || inc.Fatal || podsFailed)
	unseenSince := w.failureUnseenSince()
	switch {
	case w.ignoredBy() != "" && !failing:
		return event.Ignored
	case w.retired() && count.stuck == 0 && (w.Ref.Kind != kindNode || unseenSince.IsZero()), w.isBare() && count.present == 0:
		return event.Deleted
	case !unseenSince.IsZero():
		if inc.WellSince = (time.Time{}); !failing && workloadDue(w, unseenSince.Add(e.limits().ExpireAfter)) {
			return event.Unwatched
		}
		return ""
	case (w.isBatch() || w.isBare()) && !failing && w.succeededSince(latest(inc.Born, w.failedRunAt())):
		return event.Recovered
	}

	// Without the owner's object, only the lasting absence of its pods says that it is gone.
	unattended := w.Spec == nil && w.Ref.Kind != kindNode && !failing && count.live+count.dead == 0 && (ownsPods || isController(w.Ref.Kind))
	// That says nothing of a CronJob, which has none between its runs, or of a Job that failed with none left.
	unattended = unattended && (w.unlistedSince().IsZero() || !w.isBatch() || w.Ref.Kind == kindJob && podsFailed && count.present == 0)
	if e.lasting(&w.Since.Unattended, unattended, time.Time{}) && workloadDue(w, w.Since.Unattended.Add(e.limits().RecoverAfter)) {
		return event.Deleted
	}
	awaitsSuccess := w.isBatch() && (inc.Fatal || inc.CrashCount > 0) || !w.longRunning() && count.dead > 0
	idle := !failing && count.live == 0 && (w.Spec == nil || w.Spec.Suspended || w.Ref.Kind == kindJob) && ownsPods
	if (idle || awaitsSuccess && !failing && w.Spec == nil) && workloadDue(w, inc.LastFailure.Add(e.limits().ExpireAfter)) {
		return event.Expired
	}

	needed := 0
	if ownsPods {
		needed = min(w.wanted(), max(inc.Needed, 1))
	}
	lacking := w.Spec != nil && w.Spec.Lacking && slices.Contains(inc.Causes, event.CreateFailed)
	if failing || lacking || awaitsSuccess || unattended || count.ailing > 0 || count.ready < needed {
		inc.WellSince = time.Time{}
		return ""
	}
	if inc.WellSince.IsZero() {
		inc.WellSince = e.step.now
	}
	if workloadDue(w, inc.WellSince.Add(e.recoveryWait(inc))) && count.suspect == 0 {
		return event.Recovered
	}
	return ""
}

func (w *workload) failedRunAt() time.Time {
	if w.Spec == nil || w.Spec.FailedRun == nil {
		return time.Time{}
	}
	return w.Spec.FailedRun.At
}

func (e *Engine) recoveryWait(inc *incident) time.Duration {
	limits := e.limits()
	wait := limits.RecoverAfter
	for i := 0; i < inc.Flaps && wait < limits.MaxRecoverAfter; i++ {
		wait = min(2*wait, limits.MaxRecoverAfter)
	}
	return wait
}

func (e *Engine) resolve(w *workload, how event.Resolution) {
	inc := w.Open
	if inc.Version == 0 {
		e.grade(w)
		e.announce(w)
	}
	inc.State, inc.Resolution, inc.ResolvedAt = event.Resolved, how, latest(e.step.now, inc.OpenedAt)
	if how == event.Recovered {
		inc.Pods.Failing = 0
	}
	e.emit(w, event.TypeResolved, inc.ResolvedAt)
	w.Last = &ended{ID: inc.ID, At: inc.ResolvedAt, Flaps: inc.Flaps}
	for _, hash := range inc.Revisions {
		if hash != w.currentRevision() && !slices.Contains(w.BadRevisions, hash) {
			w.BadRevisions = keepLast(w.BadRevisions, hash, rememberedRevisions)
		}
	}
	e.close(w)
}

// close removes the open incident and all that refers to it.
func (e *Engine) close(w *workload) {
	for _, t := range w.tallies {
		delete(e.tallies, t.Key)
		e.saveTally(t)
	}
	if w.count.dead+w.count.ailing+w.count.failing > 0 {
		for p := range w.pods {
			if p.is(isDead | isAiling | isFailing) {
				p.set(isDead, false)
				p.set(isAiling, false)
				p.set(isFailing, false)
				e.savePod(p)
			}
		}
	}
	e.dropIncident(w.Open.ID)
	w.Open, w.tallies, w.Since.Unattended = nil, nil, time.Time{}
	e.saveWorkload(w)
}
