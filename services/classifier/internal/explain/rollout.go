package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// sameRelease is how long after a revision Helm's write may be dated and still be the one that made it.
const sameRelease = 10 * time.Second

// Change says how a rollout differs from the previous revision, and if it is blamed, how to go back.
func Change(w *state.Workload, r detect.Rollout) *event.Change {
	change := &event.Change{
		Revision: RevisionName(r.Current), PreviousRevision: RevisionName(r.Previous), At: r.Current.At,
		Fields: r.Previous.ToCurrent, OnlyNewRevisionFailing: r.Blamed,
	}
	if r.Blamed {
		change.Undo, change.Advice = rollback(w, r)
	}
	return change
}

// rollback returns the one command that goes back, or else advice.
func rollback(w *state.Workload, r detect.Rollout) (undo, advice string) {
	m := w.Spec.Manager
	release := text.ShellWord(m.Release) + " -n " + text.ShellWord(cmp.Or(m.ReleaseNamespace, w.Namespace))
	byHelm := m.Writer == snapshot.Helm || m.Writer == "" && r.Previous.OtherChecksum
	switch {
	case m.Tool == snapshot.ArgoCD || m.Tool == snapshot.Flux:
		return "", "Revert the change in Git: " + string(m.Tool) + " manages this workload, and would overwrite a rollback."
	case len(w.Owners) > 0:
		return "", "Revert the change in " + w.Owners[0].Kind + " " + w.Owners[0].Name + ": it owns this workload, and would overwrite a rollback."
	case w.Spec.Paused:
		return "", "The rollout is paused, and a rollback does nothing until it is resumed. Resume it, and go back to revision " + RevisionName(r.Previous) + "."
	case m.Tool == snapshot.Helm && byHelm && r.Adjacent && m.WrittenAt.Sub(r.Current.At) <= sameRelease:
		return "helm rollback " + release, ""
	case m.Tool == snapshot.Helm && (byHelm || r.Previous.OtherChecksum):
		return "", `The release before this one may be bad too. Pick the last good one from "` + inContext("helm history "+release, w.Source.Context) +
			`", and roll back to its number.`
	case r.Previous.OtherChecksum && len(r.Previous.ToCurrent) == 1:
		return "", "Only a checksum changed. Restore the ConfigMap or Secret that it stands for: a rollback would leave that as it is."
	}
	return rolloutUndo(w, r)
}

// rolloutUndo has the workload's own controller go back.
func rolloutUndo(w *state.Workload, r detect.Rollout) (undo, advice string) {
	namespace, name := text.ShellWord(w.Namespace), text.ShellWord(strings.ToLower(w.Ref.Kind)+"/"+w.Ref.Name)
	switch group, _, _ := strings.Cut(w.Ref.APIVersion, "/"); {
	case group == "argoproj.io" && w.Ref.Kind == "Rollout":
		// kubectl takes no flag before a plugin's name.
		undo = "kubectl argo rollouts undo " + text.ShellWord(w.Ref.Name) + " -n " + namespace
	case group == "apps":
		undo = "kubectl -n " + namespace + " rollout undo " + name
	}
	switch {
	case undo != "" && r.Previous.Number > 0:
		return fmt.Sprintf("%s --to-revision=%d", undo, r.Previous.Number), ""
	case undo != "" && r.Adjacent:
		return undo, ""
	}
	return "", "Bring back the pod template of revision " + RevisionName(r.Previous) + ", the last that ran well."
}

// Withdrawn returns a change that was blamed, with the reason why it no longer is in place of its undo.
func Withdrawn(blamed *event.Change, replaced bool) *event.Change {
	change := *blamed
	change.OnlyNewRevisionFailing, change.Undo = false, ""
	if change.Advice = "Going back to revision " + change.PreviousRevision + " would not help after all."; replaced {
		change.Advice = "Revision " + change.Revision + " has been replaced, so there is nothing to roll back."
	}
	return &change
}

// Unstick is the command that has a StatefulSet replace a pod.
func Unstick(w *state.Workload, pod string) string {
	return "kubectl -n " + text.ShellWord(w.Namespace) + " delete pod " + text.ShellWord(pod)
}

// RevisionName is a revision's number, or else its hash.
func RevisionName(r *snapshot.Revision) string {
	if r.Number > 0 {
		return strconv.FormatInt(r.Number, 10)
	}
	return r.Hash
}
