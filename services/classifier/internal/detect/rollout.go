package detect

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	// provenAfter is how long a revision must have been ready for a failure to be no sign against it.
	provenAfter = 10 * time.Minute
	// slowestRestart is more than the kubelet's longest back-off.
	slowestRestart = 6 * time.Minute
)

// Rollout is a recent change of revision.
type Rollout struct {
	// Previous is the last revision that ran well, or else the one just before Current.
	Current, Previous *snapshot.Revision
	// Adjacent is true if no revision lies between the two.
	Adjacent bool
	// Blamed is true if going back to Previous would help.
	Blamed bool
}

// FailedRevision returns the revision that a failure speaks against, if any.
func FailedRevision(w *state.Workload, f *incident.Failure) string {
	switch {
	case f.Cause == event.NodeLost || f.Cause == event.Rejected || f.Cause == event.StuckTerminating:
		return ""
	case f.Facts.Symptom == incident.WorkloadStuck:
		return w.CurrentRevision()
	}
	return f.Revision
}

// Untried reports whether a revision's first failure in an incident came before it had been ready for provenAfter,
// or while pods of an older one are ready.
func Untried(in Input, w *state.Workload, hash string, f *incident.Failure) bool {
	if slices.Contains(w.BadRevisions, hash) {
		return true
	}
	at := -1
	if w.Spec != nil {
		at = slices.IndexFunc(w.Spec.Revisions, func(r snapshot.Revision) bool { return r.Hash == hash })
	}
	trial, began := w.Trial(hash), in.Now
	if !f.At.IsZero() && f.At.Before(began) {
		began = f.At
	}
	var born time.Time
	if at >= 0 {
		born = w.Spec.Revisions[at].At
		if began.Sub(born) < provenAfter || slices.ContainsFunc(w.Spec.Revisions[at+1:], func(r snapshot.Revision) bool { return hasReadyPod(w, r.Hash) }) {
			return true
		}
	}
	switch {
	case trial == nil:
		return false
	case !trial.ReadySince.IsZero() && began.Sub(instant.Latest(trial.ReadySince, born)) >= provenAfter:
		return false
	case !born.IsZero() && trial.FirstSeen.Sub(born) >= provenAfter:
		return failedFromTheStart(in.Pod(w.Cluster, f.PodUID), f, born, began)
	}
	return true
}

func hasReadyPod(w *state.Workload, hash string) bool {
	if t := w.Trial(hash); t == nil || t.ReadySince.IsZero() || w.Count.Ready == 0 {
		return false
	}
	for p := range w.Pods {
		if p.Revision == hash && p.Is(state.IsReady) {
			return true
		}
	}
	return false
}

// failedFromTheStart judges a revision whose beginning nobody watched by one of its first pods: that has not been ready
// since then, or its restarts account for all its time.
func failedFromTheStart(p *state.Pod, f *incident.Failure, born, now time.Time) bool {
	if p == nil || p.Snapshot == nil || p.Created.Sub(born) >= provenAfter {
		return false
	}
	if ready := p.Snapshot.Ready; !ready.True && !ready.Since.IsZero() && ready.Since.Sub(born) < provenAfter {
		return true
	}
	if !f.Crashed || f.Facts.RunTime >= provenAfter {
		return false
	}
	looped := time.Duration(p.Container(f.Container).Count) * (slowestRestart + f.Facts.RunTime)
	return now.Sub(p.Created)-looped < provenAfter
}

// RecentRollout finds the rollout that came shortly before a workload's open incident, or during it, and says whether it is to blame.
func RecentRollout(in Input, w *state.Workload) (r Rollout, ok bool) {
	if w.Spec == nil || len(w.Spec.Revisions) < 2 || w.Open.OpenedAt.Sub(w.Spec.Revisions[0].At) > in.Limits.ChangeWindow {
		return r, false
	}
	inc, earlier := w.Open, w.Spec.Revisions[1:]
	r = Rollout{Current: &w.Spec.Revisions[0], Previous: &earlier[0], Adjacent: true}
	good := slices.IndexFunc(earlier, func(r snapshot.Revision) bool { return ranWell(w, r.Hash) })
	if good < 0 || !slices.Contains(inc.Suspects, r.Current.Hash) {
		return r, true
	}
	// If an earlier revision was brought back and fails too, going back further is a guess.
	trial := w.Trial(r.Current.Hash)
	broughtBack := trial != nil && r.Current.At.Sub(trial.FirstSeen) > time.Minute && !slices.Contains(w.BadRevisions, r.Current.Hash)
	if slices.Contains(inc.Revisions, earlier[good].Hash) || len(earlier[good].ToCurrent) == 0 || broughtBack && good > 0 {
		return r, true
	}
	r.Previous, r.Adjacent = &earlier[good], good == 0
	r.Blamed = slices.ContainsFunc(inc.ByLabels, func(pt incident.Part) bool { return pt.Blamed && !pointsElsewhere(w, &pt, r.Previous) })
	return r, true
}

// ranWell is also true of a revision from before we looked, against which nothing is known.
func ranWell(w *state.Workload, hash string) bool {
	trial := w.Trial(hash)
	return !slices.Contains(w.BadRevisions, hash) && !slices.Contains(w.Open.Suspects, hash) && (trial == nil || !trial.ReadySince.IsZero())
}

// pointsElsewhere reports whether a part fails of something that the earlier revision would fail of too.
func pointsElsewhere(w *state.Workload, pt *incident.Part, earlier *snapshot.Revision) bool {
	if pt.Diagnosis == nil {
		// An eviction is its node's doing, unless something says otherwise.
		return !slices.ContainsFunc(pt.Causes, func(c event.Cause) bool { return c != event.Evicted && c != event.NodeLost })
	}
	switch culprit := pt.Diagnosis.Culprit; {
	case culprit == event.Culprit{Kind: w.Ref.Kind, Namespace: w.Namespace, Name: w.Ref.Name}, culprit.Kind == event.KindImage:
		return false
	case culprit.Kind == event.KindEndpoint && crashlog.IsLoopback(culprit.Name):
		return false // Only the pod itself could answer there.
	case culprit.Kind == event.KindRegistry:
		return !slices.ContainsFunc(earlier.ToCurrent, func(c event.FieldChange) bool {
			return c.Field == "image" && strings.HasPrefix(c.To, culprit.Name+"/") && !strings.HasPrefix(c.From, culprit.Name+"/")
		})
	case pt.Diagnosis.Reason == event.ConfigChanged && earlier.OtherChecksum:
		return false // The ConfigMap and the revision came in one release.
	default:
		object := culprit.Kind + "/" + culprit.Name
		firstNamed := slices.Contains(earlier.Unnamed, object) || slices.Contains(earlier.Unnamed, object+"/"+pt.Diagnosis.Detail)
		return !firstNamed || culprit.Namespace != "" && culprit.Namespace != w.Namespace
	}
}

// StuckPod reports whether the pod that a part tells of must be deleted by hand. A StatefulSet replaces no pod until
// that is ready, so one that a bad revision has broken outlives the rollback or the fix.
func StuckPod(in Input, w *state.Workload, pt *incident.Part) bool {
	if !w.IsStatefulSet() {
		return false
	}
	p := in.Pod(w.Cluster, pt.Shown.PodUID)
	if p == nil || !p.Is(state.IsLive) || !slices.Contains(w.Open.Suspects, p.Revision) {
		return false
	}
	blamed := w.Open.Blamed()
	return w.IsEarlierRevision(p.Revision) || blamed != nil && blamed.Undo != ""
}
