package detect

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Where watch order cannot say whether an end came before a request, clocks must, and they differ between machines.
// An end that looks like a stop needs the wider margin.
const (
	crashMargin = 2 * time.Second
	stopMargin  = 30 * time.Second
)

const plannedOutage = "its node was cordoned or shutting down"

// readStatus reads an end against the snapshot that first showed it. It returns who asked for the end,
// or else its cause if the status alone settles that.
func readStatus(p *state.Pod, f *snapshot.Pod, c *snapshot.Container, m *state.Container, x *state.End) (routine string, cause event.Cause) {
	ofLastRun := x.ID == m.Run.ID
	if why := state.StopRequest(f); why != "" && (ofLastRun && m.Run.StopRequested || x.Current && !crashedBeforeStopRequest(p, f, x, ofLastRun)) {
		return why, ""
	}
	switch {
	case x.Overwritten() || x.Unrecorded && c.Previous.Overwritten():
		if !standsForRestart(p, f, c) {
			return "another container's restart rule restarted the whole pod", ""
		}
		return "", event.Restarted
	case ofLastRun && m.Run.Spec != state.Hash(c.Image, c.ResizeKey) && (x.Reason != "OOMKilled" || x.ExitCode != 137):
		return "its image or resources were changed", ""
	case c.Role == snapshot.Sidecar && x.Current && outlivedMains(f, x), x.Current && stoppedAsSidecar(p, f, c, x):
		return "a sidecar is stopped after the main containers", ""
	case byNode(p, f, c, m, x) && p.PlannedOutage:
		return plannedOutage, ""
	case byNode(p, f, c, m, x):
		return "", event.NodeLost
	case x.Reason == "OOMKilled":
		return "", event.OOMKilled
	case x.NeverRan():
		return "", event.StartFailed
	case x.Current && c.Waiting != nil && strings.HasPrefix(c.Waiting.Reason, "PostStartHookError"):
		return "", event.HookFailed
	}
	return "", ""
}

// stopRequestedAt is when the pod was asked to go, or zero if the status does not say.
func stopRequestedAt(f *snapshot.Pod) time.Time {
	switch {
	case f.Disruption != nil && f.Disruption.Reason != "TerminationByKubelet" && !f.Disruption.Since.IsZero():
		return f.Disruption.Since
	case !f.DeleteBy.IsZero():
		return f.DeleteBy.Add(-f.DeleteGrace)
	}
	return time.Time{}
}

// crashedBeforeStopRequest takes no stop for a crash on the word of a node's clock that is shown to be behind:
// one that dates the end before the pod existed, or while the watch still showed the container running.
func crashedBeforeStopRequest(p *state.Pod, f *snapshot.Pod, x *state.End, ofLastRun bool) bool {
	notYet := f.Created
	if ofLastRun {
		notYet = instant.Latest(notYet, p.Workload.Source.Alive)
	}
	return endedBefore(x, stopRequestedAt(f)) && (!x.MayBeAStop() || !endedBefore(x, notYet))
}

func endedBefore(x *state.End, request time.Time) bool {
	margin := crashMargin
	if x.MayBeAStop() {
		margin = stopMargin
	}
	return !x.FinishedAt.IsZero() && request.Sub(x.FinishedAt) >= margin
}

// standsForRestart reports whether this container's end is the one to report for a restart of the whole pod. The kubelet
// overwrites the end that caused it too. So unless that was seen, the first container with such a rule stands for it.
func standsForRestart(p *state.Pod, f *snapshot.Pod, c *snapshot.Container) bool {
	for _, m := range p.Containers {
		if h := m.History; m.Name != c.Name && h != nil && (h.LastCrash != nil || slices.ContainsFunc(h.Pending, func(x state.End) bool { return x.Routine == "" })) {
			return false
		}
	}
	i := slices.IndexFunc(f.Containers, func(c snapshot.Container) bool { return c.RestartsAll && c.Role != snapshot.Init })
	if i < 0 {
		i = slices.IndexFunc(f.Containers, func(c snapshot.Container) bool { return c.Role == snapshot.Regular })
	}
	return i < 0 || f.Containers[i].Name == c.Name
}

// restartsAfter reports whether the kubelet starts a container again after that exit code.
func restartsAfter(f *snapshot.Pod, c *snapshot.Container, exitCode int) bool {
	policy := f.RestartPolicy
	if c.RestartPolicy != "" {
		policy = c.RestartPolicy
	}
	switch {
	case c.Role == snapshot.Sidecar:
		return true
	case c.Role == snapshot.Init && exitCode == 0:
		return false
	}
	return policy == "Always" || policy == "OnFailure" && exitCode != 0
}

// byNode reports whether the node, not the process, ended the run.
func byNode(p *state.Pod, f *snapshot.Pod, c *snapshot.Container, m *state.Container, x *state.End) bool {
	if x.Interrupted() {
		return true
	}
	ofLastRun := x.ID == m.Run.ID || x.Unrecorded
	rebooted := ofLastRun && m.Run.Rebooted(f) && x.Seen.Sub(p.Rebooted) < state.RebootAftermath
	switch {
	case x.Reason == "OOMKilled":
		return false
	case ofLastRun && m.Run.Stranded, p.PlannedOutage && f.Node.Down, x.Old && endedInOutage(f, c, x):
		return true
	case x.Unrecorded || x.Vanished():
		return rebooted || f.Node.Down || f.Node.Wiped && !f.Terminal()
	}
	// A process may answer the signal of a shutdown with any code, as a Go program that is PID 1 does with 2.
	return rebooted && (x.LooksStopped() || x.ExitCode == 255 || x.FinishedAt.Before(p.Rebooted))
}

// endedInOutage reports whether an end from before we looked lies in an outage of its node: a long run ended shortly before
// the node became Ready, and the kubelet did not restart it until then.
func endedInOutage(f *snapshot.Pod, c *snapshot.Container, x *state.End) bool {
	const longestReboot = 15 * time.Minute
	back := f.NodeReadySince
	ran, timed := x.RunTime()
	return timed && ran >= backOffReset && restartsAfter(f, c, x.ExitCode) && !f.Terminal() &&
		x.FinishedAt.Before(back) && back.Sub(x.FinishedAt) < longestReboot && (x.Current || c.Running && !c.StartedAt.Before(back))
}
