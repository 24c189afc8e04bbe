package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// judgeWorkload raises the causes that no pod shows, and reports whether any is in force.
func (e *Engine) judgeWorkload(w *workload) bool {
	w.Warnings = slices.DeleteFunc(w.Warnings, func(warned warning) bool { return workloadDue(w, warned.Last.Add(warningLife)) })
	e.judgeFailedRun(w)
	return slices.Contains([]bool{e.judgeCreation(w), e.judgeStranding(w), e.judgeWorkloadWarnings(w), e.judgeAlarms(w), e.judgeNodes(w)}, true)
}

// lasting runs the timer of one of a workload's states.
func (e *Engine) lasting(since *time.Time, holds bool, objectTime time.Time) bool {
	if !holds {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = e.began(e.step.firstList, objectTime)
	}
	return holds
}

// judgeFailedRun covers a Job that gave up with no pod left to say why.
func (e *Engine) judgeFailedRun(w *workload) {
	if w.Spec == nil || w.Spec.FailedRun == nil || w.Spec.FailedRun.UID == w.JudgedRun {
		return
	}
	run := w.Spec.FailedRun
	fail := describeFailedRun(run)
	e.lasting(&w.Since.RunFailed, true, run.At)
	// The Job's watch can overtake the pods', and a pod's end says more.
	if fail.Cause != event.DeadlineExceeded && w.Open == nil && !e.step.firstList && !workloadDue(w, w.Since.RunFailed.Add(e.limits().ExplainWait)) {
		return
	}
	w.JudgedRun, w.Since.RunFailed = run.UID, time.Time{}
	over := e.step.now.Sub(run.At) >= e.limits().ExpireAfter || w.succeededSince(run.At)
	switch {
	case over && !run.At.IsZero() && (e.options.Lookback == nil || !e.recent(run.At)):
	case w.Open != nil && fail.Cause != event.DeadlineExceeded:
		w.Open.Fatal = true
		if len(w.Open.ByLabels) > 1 {
			fail.Summary = "Job " + run.Name + " failed." // The controller's message can quote one of the pods.
		}
		for i := range w.Open.ByLabels {
			w.Open.ByLabels[i].note(e.step.now, fail.Summary)
		}
	case e.raise(w, fail):
		w.Open.Fatal = true
	}
}

func (e *Engine) judgeCreation(w *workload) bool {
	warned := findWarning(w.Warnings, "", "FailedCreate")
	fail := &failure{Failure: event.Failure{Cause: event.CreateFailed, Summary: fmt.Sprintf("%s %s cannot create pods.", w.Ref.Kind, w.Ref.Name)}}
	holds := false
	switch {
	case w.Spec != nil && w.Spec.CreateFailure != nil:
		holds, fail.At, fail.Hint = true, w.Spec.CreateFailure.Since, w.Spec.CreateFailure.Message
	case warned != nil:
		// A pod created since shows that the obstacle has gone.
		holds = w.mayLackPods() && w.NewestPod.Before(warned.At)
		fail.At, fail.Hint = warned.First, warned.Message
	}
	if !e.lasting(&w.Since.Uncreated, holds, fail.At) || !workloadDue(w, w.Since.Uncreated.Add(e.limits().StuckAfter)) {
		return false
	}
	fail.Trigger = fmt.Sprint("create/", fail.At.Unix())
	if warned != nil {
		fail.Events = []event.KubeEvent{warned.kubeEvent()}
		fail.Trigger = fmt.Sprint("create/", warned.UID, "/", warned.Count)
	}
	fail.At, fail.Hint = w.Since.Uncreated, sentence("The controller says", fail.Hint)
	return e.raise(w, fail)
}

// judgeStranding opens a workload's own incident when a lost node has long left it with no ready pod.
func (e *Engine) judgeStranding(w *workload) bool {
	if w.count.stranded == 0 || w.count.ready > 0 || w.isBatch() {
		w.Since.Stranded = time.Time{}
		return false
	}
	if w.Open != nil && w.Open.CausedBy != nil {
		return true
	}
	if !w.Since.Stranded.IsZero() && !workloadDue(w, w.Since.Stranded.Add(e.limits().StrandedAfter)) {
		return false
	}
	var first *pod
	for p := range w.pods {
		if p.is(isStranded) && p.Facts != nil && (first == nil || p.Name < first.Name) {
			first = p
		}
	}
	if first == nil {
		return false
	}
	e.lasting(&w.Since.Stranded, true, first.Facts.Ready.Since)
	if !workloadDue(w, w.Since.Stranded.Add(e.limits().StrandedAfter)) {
		return false
	}
	node := first.Facts.Node.Name
	e.savePod(first)
	return e.raisePod(first, &failure{
		Failure: event.Failure{Cause: event.NodeLost, At: w.Since.Stranded, Summary: fmt.Sprintf("No pod has been ready since node %s was lost.", node)},
		Trigger: fmt.Sprint(first.UID, "/stranded/", first.Facts.Ready.Since.Unix()), Node: node,
	})
}

func (e *Engine) judgeWorkloadWarnings(w *workload) bool {
	unready := w.Spec != nil && w.longRunning() && w.count.ready < w.wanted()
	if !e.lasting(&w.Since.Unready, unready && len(w.Warnings) > 0, w.NewestPod) || w.count.failing > 0 {
		return false
	}
	warned := e.persistentWarning(w.Warnings, w.Since.Unready)
	return warned != nil && e.raise(w, &failure{
		Failure: event.Failure{
			Cause: event.WarningPersisted, At: warned.First,
			Summary: sentence(fmt.Sprintf("%s %s is not ready and keeps reporting %s", w.Ref.Kind, w.Ref.Name, warned.Reason), warned.Message),
		},
		Trigger: fmt.Sprint(warned.UID, "/", warned.Count), Events: []event.KubeEvent{warned.kubeEvent()},
	})
}
