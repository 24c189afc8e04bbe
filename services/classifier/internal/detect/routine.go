package detect

import (
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Where watch order cannot say whether an end came before a request, clocks must, and they differ between machines.
// An end that looks like a stop needs the wider margin.
const (
	crashMargin = 2 * time.Second
	stopMargin  = 30 * time.Second
)

// readStatus reads an end against the snapshot that first showed it. It returns who asked for the end,
// or else its cause if the status alone settles that.
func readStatus(p *state.Pod, f *snapshot.Pod, c *snapshot.Container, m *state.Container, x *state.End) (routine string, cause event.Cause) {
	ofLastRun := x.ID == m.Run.ID
	if why := state.StopRequest(f); why != "" && (ofLastRun && m.Run.StopRequested || x.Current && !crashedBeforeStopRequest(p, f, x, ofLastRun)) {
		return why, ""
	}
	switch {
	case x.Reason == "RestartingAllContainers":
		return "another container's restart rule restarted the whole pod", ""
	case ofLastRun && m.Run.Spec != state.Hash(c.Image, c.ResizeKey):
		return "its image or resources were changed", ""
	case c.Role == snapshot.Sidecar && x.Current && outlivedMains(f, x):
		return "a sidecar is stopped after the main containers", ""
	case byNode(p, f, m, x) && p.PlannedOutage:
		return "its node was cordoned or shutting down", ""
	case byNode(p, f, m, x):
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
		notYet = state.Latest(notYet, p.Workload.Source.Alive)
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

// outlivedMains reports whether the pod's work was over when a sidecar ended.
func outlivedMains(f *snapshot.Pod, x *state.End) bool {
	var over time.Time
	for i := range f.Containers {
		c := &f.Containers[i]
		done := c.Ended != nil && !restartsAfter(f, c, c.Ended.ExitCode)
		switch {
		case c.Role == snapshot.Init && done && c.Ended.ExitCode != 0:
			return !endedBefore(x, c.Ended.FinishedAt)
		case c.Role == snapshot.Regular && done:
			over = state.Latest(over, c.Ended.FinishedAt)
		case c.Role == snapshot.Regular && !f.Terminal():
			return false
		}
	}
	return state.TerminationOf(f) == nil && !endedBefore(x, over)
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
func byNode(p *state.Pod, f *snapshot.Pod, m *state.Container, x *state.End) bool {
	if x.Interrupted() {
		return true
	}
	if x.Reason == "OOMKilled" || !x.LooksStopped() && x.ExitCode != 255 {
		return false
	}
	rebooted := (x.ID == m.Run.ID || x.Unrecorded) && m.Run.Rebooted(f) && x.Seen.Sub(p.Rebooted) < state.RebootAftermath
	return rebooted || f.Node.Down && x.Unrecorded
}
