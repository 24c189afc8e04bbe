package incident

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// MaxRevisions is how many revisions an incident or a workload remembers.
const MaxRevisions = 8

// FailRevision notes the first failure of a revision in the incident. It is a suspect if it had yet to run well.
func (inc *Incident) FailRevision(hash string, suspect bool) {
	if !slices.Contains(inc.Revisions, hash) {
		inc.Revisions = KeepLast(inc.Revisions, hash, MaxRevisions)
	}
	if suspect && !slices.Contains(inc.Suspects, hash) {
		inc.Suspects = KeepLast(inc.Suspects, hash, MaxRevisions)
	}
}

// Blamed returns the change that the incident is blamed on, or nil.
func (inc *Incident) Blamed() *event.Change {
	if change := inc.Evidence.Change; change != nil && change.OnlyNewRevisionFailing {
		return change
	}
	return nil
}

// ShowChange names a recent rollout. It is news when a rollback is offered, changes or is withdrawn.
func (inc *Incident) ShowChange(change *event.Change) {
	var old event.Change
	if inc.Evidence.Change != nil {
		old = *inc.Evidence.Change
	}
	change.Fields = withoutValues(change.Fields)
	inc.Evidence.Change = change
	switch was, is := old.OnlyNewRevisionFailing, change.OnlyNewRevisionFailing; {
	case was && !is:
		inc.Cleared = old.Revision
	case !is, was && old.Revision == change.Revision && old.Undo == change.Undo && old.Advice == change.Advice:
		return
	}
	inc.News++
}

// dropAdvice leaves an incident that has ended with nothing to roll back.
func (inc *Incident) dropAdvice() {
	if old := inc.Evidence.Change; old != nil {
		inc.Evidence.Change = new(*old)
		inc.Evidence.Change.Undo, inc.Evidence.Change.Advice = "", ""
	}
	for i := range inc.ByLabels {
		inc.ByLabels[i].Unstick = ""
	}
}
