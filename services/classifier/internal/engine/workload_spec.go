package engine

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func (e *Engine) observeWorkload(src *source, s *snapshot.Snapshot) {
	spec := *s.Workload
	w := e.workloads[workloadKey(src.Cluster, spec.Namespace, spec.Workload)]
	if w == nil {
		w = e.workload(src, spec.Namespace, &spec.Chain)
	}
	w.moveTo(src)
	wasRetired := w.retired()
	if s.Deleted && w.Ref.Kind == kindCronJob && !w.source.unlistedSince(kindCronJob, w.Namespace).IsZero() && !spec.Deleting {
		e.loseSight(w) // It was known only by its Jobs, and the last of those has been cleaned up.
		return
	}
	// A workload that is known only by its pods' names has no UID.
	if spec.Workload.UID == "" {
		spec.Workload.UID = w.Ref.UID
	}
	replaced := w.Ref.UID != "" && w.Ref.UID != spec.Workload.UID
	if replaced {
		if s.Deleted {
			return
		}
		if w.Open != nil {
			e.resolve(w, event.Deleted)
		}
		w.LastSuccess, w.BadRevisions, w.Spec, w.OutOfSight = time.Time{}, nil, nil, false
	}
	// Suspending a CronJob is its scaling to zero, but a run that is under way, or started by hand later, still counts.
	if w.Open != nil && w.Spec != nil && !w.Spec.Suspended && spec.Suspended && w.count.live == 0 && w.unlistedSince().IsZero() {
		e.resolve(w, event.Deleted)
	}
	w.Deleted = s.Deleted || w.Deleted && w.Ref.UID == spec.Workload.UID
	shownAgain := w.Deleted && !s.Deleted && !spec.Deleting
	if shownAgain && !w.Haunted {
		w.ShownAgain = src.Now
	}
	w.Haunted = shownAgain
	w.takeMarks(marks{spec.Labels, spec.Ignored}, s.Listed)
	w.Ref, w.Owners = spec.Workload, spec.Owners
	spec.Chain = snapshot.Chain{}
	w.setSpec(&spec)
	w.Seen, w.Gone, w.OutOfSight = s.Position, w.Deleted || spec.Deleting, false
	w.LastSuccess = latest(w.LastSuccess, spec.LastSuccess)
	if replaced || wasRetired && !w.retired() {
		w.wakePods()
	}
	e.touch(w)
}

// setSpec keeps the time of a failed run that the new Spec lacks, or an earlier success would pass for a recovery.
func (w *workload) setSpec(spec *snapshot.Workload) {
	if w.Open != nil && (spec == nil || spec.FailedRun == nil) {
		w.Open.Born = latest(w.Open.Born, w.failedRunAt())
	}
	w.Spec = spec
}

// wakePods has every pod that is not well judged again, since failures that did not count may do so now.
func (w *workload) wakePods() {
	for p := range w.pods {
		if p.Facts != nil {
			w.source.agenda.wakePod(p, time.Time{})
		}
	}
}

// judgeReturn believes in a deleted workload that is still shown after any cache would have caught up.
func (e *Engine) judgeReturn(w *workload) {
	if w.Haunted && workloadDue(w, w.ShownAgain.Add(versionMemory)) {
		w.Gone, w.Deleted, w.Haunted = false, false, false
		w.wakePods()
	}
}

func (w *workload) learnFromPod(f *snapshot.Pod) {
	if w.Haunted && f.Created.After(w.NewestPod) {
		w.Gone, w.Deleted, w.Haunted = false, false, false
		w.wakePods()
	}
	w.RunOnce, w.Static, w.NewestPod = f.RestartPolicy != "Always", f.Static, latest(w.NewestPod, f.Created)
	if w.Gone && f.Workload.UID != "" && f.Workload.UID != w.Ref.UID {
		// Its successor's pod came before the successor.
		w.Ref, w.Spec, w.Gone, w.LastSuccess = f.Workload, nil, false, time.Time{}
		w.Deleted, w.Haunted, w.OutOfSight = false, false, false
	}
}
