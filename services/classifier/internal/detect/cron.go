package detect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/schedule"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// maxOverdueRuns bounds the work that a policy's overdueRuns can ask for.
const maxOverdueRuns = 1000

// scheduleOf returns a CronJob's schedule as its controller reads it, and how much later a Job may be due for all that we know.
func scheduleOf(w *state.Workload) (s schedule.Schedule, slack time.Duration) {
	c, runs := w.Spec.Cron, w.Runs
	if s = schedule.Parse(c.Schedule, c.TimeZone); !c.LastScheduled.Equal(runs.Superseded) {
		s, runs.Shifted = s.Fitting(c.LastScheduled)
	}
	if runs.Shifted {
		slack = time.Hour // The controller's zone may have left summer time.
	}
	return s, slack
}

// scheduledRun returns the run that the CronJob's concurrencyPolicy counts, or nil.
func scheduledRun(w *state.Workload) *snapshot.Run {
	if run := w.Spec.Running; run != nil && !run.Manual {
		return run
	}
	return nil
}

// scheduleMissed finds a CronJob that started no Job when one was due.
func scheduleMissed(in Input, w *state.Workload) (r Result) {
	if w.Spec == nil || w.Spec.Cron == nil || w.Spec.Suspended || w.Gone {
		w.Runs = nil
		return r
	}
	c, runs := w.Spec.Cron, followSchedule(in, w)
	if runs.Busy {
		return r
	}
	s, slack := scheduleOf(w)
	next := s.Next
	if runs.Shifted {
		// What looks like another zone may be a change of schedule from before we looked.
		inUTC := schedule.Parse(c.Schedule, c.TimeZone)
		next = func(after time.Time) time.Time { return instant.Latest(s.Next(after), inUTC.Next(after)) }
	}
	due := next(instant.Latest(runs.From, c.LastScheduled, c.LastStarted))
	if blind := w.Source.Blind; due.After(blind.From) && !due.After(blind.Until) && !due.Equal(runs.Missed) {
		runs.From, due = blind.Until, next(blind.Until)
	}
	if due.IsZero() {
		return r
	}
	limit := due.Add(in.Limits.ScheduleMissedAfter)
	if c.StartingDeadline != nil {
		// Its owner lets it start that late, unless the next is due first and takes its place.
		allowed := due.Add(*c.StartingDeadline)
		if overtaken := next(due).Add(in.Limits.ScheduleMissedAfter); overtaken.After(due) && overtaken.Before(allowed) {
			allowed = overtaken
		}
		limit = instant.Latest(limit, allowed)
	}
	if !due.Equal(runs.Missed) && !r.passed(w, limit.Add(slack)) {
		return r
	}
	runs.Missed = due
	found := Finding{Cause: event.ScheduleMissed, At: due, Facts: workloadFacts(w, "", ""), Trigger: fmt.Sprint("missed/", due.Unix())}
	found.Facts.Schedule, found.Facts.Due = c.Schedule, due
	if warned := state.FindWarning(w.Warnings, "", "FailedCreate", "MissSchedule", "TooManyMissedTimes"); warned != nil {
		found.Facts.Reason, found.Facts.Message, found.Events = warned.Reason, warned.Message, []event.KubeEvent{warned.KubeEvent()}
	}
	return r.with(found)
}

// followSchedule notes since when a CronJob has been watched with this schedule, unsuspended and with no run under way.
func followSchedule(in Input, w *state.Workload) *state.Runs {
	c := w.Spec.Cron
	// Its own status may list a Job that has since ended or been deleted.
	busy := scheduledRun(w) != nil || c.Active && !w.Source.UnlistedSince(state.KindJob, w.Namespace).IsZero() ||
		c.Active && c.LastStarted.Before(c.LastScheduled) && in.Lookback != nil
	hash, runs := state.Hash(c.Schedule, c.TimeZone), w.Runs
	switch {
	case runs == nil:
		runs = &state.Runs{From: in.Now}
		// An edit may have come after the last time that was due. The controller then catches up at once, unless it has a deadline.
		if in.Lookback != nil && (!c.Edited || c.StartingDeadline == nil) {
			runs.From = instant.Latest(w.Spec.Created, c.LastEnded, w.Spec.LastSuccess)
		}
		if inc := w.Open; inc != nil && slices.Contains(inc.Causes, event.ScheduleMissed) {
			// The memory was lost, or the CronJob was out of sight. What it missed stays missed until it starts a Job.
			runs.From, runs.Missed = inc.LastFailure.Add(-time.Second), inc.LastFailure
		}
	case runs.Schedule != hash:
		if runs.From, runs.Overdue = in.Now, 0; !runs.Shifted {
			runs.Superseded = c.LastScheduled
		}
	case runs.Busy && !busy:
		runs.From = in.Now
	}
	runs.Schedule, runs.Busy, w.Runs = hash, busy, runs
	return runs
}

