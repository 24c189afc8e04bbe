package detect

import (
	"cmp"
	"regexp"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// stopWait is how long the end of a container that the kubelet stopped waits for the pod's status to say why.
const stopWait = time.Minute

// shutdownWait is how long an end on a leaving node waits for the node to be found down, which takes its controller up to a minute.
const shutdownWait = 90 * time.Second

// wipeWait is how long a container that vanished waits for its node to show a new boot id, or the node's other pods the same.
const wipeWait = 30 * time.Second

// Decision is what a container's end turns out to be.
type Decision struct {
	// Cause is empty for an end that is no crash.
	Cause event.Cause
	// Rule says why, for "crashfeed why".
	Rule string
	// Finished is true if the container has done its work.
	Finished bool
	// QuickExits is the container's count of quick clean exits in a row, after this end.
	QuickExits int
	// WaitUntil is set, and nothing else, while it is too early to say.
	WaitUntil time.Time
}

// ContainerEnd decides the oldest of a container's pending ends. With hurry set it waits for nothing.
// The cases go from the surest evidence to the weakest.
func ContainerEnd(in Input, p *state.Pod, f *snapshot.Pod, c *snapshot.Container, h *state.History, hurry bool) Decision {
	x := &h.Pending[0]
	mayWait := !hurry && !x.Old && len(h.Pending) == 1 && in.Lookback == nil
	forStatus, forEvent := x.Seen.Add(stopWait), x.Seen.Add(in.Limits.ExplainWait)
	k := h.KillFor(x)
	stopped := k != nil && k.Kind == state.ForStop
	is := func(cause event.Cause, rule string) Decision {
		return Decision{Cause: cause, Rule: rule, QuickExits: h.QuickExits}
	}

	switch ended := p.TerminationIn(f); {
	case x.Routine != "":
		return is("", x.Routine)
	case x.Cause == event.NodeLost:
		return is(x.Cause, "its node restarted or was lost; the node's incident covers it")
	case x.Cause == "" && p.PlannedOutage && (f.Node.Down || p.Rebooted.After(x.Seen)):
		return is("", plannedOutage)
	case x.Cause == "" && x.Vanished() && (f.Node.Wiped || !p.Rebooted.Before(x.Seen)) && ended == nil && !f.Terminal():
		return is(event.NodeLost, "its node restarted; the node's incident covers it")
	case ended != nil && x.Current && x.ExitCode == 0 && x.Cause == "":
		return is("", "it stopped cleanly when the kubelet ended the pod")
	case ended != nil && x.Current && (stopped || x.LooksStopped()):
		return is(ended.Cause, "the kubelet ended the pod")
	case k != nil && k.Kind == state.ForChange:
		return is("", "its image or resources were changed")
	case stopped && (f.Terminal() || state.StopRequest(f) != "" || !p.Present):
		return is("", "the kubelet stopped the pod on request")
	case stopped && !c.Running && mayWait && in.Now.Before(forStatus):
		return Decision{WaitUntil: forStatus}
	case x.Cause != "":
		return is(x.Cause, "the container's status says so")
	case k != nil && !stopped:
		return is(k.Kind.Cause(), "a Killing Event says so")
	case (c.ResizeRequested || x.LooksStopped() && c.Role != snapshot.Init && (c.Liveness != "" || c.Startup != "" || c.PostStart)) && mayWait && in.Now.Before(forEvent):
		return Decision{WaitUntil: forEvent}
	case f.Node.Leaving && c.Ended != nil && restartsAfter(f, c, x.ExitCode) && p.Is(state.IsLive) && mayWait && in.Now.Before(x.Seen.Add(shutdownWait)):
		// A kubelet that lives on restarts it, or backs off, within seconds, and that ends this wait.
		return Decision{WaitUntil: x.Seen.Add(shutdownWait)}
	case x.Vanished() && p.Is(state.IsLive) && mayWait && in.Now.Before(x.Seen.Add(wipeWait)):
		return Decision{WaitUntil: x.Seen.Add(wipeWait)}
	case causeByProbeCount(p, c, x) != "":
		return is(causeByProbeCount(p, c, x), "its probe has failed just often enough to explain every restart")
	case h.CauseByPattern(x) != "":
		return is(h.CauseByPattern(x), "it ended like its last probe or hook kill")
	case x.Unrecorded, x.Vanished():
		return is(event.Restarted, "it is gone and no record says why")
	case x.ExitCode != 0:
		return is(event.AbnormalExit, "a non-zero exit that nobody asked for")
	}
	return cleanExit(in, f, c, h)
}

func cleanExit(in Input, f *snapshot.Pod, c *snapshot.Container, h *state.History) Decision {
	x, quickExits := &h.Pending[0], h.QuickExits
	if !restartsAfter(f, c, 0) || f.Terminal() {
		return Decision{Rule: "it finished its work", Finished: true, QuickExits: quickExits}
	}
	// Each run gives a pod new time to become ready, so runs that all end before it is must count here.
	ran, timed := x.RunTime()
	neverReady := !f.Ready.True && !f.Ready.Since.IsZero() && !f.Ready.Since.After(x.StartedAt) && ran < backOffReset
	if timed && ran >= in.Limits.QuickExit && !neverReady {
		if ran < backOffReset && heldDown(in, c, x, h.CleanExits+1) {
			return Decision{Cause: event.ExitLoop, Rule: "it exits cleanly so often that the kubelet's back-off keeps it down"}
		}
		return Decision{Rule: "a clean exit after a long run"}
	}
	quickExits += 1 + x.Missed
	// On first sight the count stands in for the exits that we did not see, while the kubelet backs off.
	if x.Old && c.Waiting != nil && c.Waiting.Reason == "CrashLoopBackOff" {
		quickExits = max(quickExits, x.Run+1)
	}
	if quickExits < in.Limits.ExitLoopCount {
		return Decision{Rule: "a clean exit, not yet exitLoopCount quick ones in a row", QuickExits: quickExits}
	}
	return Decision{Cause: event.ExitLoop, Rule: "it keeps exiting cleanly although it should stay up", QuickExits: quickExits}
}

// backOff matches the delay in the message of a CrashLoopBackOff.
var backOff = regexp.MustCompile(`back-off (\w+) restarting`)

// heldDown reports whether a container's clean exits have made the kubelet wait so long to restart it that it counts as down.
func heldDown(in Input, c *snapshot.Container, x *state.End, inARow int) bool {
	held := x.HeldBack
	if x.Old && c.Running {
		inARow, held = x.Run+1, c.StartedAt.Sub(x.FinishedAt)
	} else if x.Old && c.Waiting != nil && c.Waiting.Reason == "CrashLoopBackOff" {
		inARow, held = x.Run+1, x.Seen.Sub(x.FinishedAt)
		if said := backOff.FindStringSubmatch(c.Waiting.Message); said != nil {
			delay, _ := time.ParseDuration(said[1]) // An unreadable one is zero.
			held = max(held, delay)
		}
	}
	return inARow >= in.Limits.ExitLoopCount && held >= in.Limits.UnreadyAfter
}

// causeByProbeCount finds a loop of probe kills whose Killing Events were dropped. Each kill takes failureThreshold failures,
// so in such a loop the Warning's count keeps step with the restarts, but for the few that the kubelet has yet to write.
func causeByProbeCount(p *state.Pod, c *snapshot.Container, x *state.End) event.Cause {
	ran, timed := x.RunTime()
	if !timed || c.RestartCount < manySpells {
		return ""
	}
	for _, w := range p.Warnings {
		cause, probe := event.LivenessProbeFailed, c.LivenessSettings
		if w.Probe == "Startup" {
			cause, probe = event.StartupProbeFailed, c.StartupSettings
		} else if w.Probe != "Liveness" {
			continue
		}
		perKill := int(probe.FailureThreshold)
		soonest := (time.Duration(probe.InitialDelay) + time.Duration(perKill-1)*time.Duration(probe.Period)) * time.Second
		inStep := 10*w.Count >= 9*perKill*c.RestartCount && w.Count <= perKill*(c.RestartCount+2)
		if w.Container == c.Name && inStep && ran >= soonest && ran < backOffReset+soonest && x.StartedAt.Sub(w.At) < time.Hour {
			return cause
		}
	}
	return ""
}

// Crash gathers the facts of an end that ContainerEnd gave a cause. It is false for an end from before we first looked
// that is no part of what is wrong now.
func Crash(in Input, p *state.Pod, f *snapshot.Pod, c *snapshot.Container, x *state.End, cause event.Cause) (Finding, bool) {
	if x.Old && !stillMatters(in, p, f, x) {
		return Finding{}, false
	}
	found := Finding{
		Cause: cause, Pod: p, Container: c.Name, At: cmp.Or(x.FinishedAt, x.Seen), Facts: containerFacts(incident.ContainerEnded, f, c),
		Trigger: state.Digest(p.Workload.Cluster, p.UID, c.Name, x.ID), Labels: p.Workload.Observed(x.LabelsIn(f)),
		HasLog: !x.Unrecorded && !x.Overwritten() && cause != event.StartFailed && !incident.EndsWholePod(cause),
	}
	seen := &found.Facts
	seen.Reason, seen.Message, seen.ExitCode, seen.Signal = x.Reason, x.Message, x.ExitCode, x.Signal
	if ran, timed := x.RunTime(); timed {
		seen.RunTime = ran
	}
	switch ended := p.TerminationIn(f); {
	case cause == event.LivenessProbeFailed:
		seen.Probe, seen.Message = c.Liveness, p.ProbeOutput(c.Name, "Liveness")
	case cause == event.StartupProbeFailed:
		seen.Probe, seen.Message = c.Startup, p.ProbeOutput(c.Name, "Startup")
	case cause == event.HookFailed:
		seen.Message = p.WarningText(c.Name, "FailedPostStartHook")
		if c.Waiting != nil && waitingCause(c.Waiting.Reason) == event.HookFailed {
			seen.Message = cmp.Or(c.Waiting.Message, seen.Message)
		}
	case incident.EndsWholePod(cause) && ended != nil:
		seen.Reason, seen.Message = ended.Reason, ended.Message
	}
	return found, true
}

// stillMatters reports whether an end from before we first looked is part of what is wrong now.
func stillMatters(in Input, p *state.Pod, f *snapshot.Pod, x *state.End) bool {
	if f.Terminal() {
		return (x.Current || in.recent(x.FinishedAt)) && podEndMatters(in, p, instant.Latest(x.FinishedAt, p.Created))
	}
	return in.recent(x.FinishedAt) || x.Current && p.Is(state.IsLive)
}
