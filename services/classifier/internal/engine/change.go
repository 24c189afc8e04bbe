package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const rememberedRevisions = 8

func (w *workload) currentRevision() string {
	if w.Spec == nil || len(w.Spec.Revisions) == 0 {
		return ""
	}
	return w.Spec.Revisions[0].Hash
}

func revisionName(r *snapshot.Revision) string {
	if r.Number > 0 {
		return strconv.FormatInt(r.Number, 10)
	}
	return r.Hash
}

// explainChange names the rollout behind an incident while only its pods fail, and withdraws the undo once others do too.
func (e *Engine) explainChange(w *workload) {
	inc := w.Open
	if old := inc.Evidence.Change; old != nil {
		if old.OnlyNewRevisionFailing && len(inc.Revisions) > 1 {
			change := *old
			change.OnlyNewRevisionFailing, change.Undo = false, ""
			inc.Evidence.Change = &change
		}
		return
	}
	if len(inc.Revisions) != 1 || inc.Revisions[0] != w.currentRevision() || inc.Cause == event.NodeLost {
		return
	}
	current, earlier := &w.Spec.Revisions[0], w.Spec.Revisions[1:]
	i := slices.IndexFunc(earlier, func(r snapshot.Revision) bool { return !slices.Contains(w.BadRevisions, r.Hash) })
	if i < 0 || len(earlier[i].ToCurrent) == 0 || inc.OpenedAt.Sub(current.At) > e.limits().ChangeWindow {
		return
	}
	good := &earlier[i]
	change := &event.Change{
		Revision: revisionName(current), PreviousRevision: revisionName(good), At: current.At,
		Fields: withoutValues(good.ToCurrent), OnlyNewRevisionFailing: true,
	}
	undo := fmt.Sprintf("kubectl -n %s rollout undo %s", shellWord(w.Namespace), shellWord(strings.ToLower(w.Ref.Kind)+"/"+w.Ref.Name))
	switch {
	case good.Number > 0:
		change.Undo = fmt.Sprintf("%s --to-revision=%d", undo, good.Number)
	case i == 0:
		change.Undo = undo
	}
	inc.Evidence.Change = change
}
