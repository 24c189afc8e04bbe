package detect

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// NodeDown finds a node that has been down for long enough.
func NodeDown(in Input, n *state.Node) (r Result) {
	since := instant.Latest(n.Snapshot.Ready.Since, n.Snapshot.StrandedSince)
	if !in.lasting(&n.LostSince, lost(n), since) || !r.passed(n.Workload, n.LostSince.Add(lostAfter(in, n))) {
		return r
	}
	shown := incident.NodeNotReady
	switch {
	case !n.Snapshot.Known:
		shown = incident.NodeInferredDown
	case n.Gone:
		shown = incident.NodeDeleted
	case n.Snapshot.Joining:
		shown = incident.NodeNeverReady
	case n.Snapshot.Unreachable:
		shown = incident.NodeUnreachable
	}
	found := nodeFinding(n, shown, fmt.Sprint("down/", since.Unix()))
	found.At = n.LostSince
	return r.with(found)
}

// NodeRestart finds a restart that nobody planned, between the node's last snapshot and the one that it now holds.
func NodeRestart(in Input, n *state.Node, before *snapshot.Node) (Finding, bool) {
	switch f := &n.Snapshot; {
	case f.Leaving || in.Now.Before(n.PlannedUntil):
	case n.RebootedSince(before) && max(before.Pods, f.Pods) > 0:
		return nodeFinding(n, incident.NodeRebooted, "boot/"+f.BootID), true
	case f.Interrupted.After(before.Interrupted) && (n.Source.EverSynced || in.recent(f.Interrupted)):
		return nodeFinding(n, incident.NodeInterrupted, fmt.Sprint("interrupted/", f.Interrupted.Unix())), true
	}
	return Finding{}, false
}

func nodeFinding(n *state.Node, shown incident.Symptom, trigger string) Finding {
	found := Finding{Cause: event.NodeLost, Trigger: trigger, Facts: incident.Facts{Symptom: shown, Node: n.Snapshot.Name}}
	if !n.Snapshot.Ready.True {
		found.Facts.Message = n.Snapshot.Ready.Message
	}
	return found
}

// lost reports whether the node is down, unplanned, with something on it that suffers.
func lost(n *state.Node) bool {
	f := &n.Snapshot
	switch {
	case !n.Down() || n.Planned, n.Drained && f.Pods == 0:
		return false
	case !f.Known || f.Pods > f.NodePods:
		return true
	case f.Joining:
		return false
	}
	// A node that is joining, or that was removed once empty, holds only its DaemonSets' pods.
	return f.Pods > 0 && !n.Gone && (n.WasReady || f.Unreachable)
}

// lostAfter is longer where nothing tells a lost node from a drained one that is being removed, and for one that is joining.
func lostAfter(in Input, n *state.Node) time.Duration {
	if f := &n.Snapshot; !f.Known && f.Pods > 0 && f.Pods == f.NodePods {
		return in.Limits.StrandedAfter
	}
	if n.Snapshot.Joining {
		return in.Limits.NodeJoinAfter
	}
	return in.Limits.NodeLostAfter
}

// stranded finds a workload that a lost node has long left with no ready pod.
func stranded(in Input, w *state.Workload) (r Result) {
	if w.Count.Stranded == 0 || w.Count.Ready > 0 || w.IsBatch() {
		w.Since.Stranded = time.Time{}
		return r
	}
	if w.Open != nil && w.Open.CausedBy != nil && IgnoredBy(in, w, event.NodeLost) == "" {
		return Result{Failing: true}
	}
	if !w.Since.Stranded.IsZero() && !r.passed(w, w.Since.Stranded.Add(in.Limits.StrandedAfter)) {
		return r
	}
	var first *state.Pod
	for p := range w.Pods {
		if p.Is(state.IsStranded) && p.Snapshot != nil && (first == nil || p.Name < first.Name) {
			first = p
		}
	}
	if first == nil {
		return r
	}
	in.lasting(&w.Since.Stranded, true, first.Snapshot.Ready.Since)
	if !r.passed(w, w.Since.Stranded.Add(in.Limits.StrandedAfter)) {
		return r
	}
	return r.with(Finding{
		Cause: event.NodeLost, Pod: first, At: w.Since.Stranded, Facts: incident.Facts{Symptom: incident.PodsStranded, Node: first.Snapshot.Node.Name},
		Trigger: fmt.Sprint(first.UID, "/stranded/", first.Snapshot.Ready.Since.Unix()),
	})
}
