package detect

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Rollout is the change of revision that an incident is blamed on.
type Rollout struct {
	Current, Good *snapshot.Revision
	// Adjacent is true if no bad revision lies between the two.
	Adjacent bool
}

// blameRollout finds the rollout behind a workload's open incident: a recent one, whose pods are the only ones that fail.

func BlameRollout(in Input, w *state.Workload) (Rollout, bool) {
	inc := w.Open
	if len(inc.Revisions) != 1 || inc.Revisions[0] != w.CurrentRevision() || inc.Cause == event.NodeLost {
		return Rollout{}, false
	}
	current, earlier := &w.Spec.Revisions[0], w.Spec.Revisions[1:]
	i := slices.IndexFunc(earlier, func(r snapshot.Revision) bool { return !slices.Contains(w.BadRevisions, r.Hash) })
	if i < 0 || len(earlier[i].ToCurrent) == 0 || inc.OpenedAt.Sub(current.At) > in.Limits.ChangeWindow {
		return Rollout{}, false
	}
	return Rollout{Current: current, Good: &earlier[i], Adjacent: i == 0}, true
}
