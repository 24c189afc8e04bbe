package state

import (
	"time"

	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Update takes the workload's own snapshot. Replaced means that the object is a new one of the same name.
func (w *Workload) Update(s *snapshot.Snapshot, spec *snapshot.Workload, replaced bool) {
	wasScaledAway := w.ScaledAway()
	if replaced {
		w.LastSuccess, w.BadRevisions, w.Spec, w.SpecUnlisted = time.Time{}, nil, nil, false
		w.Runs, w.Downtime, w.Since.Lacking = nil, nil, time.Time{}
		w.Trials = nil
	}

	w.Deleted = s.Deleted || w.Deleted && w.Ref.UID == spec.Workload.UID
	shownAgain := w.Deleted && !s.Deleted && !spec.Deleting
	if shownAgain && !w.Reappeared {
		w.ShownAgain = w.Source.Now
	}
	w.Reappeared = shownAgain
	w.takeMetadata(metadata{spec.Labels, spec.Ignored, spec.Annotations}, s.Listed)
	w.Ref, w.Owners = spec.Workload, spec.Owners
	spec.Chain = snapshot.Chain{}
	w.setSpec(spec)
	w.Seen, w.Gone, w.SpecUnlisted = s.Position, w.Deleted || spec.Deleting, false
	w.LastSuccess = instant.Latest(w.LastSuccess, spec.LastSuccess)
	if replaced || wasScaledAway && !w.ScaledAway() {
		w.wakePods()
	}
}

// setSpec keeps the time of a failed run that the new Spec lacks, or an earlier success would pass for a recovery.
func (w *Workload) setSpec(spec *snapshot.Workload) {
	if w.Open != nil && (spec == nil || spec.FailedRun == nil) {
		w.Open.PodCreated = instant.Latest(w.Open.PodCreated, w.FailedRunAt())
	}
	w.Spec = spec
}

// wakePods has every pod that is not well judged again, since failures that did not count may do so now.
func (w *Workload) wakePods() {
	for p := range w.Pods {
		if p.Snapshot != nil {
			w.Source.Schedule.WakePod(p, time.Time{})
		}
	}
}

// LearnFromPod takes what one of its pods shows of the workload.
func (w *Workload) LearnFromPod(f *snapshot.Pod) {
	if w.Reappeared && f.Created.After(w.NewestPod) {
		w.Undelete()
	}
	w.RunOnce, w.Static, w.NewestPod = f.RestartPolicy != "Always", f.Static, instant.Latest(w.NewestPod, f.Created)
	w.Expendable = f.NegativePriority
	if w.Gone && f.Workload.UID != "" && f.Workload.UID != w.Ref.UID {
		// Its successor's pod came before the successor.
		w.Ref, w.Spec, w.Gone, w.LastSuccess = f.Workload, nil, false, time.Time{}
		w.Deleted, w.Reappeared, w.SpecUnlisted = false, false, false
	}
}

// Undelete believes in a workload that was reported deleted and is still there.
func (w *Workload) Undelete() {
	w.Gone, w.Deleted, w.Reappeared = false, false, false
	w.wakePods()
}

// LearnFromCounts takes what the sums of its pods show of the workload.
func (w *Workload) LearnFromCounts() {
	w.followPods()
	count := &w.Count
	if count.Present > 0 {
		w.PodsIgnored = count.Ignored > 0 && count.LiveAndWatched+count.Failed == 0
	}
	if w.Spec != nil && w.LongRunning() && count.Ready >= max(w.Wanted(), 1) {
		w.EndHandover()
	}
	if w.MakesOwnPods() {
		if !w.WasReady {
			w.Size = max(w.Size, count.Live)
		}
		w.Size, w.WasReady = max(w.Size, count.Ready), w.WasReady || count.Ready > 0
	}
}