// runOverdue finds a run that outlasts its limit, and a CronJob whose runs keep holding up the next or being replaced by it.
func runOverdue(in Input, w *state.Workload) (r Result) {
	if w.Spec == nil || !w.IsBatch() || w.ScaledAway() {
		return r
	}
	found, overdue := overlapping(in, w, &r)
	if run, limit := w.Spec.Running, w.Spec.MaxRuntime; run != nil && limit > 0 && !run.Started.IsZero() && r.passed(w, run.Started.Add(limit)) {
		found, overdue = runFinding(incident.RunTooLong, run, run.Started.Add(limit)), true
		found.Facts.RunTime = limit
	}
	if !overdue {
		return r
	}
	if found.Trigger == "" {
		r.Failing = w.Open != nil && IgnoredBy(in, w, event.RunOverdue) == "" // It is between two such runs.
		return r
	}
	return lastResort(in, w, r, event.RunOverdue, func() Finding { return found })
}

func runFinding(shown incident.Symptom, run *snapshot.Run, at time.Time) Finding {
	return Finding{At: at, Trigger: run.UID + "/overdue", Facts: incident.Facts{Symptom: shown, Kind: state.KindJob, Name: run.Name}}
}

// overlapping counts the starts in a row that a CronJob's runs held up, or at which they were replaced unfinished.
// The finding is empty while no run shows it.
func overlapping(in Input, w *state.Workload, r *Result) (_ Finding, overdue bool) {
	c, runs := w.Spec.Cron, w.Runs
	if runs == nil || !w.Source.UnlistedSince(state.KindJob, w.Namespace).IsZero() {
		return Finding{}, false
	}
	run, needed := scheduledRun(w), min(in.Limits.OverdueRuns, maxOverdueRuns)
	if runs.UID != "" && (run == nil || run.UID != runs.UID) {
		endRun(in, w)
	}
	if in.Lookback != nil && c.Concurrency == "Replace" && !c.Edited {
		runs.Overdue = replacedBefore(w, needed)
	}
	overdue = runs.Overdue >= needed
	if run == nil {
		return Finding{}, overdue
	}
	runs.UID, runs.Created = run.UID, run.Created
	if c.Concurrency == "Replace" && overdue {
		return runFinding(incident.RunsReplaced, run, cmp.Or(run.Created, in.Now)), true
	}
	if c.Concurrency != "Forbid" {
		return Finding{}, overdue
	}
	// A run that was started late is given as long as one that was on time.
	s, slack := scheduleOf(w)
	due := c.LastScheduled
	if due.IsZero() || due.After(run.Created) {
		due = run.Created
	}
	lateness := run.Created.Sub(due) + slack + runs.Skipped
	if due = s.Next(due); due.IsZero() {
		return Finding{}, overdue
	}
	// Nor does any run count before its pod has had the usual time to start, however tight the schedule is.
	soonest := run.Created.Add(in.Limits.NeverReadyAfter + runs.Skipped)
	runs.Late = instant.Latest(due.Add(lateness), soonest)
	for held := runs.Overdue + 1; held < needed && !due.IsZero(); held++ {
		due = s.Next(due)
	}
	at := instant.Latest(due.Add(lateness), soonest)
	if due.IsZero() || !r.passed(w, at) {
		return Finding{}, overdue
	}
	found := runFinding(incident.RunBlocks, run, at)
	found.Facts.Schedule = c.Schedule
	return found, true
}

// replacedBefore counts, up to a limit, the runs that were due since one last ended, less the newest. For a CronJob that has
// never been suspended or rescheduled, those were replaced unfinished.
func replacedBefore(w *state.Workload, limit int) (replaced int) {
	c := w.Spec.Cron
	s, _ := scheduleOf(w)
	due := s.Next(instant.Latest(w.Spec.Created, c.LastEnded, w.LastSuccess))
	for ; replaced < limit && !due.IsZero() && due.Before(c.LastScheduled.Truncate(time.Minute)); due = s.Next(due) {
		replaced++
	}
	return replaced
}

// endRun counts the run that was last seen under way, and is no longer.
func endRun(in Input, w *state.Workload) {
	c, runs := w.Spec.Cron, w.Runs
	ended := instant.Latest(c.LastEnded, w.LastSuccess)
	finished := !ended.Before(runs.Created)
	if !finished {
		ended = in.Now
	}
	if c.Concurrency == "Replace" && !finished || c.Concurrency == "Forbid" && !runs.Late.IsZero() && ended.After(runs.Late) {
		runs.Overdue++
	} else {
		runs.Overdue = 0
	}
	runs.UID, runs.Created, runs.Late, runs.Skipped = "", time.Time{}, time.Time{}, 0
}
