package state

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// What a source cannot list is unknown. This file keeps it from being taken for gone, or for well.

// unlisted is a kind that a source has not been able to list since some time.
type unlisted struct {
	snapshot.Unlisted `pack:"Unlisted"`
	Since             time.Time `json:"since"`
}

// listedKinds are those whose absence from a list matters to the engine.
var listedKinds = []string{
	KindPod, KindEvent, KindNode, kindNamespace, kindReplicaSet, kindDeployment, kindStatefulSet, kindDaemonSet, KindJob, KindCronJob,
}

// unlistedBy also reads a list that names only resources, as those do that an earlier release left in the stream.
func unlistedBy(list *snapshot.Synced) []snapshot.Unlisted {
	if len(list.Unlisted) > 0 {
		return list.Unlisted
	}
	var kinds []snapshot.Unlisted
	for _, kind := range listedKinds {
		if slices.Contains(list.Unseen, strings.ToLower(kind)+"s") {
			kinds = append(kinds, snapshot.Unlisted{Kind: kind})
		}
	}
	return kinds
}

// TakeCoverage notes what a list covers, and reports whether the kinds that it leaves out have changed.
func (s *Source) TakeCoverage(list *snapshot.Synced) (changed bool) {
	wider := len(s.Namespaces) > 0 && len(list.Namespaces) == 0 ||
		slices.ContainsFunc(list.Namespaces, func(namespace string) bool { return !s.Watches(namespace) })
	if wider {
		s.Began = s.Now
	}
	var kinds []unlisted
	for _, kind := range unlistedBy(list) {
		kinds = append(kinds, unlisted{kind, cmp.Or(s.UnlistedSince(kind.Kind, kind.Namespace), s.Now)})
	}
	changed = !slices.Equal(kinds, s.Unlisted)
	s.Unseen, s.Unlisted, s.Namespaces = list.Unseen, kinds, list.Namespaces
	return changed
}

// Watches reports whether a namespace is among the source's. What is outside any namespace always is.
func (s *Source) Watches(namespace string) bool {
	return len(s.Namespaces) == 0 || namespace == "" || slices.Contains(s.Namespaces, namespace)
}

// UnlistedSince is zero if the source can list that kind in that namespace.
func (s *Source) UnlistedSince(kind, namespace string) time.Time {
	for _, u := range s.Unlisted {
		if u.Kind == kind && (u.Namespace == "" || u.Namespace == namespace) {
			return u.Since
		}
	}
	return time.Time{}
}

// PodOwnerKind is the kind that creates the pods of a workload of that kind.
func PodOwnerKind(kind string) string {
	switch {
	case kind == KindCronJob:
		return KindJob
	case kind == kindDeployment || !IsController(kind):
		return kindReplicaSet
	}
	return kind
}

// UnlistedSince is zero while the workload's own object can be listed. An owner of a custom kind is known by its ReplicaSets or Jobs.
func (w *Workload) UnlistedSince() time.Time {
	switch kind := w.Ref.Kind; {
	case len(w.Source.Unlisted) == 0, kind == KindPod, kind == KindSource:
		return time.Time{}
	case platform.MakesJobs(w.Ref):
		return w.Source.UnlistedSince(KindJob, w.Namespace)
	case kind == KindNode || IsController(kind):
		return w.Source.UnlistedSince(kind, w.Namespace)
	}
	return w.Source.UnlistedSince(kindReplicaSet, w.Namespace)
}

// PodsListed reports whether the pods of the workload's namespace can be listed.
func (w *Workload) PodsListed() bool {
	return w.Namespace == "" || w.Source.UnlistedSince(KindPod, w.Namespace).IsZero()
}

// WatchedUntil reports whether the workload's pods were watched, without a hole, up to that time.
func (w *Workload) WatchedUntil(t time.Time) bool {
	return w.Source.Synced && !w.Source.Alive.Before(t) && w.PodsListed()
}

// sweepNode handles a node that a list left out. A source that cannot list nodes names only those whose pods suffer.
func (mem *Memory) sweepNode(n *Node) {
	if before, wasDown := n.Snapshot, n.Down(); n.Source.UnlistedSince(KindNode, "").IsZero() {
		n.Gone, n.Snapshot.Pods, n.Snapshot.NodePods, n.Snapshot.Stranded = true, 0, 0, 0
	} else {
		n.Snapshot = snapshot.Node{Name: before.Name, Interrupted: before.Interrupted}
		n.followSight(&before, wasDown)
	}
	mem.SaveNode(n)
	n.Source.Schedule.WakeWorkload(n.Workload, n.Source.Now)
}

// DropSpec goes on with a workload as its pods show it, since its Spec is no longer kept up to date.
func (w *Workload) DropSpec() (changed bool) {
	if w.Spec == nil || w.Deleted || w.Spec.Deleting {
		return false
	}
	w.setSpec(nil)
	w.Gone, w.SpecUnlisted, w.Ignored, w.Shown = false, true, optOut(w.Ignored), nil
	w.wakePods()
	return true
}

// Sweep removes what a full list did not mention although it would have, and releases what waited for its end.
// It returns the workloads whose own object can no longer be listed.
func (mem *Memory) Sweep(src *Source, listStart snapshot.Position, coverageChanged bool) (changed []*Workload) {
	for _, w := range mem.WorkloadsOf(src) {
		for p := range w.Pods {
			if p.Deferred {
				src.Schedule.WakePod(p, src.Now)
			}
			if p.Present && p.Seen.Before(listStart) && w.PodsListed() {
				mem.Tombstone(p, src.Now)
				src.Schedule.WakePod(p, src.Now)
			}
		}
		if mem.sweepWorkload(w, w.Seen.Before(listStart), coverageChanged) {
			changed = append(changed, w)
		}
	}
	for _, n := range mem.Nodes {
		if n.Source == src && n.Seen.Before(listStart) {
			mem.sweepNode(n)
		}
	}
	return changed
}

func (mem *Memory) sweepWorkload(w *Workload, missing, coverageChanged bool) (unlisted bool) {
	changed := coverageChanged && w.Open != nil || mem.Redate(w, w.Source.Now)
	switch {
	case !missing:
	case !w.UnlistedSince().IsZero():
		unlisted = w.DropSpec()
	case (w.Spec != nil || w.SpecUnlisted) && !w.Gone:
		w.Gone, changed = true, true
	case w.Reappeared:
		w.Reappeared, changed = false, true
	}
	if w.Shown != nil {
		w.takeMetadata(*w.Shown, false)
		changed = true
	}
	if changed {
		w.Source.Schedule.WakeWorkload(w, w.Source.Now)
	}
	return unlisted
}
