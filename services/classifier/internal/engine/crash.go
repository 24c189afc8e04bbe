package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// stopWait is how long the end of a container that the kubelet stopped waits for the pod's status to say why.
const stopWait = time.Minute

// verdict is a cause, or the reason why an end is no crash. The zero value means that it is too early to say.
type verdict struct {
	cause event.Cause
	rule  string
}

// judgeEnds gives each queued end its verdict, in order. With now set it waits for nothing.
func (e *Engine) judgeEnds(p *pod, f *snapshot.Pod, now bool) {
	for i := range f.Containers {
		c := &f.Containers[i]
		h := p.container(c.Name).Past
		for h != nil && len(h.Pending) > 0 {
			x := &h.Pending[0]
			k := h.killFor(x)
			v := e.judgeEnd(p, f, c, h, k, now || len(h.Pending) > 1 || e.options.Lookback != nil)
			if v == (verdict{}) {
				break
			}
			h.retireKills(x, k)
			e.applyVerdict(p, f, c, h, v)
			if h.Pending = h.Pending[1:]; len(h.Pending) == 0 {
				h.Pending = nil
			}
		}
	}
}

func (e *Engine) judgeEnd(p *pod, f *snapshot.Pod, c *snapshot.Container, h *past, k *kill, now bool) verdict {
	x := &h.Pending[0]
	waiting := func(wait time.Duration) bool {
		if deadline := x.Seen.Add(wait); !now && !x.History && e.step.now.Before(deadline) {
			p.workload.source.agenda.wakePod(p, deadline)
			return true
		}
		return false
	}
	stopped := k != nil && k.Kind == forStop
	switch d := p.doom(f); {
	case x.Routine != "":
		return verdict{rule: x.Routine}
	case x.Cause == event.NodeLost:
		return verdict{x.Cause, "its node restarted or was lost; the node's incident covers it"}
	case d != nil && x.Current && x.ExitCode == 0 && x.Cause == "":
		return verdict{rule: "it stopped cleanly when the kubelet ended the pod"}
	case d != nil && x.Current && (stopped || x.looksStopped()):
		return verdict{d.Cause, "the kubelet ended the pod"}
	case k != nil && k.Kind == forChange:
		return verdict{rule: "its image or resources were changed"}
	case stopped && (f.Terminal() || dismissal(f) != "" || !p.Present):
		return verdict{rule: "the kubelet stopped the pod on request"}
	case stopped && !c.Running && waiting(stopWait):
		return verdict{}
	case x.Cause != "":
		return verdict{x.Cause, "the container's status says so"}
	case k != nil && !stopped:
		return verdict{k.Kind.cause(), "a Killing Event says so"}
	case x.looksStopped() && c.Role != snapshot.Init && (c.Liveness != "" || c.Startup != "" || c.PostStart) && waiting(e.limits().ExplainWait):
		return verdict{}
	case h.habit(x) != "":
		return verdict{h.habit(x), "it ended like its last probe or hook kill"}
	case x.Unrecorded, x.Reason == "ContainerStatusUnknown":
		return verdict{event.Restarted, "it is gone and no record says why"}
	case x.ExitCode != 0:
		return verdict{event.AbnormalExit, "a non-zero exit that nobody asked for"}
	}
	return e.judgeCleanExit(f, c, h, x)
}

func (e *Engine) judgeCleanExit(f *snapshot.Pod, c *snapshot.Container, h *past, x *end) verdict {
	if !restartsAfter(f, c, 0) || f.Terminal() {
		return verdict{rule: ruleFinished}
	}
	if ran, timed := x.runTime(); timed && ran >= e.limits().QuickExit {
		h.QuickExits = 0
		return verdict{rule: "a clean exit after a long run"}
	}
	h.QuickExits += 1 + x.Missed
	// On first sight the count stands in for the exits that we did not see, while the kubelet backs off.
	if x.History && c.Waiting != nil && c.Waiting.Reason == "CrashLoopBackOff" {
		h.QuickExits = max(h.QuickExits, x.Run+1)
	}
	if h.QuickExits < e.limits().ExitLoopCount {
		return verdict{rule: "a clean exit, not yet exitLoopCount quick ones in a row"}
	}
	return verdict{event.ExitLoop, "it keeps exiting cleanly although it should stay up"}
}

const ruleFinished = "it finished its work"

