package engine

import (
	"maps"
	"slices"

	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// replacePastFailures has each part whose latest failure is over tell of one that still holds, if there is one.
// Otherwise its commands would name a pod that is gone. It reports whether any was over.
func replacePastFailures(in detect.Input, w *state.Workload, review func(*state.Pod)) (found bool) {
	for i := 0; w.Open != nil && w.Source.Complete() && i < len(w.Open.ByLabels); i++ {
		pt := &w.Open.ByLabels[i]
		if pt.Shown.Past || !isPast(in, w, pt) {
			continue
		}
		pt.Shown.Past, found = true, true
		if p := failingPod(w, pt); p != nil {
			review(p)
		}
	}
	return found
}

// isPast is false for a crash for as long as its pod is there, since a crash loop has moments of running.
func isPast(in detect.Input, w *state.Workload, pt *incident.Part) bool {
	if pt.Latest.Pod == "" {
		return !w.Failing && w.LongRunning()
	}
	p := in.Pod(w.Cluster, pt.Shown.PodUID)
	switch {
	case p == nil:
		return pt.Shown.PodUID != ""
	case pt.Shown.Crashed:
		return !p.Present
	}
	return !p.Is(state.IsFailing | state.IsFailed)
}

// failingPod returns the newest pod of a part that is failing, or nil.
func failingPod(w *state.Workload, pt *incident.Part) (newest *state.Pod) {
	if w.Count.Failing == 0 {
		return nil
	}
	for p := range w.Pods {
		newer := newest == nil || p.Created.After(newest.Created) || p.Created.Equal(newest.Created) && p.Name < newest.Name
		if p.Is(state.IsFailing) && newer && maps.Equal(p.Labels, pt.Labels) {
			newest = p
		}
	}
	return newest
}

// failRevision holds a failure against its revision. Only the first in an incident says whether that had run well.
func failRevision(in detect.Input, w *state.Workload, f *incident.Failure, parts []*incident.Part) {
	hash := detect.FailedRevision(w, f)
	if hash != "" && !slices.Contains(w.Open.Revisions, hash) {
		w.Open.FailRevision(hash, detect.Untried(in, w, hash, f))
	}
	for _, pt := range parts {
		// A pod's snapshot can overtake its workload's, so only a revision that is known to be an earlier one rules it out.
		pt.Blamed = pt.Blamed || hash != "" && !w.IsEarlierRevision(hash) || len(w.Open.ByLabels) == 1
	}
}

// reviewRollout brings the incident's change up to date: it offers a rollback while one would help, and withdraws it after.
func reviewRollout(in detect.Input, w *state.Workload) {
	if w.CurrentRevision() == "" || !w.Source.Complete() && w.Open.Blamed() != nil {
		return // What cannot be seen is no reason to take advice back.
	}
	inc, current := w.Open, &w.Spec.Revisions[0]
	if in.Lookback != nil {
		inc.Evidence.Change = nil // A survey has told nobody anything, so it has nothing to take back.
	}
	blamed, name := inc.Blamed(), explain.RevisionName(current)
	if blamed != nil && blamed.Revision == name {
		inc.FailRevision(current.Hash, true) // A memory that was rebuilt knows this only from the event.
	}
	r, recent := detect.RecentRollout(in, w)
	r.Blamed = r.Blamed && inc.Cleared != name
	switch {
	case r.Blamed:
		inc.ShowChange(explain.Change(w, r))
	case blamed != nil && blamed.Revision == name && !recent:
	case blamed != nil:
		inc.ShowChange(explain.Withdrawn(blamed, blamed.Revision != name))
	case recent && inc.Cleared != name && (inc.Cleared == "" || slices.Contains(inc.Revisions, current.Hash)):
		inc.ShowChange(explain.Change(w, r))
	}
	for i := range inc.ByLabels {
		if pt := &inc.ByLabels[i]; detect.StuckPod(in, w, pt) {
			pt.Unstick = explain.Unstick(w, pt.Latest.Pod)
		} else {
			pt.Unstick = ""
		}
	}
}
