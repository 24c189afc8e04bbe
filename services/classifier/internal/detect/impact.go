package detect

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// Impact counts the pods that a workload's open incident hits, and says how severe that is.
func Impact(w *state.Workload) incident.Impact {
	inc, count := w.Open, w.Count
	hit := incident.Impact{Severity: event.Warning}
	pods := &hit.Pods
	pods.Failing, pods.Ready, pods.Total = max(count.Failing, min(count.Failing+count.Stranded, count.Present-count.Ready)), count.Ready, count.Live
	switch {
	case inc.Cause == event.MonitorBlind:
		hit.Severity = event.Critical
	case w.Ref.Kind == state.KindNode:
		*pods = event.Pods{}
		for _, n := range w.Nodes {
			pods.Total += n.Snapshot.Pods
			if n.Down() {
				pods.Failing += n.Snapshot.Pods
			}
		}
		pods.Ready = pods.Total - pods.Failing
		if inc.Cause == event.NodeLost {
			hit.Severity = event.Critical
		}
	case w.LongRunning():
		if w.Spec != nil && !w.Gone {
			pods.Total = max(count.Live, w.Spec.Desired)
		} else if w.MakesOwnPods() {
			pods.Total = max(count.Live, min(w.Size, inc.Needed))
		}
		stalled := w.Failing && slices.ContainsFunc(inc.Causes, func(c event.Cause) bool {
			return c == event.StartStuck || c == event.RolloutStuck || c == event.CreateFailed
		})
		if stalled {
			pods.Failing = max(pods.Failing, count.Live-count.Ready)
		}
		pods.Failing += max(min(count.Failed, w.Wanted()-count.Ready-pods.Failing), 0)
		broken := count.Failing+count.Failed+count.Stranded > 0 || !w.Since.Uncreated.IsZero() || stalled
		hit.LongRunning, hit.Single, hit.WatchedUntil = true, w.Wanted() <= 1, w.Source.Alive
		hit.Unproven = hit.Single && count.Ready > 0 && count.Suspect > 0 && count.Ready == count.Live
		if hit.Down = count.Ready == 0 && broken && !w.ScaledAway() && inc.Phase() != incident.Recovering; hit.Down {
			hit.Severity = event.Critical
		}
	default:
		pods.Failing, pods.Total = pods.Failing+count.Failed, max(count.Live, count.Failing+count.Failed)
		if !w.IsBatch() && w.RunOnce {
			hit.Severity = event.Info
		}
	}
	if w.Expendable && inc.CrashCount == 0 {
		hit.Severity = event.Info // It holds a place for others. One that crashes is more than a placeholder.
	}
	return hit
}

// Active is false for a workload that has an open incident and is well at this moment.
func Active(w *state.Workload) bool {
	switch inc := w.Open; {
	case w.Failing || w.Count.Failing+w.Count.Unrecovered > 0:
		return true
	case w.LongRunning():
		return w.Count.Failed > 0 && w.Count.Ready < w.Wanted()
	default:
		return inc.Fatal && !w.SucceededSince(instant.Latest(inc.PodCreated, w.FailedRunAt()))
	}
}
