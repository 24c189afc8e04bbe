package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/diagnose"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// diagnoseFailure asks why, each time that a failure is raised. A failure that lasts is raised again with every change in
// its pod or workload, so Events and attached facts that come late are seen.
func diagnoseFailure(step detect.Input, w *state.Workload, f *incident.Failure, parts []*incident.Part) {
	var p *state.Pod
	var run *state.CrashedRun
	if f.Pod != "" {
		if p = step.Pod(w.Cluster, f.PodUID); p == nil {
			return
		}
		if run = p.CrashedRun(f.Container); run != nil && run.Trigger != f.Trigger {
			run = nil
		}
	}
	if run == nil && (f.Crashed || f.Facts.Symptom == incident.ContainerEnded) {
		return // It is known only from an event, or from an older release's record.
	}
	answer := ask(step, w, p, f, run)
	for _, pt := range parts {
		w.Open.Diagnose(pt, f, answer)
	}
}

// diagnoseLog asks again once a crashed run's log has come. It returns the workload if that has an incident for it.
func diagnoseLog(step detect.Input, mem *state.Memory, cluster string, log *snapshot.Log) *state.Workload {
	p := mem.Pod(cluster, log.PodUID)
	if p == nil {
		return nil
	}
	if log.Running {
		return diagnoseRunning(step, p, log)
	}
	run := p.CrashedRun(log.Container)
	if run == nil || run.End.ID != log.ContainerID || !run.End.LogPending {
		return nil
	}
	run.End.LogPending = false
	run.Read(log.Text)
	run.End.Dependency = cmp.Or(log.Dependency, run.End.Dependency)
	mem.SavePod(p)
	w, pt := p.Workload, openPartOf(p)
	if pt == nil {
		return nil
	}
	f := &incident.Failure{
		Failure:  event.Failure{Cause: run.Cause, Pod: p.Name, PodUID: p.UID, Container: log.Container, At: run.End.FinishedAt},
		Revision: p.Revision,
	}
	answer := ask(step, w, p, f, run)
	answer.Revised = log.Text != "" && p.Snapshot != nil && run.Cause != event.StartFailed
	w.Open.Diagnose(pt, f, answer)
	return w
}

// diagnoseRunning lets the log of a run that goes on explain a failure that nothing else does.
func diagnoseRunning(step detect.Input, p *state.Pod, log *snapshot.Log) *state.Workload {
	w, pt := p.Workload, openPartOf(p)
	if pt == nil || pt.Diagnosis != nil || pt.Latest.Container != log.Container {
		return nil
	}
	f := &incident.Failure{
		Failure:  event.Failure{Cause: pt.Latest.Cause, Pod: p.Name, PodUID: p.UID, Container: log.Container, At: step.Now},
		Revision: p.Revision,
	}
	result := diagnose.StillRunning(gather(step, w, p, f, p.CrashedRun(log.Container)), log)
	if result == nil {
		return nil
	}
	w.Open.Diagnose(pt, f, &incident.Answer{Diagnosis: &result.Diagnosis, Commands: result.Commands})
	return w
}

// openPartOf is nil unless the pod belongs to its workload's open incident.
func openPartOf(p *state.Pod) *incident.Part {
	if open := p.Workload.Open; open != nil && open.ID == p.Incident {
		return open.PartWith(p.LastLabels())
	}
	return nil
}

// ask has the rules judge a failure. The pod and the run may be nil.
func ask(step detect.Input, w *state.Workload, p *state.Pod, f *incident.Failure, run *state.CrashedRun) *incident.Answer {
	answer := &incident.Answer{}
	if run != nil {
		answer.Crashed, answer.LogRead, answer.LogPending = true, run.Log.Line != "", run.End.LogPending
	}
	if result := diagnose.Diagnose(gather(step, w, p, f, run)); result != nil {
		answer.Diagnosis, answer.Commands = &result.Diagnosis, result.Commands
	}
	return answer
}

// gather collects what is known of a failure.
func gather(step detect.Input, w *state.Workload, p *state.Pod, f *incident.Failure, run *state.CrashedRun) *diagnose.Input {
	in := &diagnose.Input{Now: step.Now, Cause: f.Cause, Message: f.Facts.Message, Namespace: w.Namespace, Ref: w.Ref, Workload: w.Spec}
	in.Began = firstFailure(w.Open, f)
	if len(w.Nodes) > 0 {
		in.Node = &w.Nodes[len(w.Nodes)-1].Snapshot
	}
	warnings := w.Warnings
	if p != nil {
		in.Pod, in.WasReady, warnings = p.Snapshot, p.WasReady, p.Warnings
		if t := p.Termination; t != nil && t.Cause == f.Cause {
			// An eviction's Event comes ahead of the pod's own status.
			in.Message, in.EvictedFrom = cmp.Or(t.Message, in.Message), t.Node
		}
	}
	if in.Pod != nil {
		if i := slices.IndexFunc(in.Pod.Containers, func(c snapshot.Container) bool { return c.Name == f.Container }); i >= 0 {
			in.Container = &in.Pod.Containers[i]
		}
	}
	for _, warned := range warnings {
		if step.Now.Sub(warned.Last) < state.WarningLife {
			in.Warnings = append(in.Warnings, diagnose.Warning{
				Reason: warned.Reason, Container: warned.Container, Message: warned.Message, Count: warned.Count, First: warned.First, Last: warned.Last,
			})
		}
	}
	if run != nil {
		in.End, in.Runs, in.Log = &run.End, run.Lengths, run.Log
	}
	return in
}

// firstFailure is earlier than the incident's opening where a state had to last before it counted.
func firstFailure(inc *incident.Incident, f *incident.Failure) time.Time {
	// A crash is dated in whole seconds by its node's clock, so a time that is only just earlier says nothing new.
	const nodeClockSlack = 3 * time.Second
	first := inc.OpenedAt
	note := func(at time.Time) {
		if !at.IsZero() && at.Before(first) && inc.OpenedAt.Sub(at) > nodeClockSlack {
			first = at
		}
	}
	note(f.At)
	for i := range inc.ByLabels {
		for j := range inc.ByLabels[i].Failures {
			note(inc.ByLabels[i].Failures[j].At)
		}
	}
	return first
}
