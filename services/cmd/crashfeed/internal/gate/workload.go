package gate

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher"
)

// workload is what has been seen of one that is followed.
type workload struct {
	status *watcher.RolloutStatus
	spec   *snapshot.Workload
	// superseded is true once another revision has taken the place of the one that is followed. Status then stays as it was.
	superseded bool
	// staleDeadline is a missed progress deadline from before the controller saw the spec that is followed.
	staleDeadline time.Time
	// revision is the hash of the pods that are judged, once that is known.
	revision string

	// pods holds those of every revision, by UID.
	pods map[string]*pod
	// witnesses holds one pod of each revision, from which the engine learns whether that ran well.
	witnesses map[string]*snapshot.Pod
	// events and trouble are those of the workload itself.
	events  events
	trouble trouble
	// lastCrash and lastTrouble outlive their pods, which a Job deletes when it gives up.
	lastCrash   *crash
	lastTrouble *Result

	// wellSince is zero unless the soak is running. failingSince is zero unless there is a verdict that waits to be confirmed.
	wellSince, failingSince time.Time
	// soakPods is how many pods the running soak is of.
	soakPods int
	progress WorkloadProgress
}

func newWorkload(s *watcher.RolloutStatus) *workload {
	w := &workload{status: s, pods: map[string]*pod{}, witnesses: map[string]*snapshot.Pod{}}
	if !s.Observed {
		w.staleDeadline = s.DeadlineAt
	}
	return w
}

func (w *workload) isJob() bool { return w.status.Workload.Kind == "Job" }

// owns is false for what is left of an earlier workload of the same name.
func (w *workload) owns(ref event.Ref) bool { return ref.UID == "" || ref.UID == w.status.Workload.UID }

func (w *workload) takeStatus(s *watcher.RolloutStatus) {
	old := w.status
	switch {
	case w.superseded, w.isJob() && (old.Done || old.Failure != ""):
	case s.Workload.UID != old.Workload.UID, s.Template != old.Template,
		s.Observed && s.Revision != "" && w.revision != "" && s.Revision != w.revision:
		w.superseded = true
	default:
		w.status = s
		w.learnRevision()
	}
}

func (w *workload) takeSpec(spec *snapshot.Workload) {
	if w.owns(spec.Workload) && !w.superseded {
		w.spec, w.trouble.fresh = spec, false
		for _, p := range w.pods {
			p.trouble.fresh = false
		}
	}
}

// learnRevision is asked again and again, since the workload and its revisions come by separate watches, in any order.
func (w *workload) learnRevision() {
	before := w.revision
	switch s := w.status; {
	case !s.Observed || s.Unstarted || w.superseded:
	case s.Revision != "":
		w.revision = s.Revision
	case w.spec != nil && len(w.spec.Revisions) > 0 && w.spec.Revisions[0].Number >= s.RevisionNumber:
		w.revision = w.spec.Revisions[0].Hash
	}
	if w.revision != before {
		w.lastCrash, w.lastTrouble = nil, nil
	}
}

// isCurrent reports whether a pod is of the revision that is followed.
func (w *workload) isCurrent(p *snapshot.Pod) bool {
	return w.isJob() || w.revision != "" && p.Revision == w.revision
}

func (w *workload) takePod(s *snapshot.Pod, deleted bool, now time.Time) {
	p := w.pods[s.UID]
	if p == nil {
		p = &pod{Pod: s, logs: map[string]*runLog{}, crashes: map[string]int{}}
		w.pods[s.UID] = p
	}
	// A pod can fail and be ready again between two ticks, or even two snapshots, as during a break.
	wasUnready := p.Ready.True && (!s.Ready.True || !s.Ready.Since.Equal(p.Ready.Since))
	if w.isCurrent(s) && s.DeleteBy.IsZero() && (wasUnready || restarts(s) > restarts(p.Pod)) {
		w.wellSince = time.Time{}
	}
	p.take(s, deleted, now)
	if seen := w.witnesses[s.Revision]; p.live() && (seen == nil || seen.UID == s.UID || !seen.Ready.True) {
		w.witnesses[s.Revision] = witness(s, now)
	}
}

func (w *workload) takeEvent(e *snapshot.Event) {
	if e.Object.Kind != "Pod" {
		w.events, w.trouble.fresh = w.events.with(e), false
	} else if p := w.pods[e.Object.UID]; p != nil {
		p.events, p.trouble.fresh = p.events.with(e), false
	}
}

// takeCrash is told whether the crash came before the gate did.
func (w *workload) takeCrash(c *event.Crash, earlier bool, now time.Time) {
	// A node's restart says nothing about the revision.
	if p := w.pods[c.PodUID]; p != nil && c.Cause != event.NodeLost {
		p.takeCrash(c, earlier, now)
	}
}

// currentPods returns the pods of the revision by name. A deleted one is among them for the last time.
func (w *workload) currentPods() (current []*pod) {
	for _, p := range w.pods {
		if w.isCurrent(p.Pod) {
			current = append(current, p)
		}
	}
	maps.DeleteFunc(w.pods, func(_ string, p *pod) bool { return p.deleted })
	slices.SortFunc(current, func(a, b *pod) int { return strings.Compare(a.Name+a.UID, b.Name+b.UID) })
	return current
}

// blockingPod names a pod of an older revision that keeps a StatefulSet from going on, if there is one.
func (w *workload) blockingPod() (name string) {
	for _, p := range w.pods {
		if w.status.InOrder && w.revision != "" && !w.isCurrent(p.Pod) && p.live() && !p.Ready.True {
			name = max(name, p.Name)
		}
	}
	return name
}
