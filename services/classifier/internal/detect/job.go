package detect

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// failedRun finds a Job that gave up with no pod left to say why.
func failedRun(in Input, w *state.Workload) (r Result) {
	if w.Spec == nil || w.Spec.FailedRun == nil || w.Spec.FailedRun.UID == w.JudgedRun {
		return r
	}
	run := w.Spec.FailedRun
	overdue := run.Reason == "DeadlineExceeded"
	in.lasting(&w.Since.RunFailed, true, run.At)
	// The Job's watch can overtake the pods', and a pod's end says more.
	if !overdue && w.Open == nil && !in.FirstList && !r.passed(w, w.Since.RunFailed.Add(in.Limits.ExplainWait)) {
		return r
	}
	w.JudgedRun, w.Since.RunFailed = run.UID, time.Time{}
	over := in.Now.Sub(run.At) >= in.Limits.ExpireAfter || w.SucceededSince(run.At)
	if over && !run.At.IsZero() && (in.Lookback == nil || !in.recent(run.At)) {
		return r
	}
	found := Finding{
		Cause: event.AbnormalExit, At: run.At, Trigger: run.UID, Final: true, Confirms: w.Open != nil && !overdue,
		Facts: incident.Facts{Symptom: incident.JobFailed, Kind: state.KindJob, Name: run.Name, Reason: run.Reason, Message: run.Message},
	}
	if overdue {
		found.Cause = event.DeadlineExceeded
	} else if cause := ignoredEnd(in, w); cause != "" {
		found.Cause, found.Confirms = cause, false // It is the same failure, so it is ignored too.
	}
	return r.with(found)
}
