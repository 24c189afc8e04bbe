package detect

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// sidecarStop is how soon after the work is done a controller stops a sidecar, its grace period included.
const sidecarStop = 2 * time.Minute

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
			over = instant.Latest(over, c.Ended.FinishedAt)
		case c.Role == snapshot.Regular && !f.Terminal():
			return false
		}
	}
	return state.TerminationOf(f) == nil && !endedBefore(x, over)
}

// stoppedAsSidecar reports whether a plain container of a pod that runs once was stopped because the pod's work was done,
// as CI and workflow systems do. Where the pod does not say which containers do its work, the first is taken to. A Job's
// controller stops nothing, so there that is not assumed.
func stoppedAsSidecar(p *state.Pod, f *snapshot.Pod, c *snapshot.Container, x *state.End) bool {
	if f.RestartPolicy == "Always" || c.Role != snapshot.Regular || c.Main || x.ExitCode == 0 || x.Reason == "OOMKilled" || x.NeverRan() {
		return false
	}
	named, batch := slices.ContainsFunc(f.Containers, func(c snapshot.Container) bool { return c.Main }), p.Workload.IsBatch()
	if !named && batch || (!named || batch) && !x.LooksStopped() {
		return false
	}
	first := slices.IndexFunc(f.Containers, func(c snapshot.Container) bool { return c.Role == snapshot.Regular })
	var over time.Time
	for i := range f.Containers {
		switch other := &f.Containers[i]; {
		case other.Main || !named && i == first:
			if other.Name == c.Name || other.Ended == nil {
				return false
			}
			over = instant.Latest(over, other.Ended.FinishedAt)
		case !named && other.Ended != nil && other.Ended.ExitCode == 0:
			over = instant.Latest(over, other.Ended.FinishedAt)
		}
	}
	return state.TerminationOf(f) == nil && !x.FinishedAt.Before(over) && x.FinishedAt.Sub(over) <= sidecarStop
}
