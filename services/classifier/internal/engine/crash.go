package engine

import (
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// reviewContainerEnds judges each of a pod's pending ends, in order. With hurry set it waits for nothing.

func (e *Engine) reviewContainerEnds(p *state.Pod, f *snapshot.Pod, hurry bool) {
	for i := range f.Containers {
		c := &f.Containers[i]
		for h := p.Container(c.Name).History; h != nil && len(h.Pending) > 0; {
			decided := detect.ContainerEnd(e.step.ForPod(p), p, f, c, h, hurry)
			if recheckPod(p, decided.WaitUntil) {
				break
			}
			x := h.TakePending(decided.Cause, decided.QuickExits)
			switch {
			case decided.Cause != "":
				e.reportCrash(p, f, c, x, decided)
			case decided.Finished:
				h.LastCrash = nil
			case !x.Old:
				e.mem.AddVerdict(p.Workload, e.step.Now, record.Verdict{Pod: p.Name, Container: c.Name, Seen: explain.End(x), Rule: decided.Rule})
			}
		}
	}
}

// reportCrash emits the crash event for an end, and enters it in the workload's incident.
func (e *Engine) reportCrash(p *state.Pod, f *snapshot.Pod, c *snapshot.Container, x *state.End, decided detect.Decision) {
	in := e.step.ForPod(p)
	found, matters := detect.Crash(in, p, f, c, x, decided.Cause)
	if !matters {
		return
	}
	w, h, fail := p.Workload, p.Container(c.Name).History, explain.Failure(&found)
	fail.Observed = x.Seen
	counts := decided.Cause != event.NodeLost // The node's incident covers the others.
	if counts && detect.Tolerated(p, f) {
		counts, decided.Rule = false, "its Job's podFailurePolicy ignores this end, so it opens no incident"
	}
	if counts {
		h.LastCrash = new(*fail)
		h.NoteCrash(x, fail)
	}
	if why, until := detect.Ignored(in, p, fail.Cause); why != "" {
		h.Unreported = 0
		recheckPod(p, until)
		e.mem.AddVerdict(w, e.step.Now, record.Verdict{Pod: p.Name, Container: c.Name, Seen: explain.End(x), Rule: why})
		return
	}
	if f.Static && x.Old && !p.FirstSight && x.FinishedAt.Before(f.Created) {
		return // The last mirror pod showed it.
	}

	e.mem.AddVerdict(w, e.step.Now, record.Verdict{Pod: p.Name, Container: c.Name, Seen: explain.End(x), Rule: decided.Rule, Cause: decided.Cause})
	crash := newCrash(p, f, c, x, fail)
	crash.MissedRestarts, h.Unreported, fail.Crashed = h.Unreported, 0, true
	if counts && e.raisePod(p, fail) {
		h.LastCrash.Crashed = true
		crash.PodCount, crash.InstanceCount = e.mem.CountCrash(p, fail.Cause)
		w.Open.CountMissed(fail.Labels, crash.MissedRestarts)
		w.Open.CountCrash(fail, &x.End, x.Log, x.Seen.Add(in.Limits.LogWait))
		grade(in.For(w), w)
		crash.IncidentID, crash.Severity = w.Open.ID, w.Open.Severity
	}
	held := state.HeldCrash{Event: event.Event{ID: fail.Trigger, Type: event.TypeCrash, Time: e.step.Now, Crash: crash}}
	if counts {
		held.Log, held.LogPending = h.Crashed.Log, x.LogPending
	}
	emitCrash(e, w, held, x.Seen.Add(in.Limits.LogWait))
}

func newCrash(p *state.Pod, f *snapshot.Pod, c *snapshot.Container, x *state.End, fail *incident.Failure) *event.Crash {
	crash := &event.Crash{
		About: p.Workload.About(), Pod: p.Name, PodUID: p.UID, InstanceIndex: p.Index, Revision: p.Revision, Node: f.Node.Name,
		Container: c.Name, ContainerID: x.ContainerID(), Image: c.Image, Reason: x.Reason,
		RestartCount: x.Count, Run: x.Run, StartedAt: x.StartedAt, FinishedAt: x.FinishedAt,
		Severity: event.Info, InstanceCount: 1, PodCount: 1,
	}
	crash.Labels, crash.Cause, crash.Summary = p.Workload.CompleteLabels(x.LabelsIn(f)), fail.Cause, fail.Summary
	if !x.Unrecorded && !x.Vanished() && !x.Overwritten() && !x.Interrupted() {
		crash.ExitCode, crash.Signal = new(x.ExitCode), explain.SignalName(&fail.Facts)
	}
	return crash
}

// reviewCrashed keeps a crash in force until its container is ready again.
func (e *Engine) reviewCrashed(in detect.Input, p *state.Pod) (failing, excused bool) {
	for i := range p.Snapshot.Containers {
		c := &p.Snapshot.Containers[i]
		h := p.Container(c.Name).History
		switch {
		case h == nil || h.LastCrash == nil || !p.Is(state.IsLive):
		case c.Role == snapshot.Init && c.Ended != nil && c.Ended.ExitCode == 0:
			h.LastCrash = nil
		case c.Running && c.Ready && c.Role != snapshot.Init && !detect.BetweenCrashes(in, c):
			h.LastCrash = nil
			if pt := openPartOf(p); pt != nil {
				pt.Note(e.step.Now, explain.RunningAgain(p.Name, c.Name))
			}
		case e.raisePod(p, new(*h.LastCrash)):
			failing = true
		case in.Tuning.Ignores(h.LastCrash.Cause) != nil:
			excused = true
		}
	}
	return failing, excused
}
