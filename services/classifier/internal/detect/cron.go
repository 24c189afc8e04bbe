package detect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/schedule"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// maxOverdueRuns bounds the work that a policy's overdueRuns can ask for.
const maxOverdueRuns = 1000

// scheduleOf returns a CronJob's schedule, and how much later than that a Job may be due for all that we know.
func scheduleOf(c *snapshot.Cron) (_ schedule.Schedule, slack time.Duration) {
	s, shifted := schedule.Parse(c.Schedule, c.TimeZone).Fitting(c.LastScheduled)
	if shifted {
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
	s, slack := scheduleOf(c)
	due := s.Next(state.Latest(runs.From, c.LastScheduled, c.LastStarted))
	if blind := w.Source.Blind; due.After(blind.From) && !due.After(blind.Until) && !due.Equal(runs.Missed) {
		runs.From, due = blind.Until, s.Next(blind.Until)
	}
	if due.IsZero() {
		return r
	}
	limit := due.Add(in.Limits.ScheduleMissedAfter)
	if c.StartingDeadline != nil {
		// Its owner lets it start that late, unless the next is due first and takes its place.
		allowed := due.Add(*c.StartingDeadline)
		if next := s.Next(due).Add(in.Limits.ScheduleMissedAfter); next.After(due) && next.Before(allowed) {
			allowed = next
		}
		limit = state.Latest(limit, allowed)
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
			runs.From = state.Latest(w.Spec.Created, c.LastEnded, w.Spec.LastSuccess)
		}
		if inc := w.Open; inc != nil && slices.Contains(inc.Causes, event.ScheduleMissed) {
			// The memory was lost, or the CronJob was out of sight. What it missed stays missed until it starts a Job.
			runs.From, runs.Missed = inc.LastFailure.Add(-time.Second), inc.LastFailure
		}
	case runs.Schedule != hash:
		runs.From, runs.Overdue = in.Now, 0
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
		r.Failing = w.Open != nil && w.IgnoredBy() == "" // It is between two such runs.
		return r
	}
	return lastResort(w, r, event.RunOverdue, func() Finding { return found })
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
	s, slack := scheduleOf(c)
	due := c.LastScheduled
	if due.IsZero() || due.After(run.Created) {
		due = run.Created
	}
	lateness := run.Created.Sub(due) + slack
	if due = s.Next(due); due.IsZero() {
		return Finding{}, overdue
	}
	runs.Late = due.Add(lateness)
	for held := runs.Overdue + 1; held < needed && !due.IsZero(); held++ {
		due = s.Next(due)
	}
	if due.IsZero() || !r.passed(w, due.Add(lateness)) {
		return Finding{}, overdue
	}
	found := runFinding(incident.RunBlocks, run, due.Add(lateness))
	found.Facts.Schedule = c.Schedule
	return found, true
}

// endRun counts the run that was last seen under way, and is no longer.
func endRun(in Input, w *state.Workload) {
	c, runs := w.Spec.Cron, w.Runs
	ended := state.Latest(c.LastEnded, w.LastSuccess)
	finished := !ended.Before(runs.Created)
	if !finished {
		ended = in.Now
	}
	if c.Concurrency == "Replace" && !finished || c.Concurrency == "Forbid" && !runs.Late.IsZero() && ended.After(runs.Late) {
		runs.Overdue++
	} else {
		runs.Overdue = 0
	}
	runs.UID, runs.Created, runs.Late = "", time.Time{}, time.Time{}
}