func (e *Engine) applyVerdict(p *pod, f *snapshot.Pod, c *snapshot.Container, h *past, v verdict) {
	x, w := &h.Pending[0], p.workload
	h.Owed += x.Missed
	switch v.cause { //nolint:exhaustive // Only kills by the kubelet leave a likeness.
	case "":
		if v.rule == ruleFinished {
			h.Down = nil
		} else if !x.History {
			e.note(w, p, c.Name, describeEnd(x), v.rule, "")
		}
		return
	case event.LivenessProbeFailed, event.StartupProbeFailed, event.HookFailed:
		h.rememberKill(x, v.cause)
	}
	if x.History && !e.stillMatters(p, f, x) {
		return
	}

	fail := describeCrash(p, f, c, x, v.cause)
	fail.Trigger, fail.Labels = digest(w.Cluster, p.UID, c.Name, x.ID), w.observed(f.Labels)
	if fail.At.IsZero() {
		fail.At = x.Seen
	}
	if v.cause != event.NodeLost {
		down := *fail
		h.Down = &down
	}
	if why := e.excuse(p); why != "" {
		h.Owed = 0
		e.note(w, p, c.Name, describeEnd(x), why, "")
		return
	}
	if f.Static && x.History && !p.FirstSight && x.FinishedAt.Before(f.Created) {
		return // The last mirror pod showed it.
	}

	e.note(w, p, c.Name, describeEnd(x), v.rule, v.cause)
	crash := newCrash(p, f, c, x, fail)
	crash.MissedRestarts, h.Owed = h.Owed, 0
	fail.Crashed = true
	if v.cause != event.NodeLost && e.raisePod(p, fail) {
		h.Down.Crashed = true
		e.countCrash(p, crash, x)
	}
	e.tell(event.Event{ID: fail.Trigger, Type: event.TypeCrash, Time: e.step.now, Crash: crash})
}

// stillMatters reports whether an end from before we first looked is part of what is wrong now.
func (e *Engine) stillMatters(p *pod, f *snapshot.Pod, x *end) bool {
	if f.Terminal() {
		return (x.Current || e.recent(x.FinishedAt)) && e.deathMatters(p, latest(x.FinishedAt, p.Created))
	}
	return e.recent(x.FinishedAt) || x.Current && p.is(isLive)
}

func newCrash(p *pod, f *snapshot.Pod, c *snapshot.Container, x *end, fail *failure) *event.Crash {
	crash := &event.Crash{
		About: p.workload.about(), Pod: p.Name, PodUID: p.UID, InstanceIndex: p.Index, Revision: p.Revision, Node: f.Node.Name,
		Container: c.Name, ContainerID: x.containerID(), Image: c.Image, Reason: x.Reason,
		RestartCount: x.Count, Run: x.Run, StartedAt: x.StartedAt, FinishedAt: x.FinishedAt,
		Severity: event.Info, InstanceCount: 1, PodCount: 1,
	}
	crash.Labels, crash.Cause, crash.Summary = p.workload.completeLabels(f.Labels), fail.Cause, fail.Summary
	if !x.Unrecorded && x.Reason != "ContainerStatusUnknown" && !x.Interrupted() {
		crash.ExitCode, crash.Signal = new(x.ExitCode), signalName(x)
	}
	return crash
}

// countCrash enters a crash in the open incident, and gives it the absolute counts that Kubernetes Events need.
func (e *Engine) countCrash(p *pod, crash *event.Crash, x *end) {
	w := p.workload
	inc := w.Open
	inc.CrashCount++
	if p.Crashes == nil {
		p.Crashes = map[event.Cause]int{}
	}
	p.Crashes[crash.Cause]++
	t := e.tally(w, crash.Cause, crash.InstanceIndex)
	t.Count++
	crash.IncidentID, crash.PodCount, crash.InstanceCount = inc.ID, p.Crashes[crash.Cause], t.Count
	p.set(isFailing, p.is(isLive))
	e.grade(w)
	crash.Severity = inc.Severity

	pt := inc.partWith(p.Labels)
	if pt == nil {
		return
	}
	if pt.CrashCount++; crash.Cause != pt.Cause || pt.Evidence.Log != "" && !pt.LogIsMessage {
		return
	}
	if crash.Cause == event.AbnormalExit && pt.Evidence.Log == "" {
		pt.setLog(x.Message)
		pt.LogIsMessage = x.Message != ""
	}
	pt.setLog(x.Log)
	if x.LogPending && pt.AwaitedLog == "" {
		pt.AwaitedLog, inc.HoldUntil = x.ID, cmp.Or(inc.HoldUntil, x.Seen.Add(e.limits().LogWait))
	}
}

func (e *Engine) observeLog(src *source, log *snapshot.Log) {
	p := e.pods[podKey{src.Cluster, log.PodUID}]
	if p == nil {
		return
	}
	if h := p.container(log.Container).Past; h != nil {
		if i := slices.IndexFunc(h.Pending, func(x end) bool { return x.ID == log.ContainerID }); i >= 0 {
			h.Pending[i].Log, h.Pending[i].LogPending = log.Text, false
			e.savePod(p)
		}
	}
	inc := p.workload.Open
	if inc == nil {
		return
	}
	for i := range inc.ByLabels {
		pt := &inc.ByLabels[i]
		if pt.AwaitedLog != log.ContainerID || log.ContainerID == "" {
			continue
		}
		pt.AwaitedLog = ""
		pt.setLog(log.Text)
		if log.Text != "" && len(inc.ByLabels) > 1 {
			inc.addNews(pt) // It may have gone out without its log, when the wait for another part's ended.
		}
		inc.stopHolding()
		e.touch(p.workload)
	}
}
