package incident

import (
	"cmp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Phase is where an incident stands. It is read from the stored times, so it cannot disagree with them.
type Phase string

// The phases.
const (
	// Held is failing, with its next event waiting for a log.
	Held    Phase = "held"
	Failing Phase = "failing"
	// Recovering is well again, but not yet for long enough.
	Recovering Phase = "recovering"
	Resolved   Phase = "resolved"
)

// Phase returns the incident's phase.
func (inc *Incident) Phase() Phase {
	switch {
	case inc.State == event.Resolved:
		return Resolved
	case !inc.WellSince.IsZero():
		return Recovering
	case !inc.HoldUntil.IsZero():
		return Held
	}
	return Failing
}

// Open starts an incident in the phase failing. Needed is how many pods the workload has.
func Open(id string, about event.About, needed int, now time.Time) *Incident {
	inc := &Incident{Needed: needed}
	inc.ID, inc.About, inc.State, inc.OpenedAt = id, about, event.Open, now
	inc.Labels, inc.FailingSince = nil, now
	return inc
}

// Fail enters a failure, which ends a recovery. It returns the parts that took it, and whether any listed it for the first time.
// Entering the same failure again changes nothing.
func (inc *Incident) Fail(f *Failure, now time.Time, commands func() []string) (parts []*Part, listed bool) {
	parts = inc.partsFor(f)
	inc.PodCreated, inc.Severity = instant.Latest(inc.PodCreated, f.PodCreated), higher(inc.Severity, f.Severity)
	if f.CausedBy != nil {
		inc.CausedBy = f.CausedBy
	}
	began := now
	if !f.At.IsZero() && f.At.Before(now) {
		began = f.At
	}
	inc.LastFailure = instant.Latest(inc.LastFailure, began)
	inc.Causes = addCause(inc.Causes, f.Cause)
	inc.Cause = inc.Causes[0]
	for _, pt := range parts {
		first, news := pt.list(f)
		pt.follow(f, news, now, commands)
		if listed = listed || first; news {
			inc.addNews(pt)
		}
	}
	inc.stopHolding()
	inc.Relapse()
	return parts, listed
}

// hold keeps the next event back until a part's log has come, or until the deadline of the first log that is awaited.
func (inc *Incident) hold(deadline time.Time) { inc.HoldUntil = cmp.Or(inc.HoldUntil, deadline) }

// stopHolding lets the announcement go once no part lacks a log that is on its way.
func (inc *Incident) stopHolding() {
	if !slices.ContainsFunc(inc.ByLabels, func(pt Part) bool { return pt.AwaitedLog != "" && !pt.hasLog() }) {
		inc.HoldUntil = time.Time{}
	}
}

// Release ends a hold whose deadline has come. If the hold goes on, it returns that deadline.
func (inc *Incident) Release(now time.Time) (heldUntil time.Time) {
	if !now.Before(inc.HoldUntil) {
		inc.HoldUntil = time.Time{}
	}
	return inc.HoldUntil
}

// Recover moves the incident to recovering, if it is not there yet, and returns when it will have been so for long enough.
func (inc *Incident) Recover(now time.Time, limits *policy.Thresholds) time.Time {
	inc.WellSince = cmp.Or(inc.WellSince, now)
	return inc.WellSince.Add(inc.recoveryWait(limits))
}

// recoveryWait doubles with each flap. Trouble that keeps coming back has stopped when it has stayed away for twice as long as ever.
func (inc *Incident) recoveryWait(limits *policy.Thresholds) time.Duration {
	wait := limits.RecoverAfter
	for i := 0; i < inc.Flaps && wait < limits.MaxRecoverAfter; i++ {
		wait = min(2*wait, limits.MaxRecoverAfter)
	}
	if inc.Recurring {
		return max(wait, min(2*inc.Rhythm.LongestWell, limits.ExpireAfter))
	}
	return wait
}

// WellFor returns how long the workload has been well by then.
func (inc *Incident) WellFor(now time.Time) time.Duration { return now.Sub(cmp.Or(inc.WellSince, now)) }

// Relapse takes a recovering incident back to failing.
func (inc *Incident) Relapse() { inc.WellSince = time.Time{} }

// Resolve ends the incident for good.
func (inc *Incident) Resolve(how event.Resolution, now time.Time) {
	inc.State, inc.Resolution, inc.ResolvedAt = event.Resolved, how, instant.Latest(now, inc.OpenedAt)
	if how == event.Recovered {
		inc.Pods.Failing = 0
	}
	inc.dropAdvice()
}

// FollowClock passes the incident's times to the functions that correct them: those of waits, and those that people are shown.
func (inc *Incident) FollowClock(timers, dates func(...*time.Time)) {
	timers(&inc.HoldUntil, &inc.WellSince, &inc.LastFailure, &inc.UpSince, &inc.FailingSince, &inc.RecoveringSince, &inc.ListedAt)
	dates(&inc.OpenedAt)
	for i := range inc.ByLabels {
		if from := &inc.ByLabels[i].Diagnosed; !from.Crashed {
			timers(&from.At)
		}
	}
	for n := range inc.ByLabels {
		pt := &inc.ByLabels[n]
		dates(&pt.Latest.ObservedAt)
		for i := range pt.Notes {
			dates(&pt.Notes[i].At)
		}
		for i := range pt.Failures {
			if !pt.Failures[i].Crashed { // A crash is dated by its node.
				dates(&pt.Failures[i].At)
			}
		}
	}
}
