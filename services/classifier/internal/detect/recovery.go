package detect

import (
	"cmp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Health is how a workload with an open incident stands. With nothing set it cannot be told, and the incident stays as it is.
type Health struct {
	// Ended is set if the incident is over at once, with no wait for a recovery.
	Ended        event.Resolution
	Well, Unwell bool
	// Excused is true if it is well only because the causes of its pods are ignored.
	Excused bool
	deadline
}

// Recovery says whether a workload has got over its open incident.
// Nothing ends while the source has a hole, or while the pods cannot be listed.
func Recovery(in Input, w *state.Workload) (r Health) {
	inc, count := w.Open, w.Count
	if inc.Cause == event.MonitorBlind {
		return r
	}
	if !w.Source.Complete() || !w.PodsListed() {
		r.Recheck = in.Now
		return r
	}
	failing := w.Failing || count.Failing > 0
	podsFailed := slices.ContainsFunc(inc.ByLabels, func(pt incident.Part) bool { return len(pt.Examples) > 0 })
	ownsPods := w.Ref.Kind != state.KindNode && (w.Spec != nil || w.SpecUnlisted || inc.Needed > 0 || inc.Fatal || podsFailed)
	unseenSince := failureUnseenSince(in, w)
	// A run that was overdue is made up for only by a success after that.
	overdue, failedRun := w.IsBatch() && slices.Contains(inc.Causes, event.RunOverdue), instant.Latest(inc.PodCreated, w.FailedRunAt())
	if overdue {
		failedRun = instant.Latest(failedRun, inc.LastFailure)
	}
	atZero := in.lasting(&w.Since.AtZero, comesBackFromZero(in, w), time.Time{})
	switch {
	case (w.IgnoredBy() != "" || allCausesIgnored(in, w)) && !failing:
		return Health{Ended: event.Ignored}
	case atZero && !r.passed(w, w.Since.AtZero.Add(comebackWait(in, w))):
		r.Unwell = true
		return r
	case w.ScaledAway() && count.Stuck == 0 && (w.Ref.Kind != state.KindNode || unseenSince.IsZero()), w.IsBare() && count.Present == 0:
		return Health{Ended: event.Deleted}
	case !unseenSince.IsZero():
		if r.Unwell = true; !failing && r.passed(w, unseenSince.Add(in.Limits.ExpireAfter)) {
			return Health{Ended: event.Unwatched}
		}
		return r
	case (w.IsBatch() || w.IsBare()) && !failing && w.SucceededSince(failedRun):
		if inc.Recurring {
			return Health{Well: true} // One success does not show that the failures have stopped.
		}
		return Health{Ended: event.Recovered}
	}

	// Without the owner's object, only the lasting absence of its pods says that it is gone.
	unattended := w.Spec == nil && w.Ref.Kind != state.KindNode && !failing && count.Live+count.Failed == 0 && (ownsPods || state.IsController(w.Ref.Kind))
	// That says nothing of a CronJob, which has none between its runs, or of a Job that failed with none left.
	unattended = unattended && (w.UnlistedSince().IsZero() || !w.IsBatch() || w.Ref.Kind == state.KindJob && podsFailed && count.Present == 0)
	if in.lasting(&w.Since.Unattended, unattended, time.Time{}) && r.passed(w, w.Since.Unattended.Add(absenceAllowed(in, w))) {
		return Health{Ended: event.Deleted}
	}
	awaitsSuccess := w.IsBatch() && (inc.Fatal || inc.CrashCount > 0 || overdue) || !w.LongRunning() && count.Failed > 0
	idle := !failing && count.Live == 0 && (w.Spec == nil || w.Spec.Suspended || w.Ref.Kind == state.KindJob) && ownsPods
	if (idle || awaitsSuccess && !failing && w.Spec == nil) && r.passed(w, inc.LastFailure.Add(in.Limits.ExpireAfter)) {
		return Health{Ended: event.Expired}
	}

	needed := 0
	if ownsPods {
		needed = min(w.Wanted(), max(inc.Needed, 1))
	}
	if w.MakesOwnPods() && min(w.Size, inc.Needed) > w.Wanted()+count.OnDownNode {
		// The pod that failed has gone and not been replaced. Its owner may since want fewer, which we cannot see.
		if needed = min(w.Size, inc.Needed); !failing && r.passed(w, inc.LastFailure.Add(in.Limits.ExpireAfter)) {
			return Health{Ended: event.Expired}
		}
	}
	lacking := w.Spec != nil && w.Spec.Lacking && slices.Contains(inc.Causes, event.CreateFailed)
	r.Unwell = failing || lacking || awaitsSuccess || unattended || count.Unrecovered > 0 || count.Ready+count.Excused < needed
	r.Well, r.Excused = !r.Unwell, count.Ready < needed
	return r
}

// comesBackFromZero reports whether a workload is scaled to zero while failing, and not for the first time lately.
// That is an autoscaler at work, and the next request will bring the failure back.
func comesBackFromZero(in Input, w *state.Workload) bool {
	return w.ScaledAway() && !w.Gone && w.LongRunning() && cameBack(in, w)
}

// cameBack reports whether a workload was taken for deleted not long before it failed again.
func cameBack(in Input, w *state.Workload) bool {
	inc, last := w.Open, w.Last
	return inc.Phase() != incident.Recovering && last != nil && last.How == event.Deleted && 2*inc.OpenedAt.Sub(last.At) < in.Limits.ExpireAfter
}

// comebackWait is how long a workload that came back must stay away before it is taken for deleted again.
func comebackWait(in Input, w *state.Workload) time.Duration {
	return max(in.Limits.FlapWindow, 2*w.Open.OpenedAt.Sub(w.Last.At))
}

// absenceAllowed is how long an owner that is not watched may have no pod before it is taken for deleted.
// One that has been seen to try again after a pause gets longer, or each try would be a new incident.
func absenceAllowed(in Input, w *state.Workload) time.Duration {
	switch {
	case (w.LongRunning() || w.KnownByJobs()) && cameBack(in, w):
		return comebackWait(in, w)
	case w.KnownByJobs():
		return max(in.Limits.RecoverAfter, in.Limits.FlapWindow) // Its Jobs may be cleaned up between its runs.
	case w.HandoverRounds > 1:
		return max(in.Limits.RecoverAfter, state.HandoverGap)
	}
	return in.Limits.RecoverAfter
}

// failureUnseenSince is set if the open incident has a cause that pods do not show, and what does show it cannot be listed.
func failureUnseenSince(in Input, w *state.Workload) time.Time {
	inc, src := w.Open, w.Source
	if len(src.Unlisted) == 0 {
		return time.Time{}
	}
	events := src.UnlistedSince(state.KindEvent, w.Namespace)
	if inc.NodeDown && !slices.ContainsFunc(w.Nodes, func(n *state.Node) bool { return n.Snapshot.Known }) {
		return w.UnlistedSince()
	}
	if slices.Contains(inc.Causes, event.CreateFailed) && w.MayLackPods() {
		// A pod created since shows that the obstacle has gone.
		since := cmp.Or(events, src.UnlistedSince(state.PodOwnerKind(w.Ref.Kind), w.Namespace))
		if inc.Phase() != incident.Recovering && w.NewestPod.Before(since) && w.NewestPod.Before(inc.OpenedAt) {
			return since
		}
	}
	if inc.Phase() == incident.Recovering {
		return time.Time{}
	}
	if since := w.UnlistedSince(); !since.IsZero() && (slices.Contains(inc.Causes, event.RolloutStuck) || slices.Contains(inc.Causes, event.ScheduleMissed)) {
		return since
	}
	byRule := func(c event.Cause) bool {
		return !incident.IsBuiltIn(c) || slices.ContainsFunc(in.Rules, func(r policy.Rule) bool { return r.Cause == c })
	}
	if slices.ContainsFunc(inc.Causes, byRule) {
		return events
	}
	return time.Time{}
}
