package engine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// What a source cannot see is unknown. This file keeps it from being taken for gone, or for well.

// unlisted is a kind that a source has not been able to list since some time.
type unlisted struct {
	snapshot.Unlisted `pack:"Unlisted"`
	Since             time.Time `json:"since"`
}

// listedKinds are those whose absence from a list matters to the engine.
var listedKinds = []string{
	kindPod, kindEvent, kindNode, kindNamespace, kindReplicaSet, kindDeployment, kindStatefulSet, kindDaemonSet, kindJob, kindCronJob,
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

// takeSight notes what a list covers, and reports whether the kinds that it leaves out have changed.
func (s *source) takeSight(list *snapshot.Synced) (changed bool) {
	wider := len(s.Namespaces) > 0 && len(list.Namespaces) == 0 ||
		slices.ContainsFunc(list.Namespaces, func(namespace string) bool { return !s.watches(namespace) })
	if wider {
		s.Began = s.Now
	}
	var kinds []unlisted
	for _, kind := range unlistedBy(list) {
		kinds = append(kinds, unlisted{kind, cmp.Or(s.unlistedSince(kind.Kind, kind.Namespace), s.Now)})
	}
	changed = !slices.Equal(kinds, s.Unlisted)
	s.Unseen, s.Unlisted, s.Namespaces, s.Context = list.Unseen, kinds, list.Namespaces, ""
	if list.Context != "" {
		s.Context = shellWord(list.Context)
	}
	return changed
}

// watches reports whether a namespace is among the source's. What is outside any namespace always is.
func (s *source) watches(namespace string) bool {
	return len(s.Namespaces) == 0 || namespace == "" || slices.Contains(s.Namespaces, namespace)
}

// unlistedSince is zero if the source can list that kind in that namespace.
func (s *source) unlistedSince(kind, namespace string) time.Time {
	for _, u := range s.Unlisted {
		if u.Kind == kind && (u.Namespace == "" || u.Namespace == namespace) {
			return u.Since
		}
	}
	return time.Time{}
}

// podOwnerKind is the kind that creates the pods of a workload of that kind.
func podOwnerKind(kind string) string {
	switch {
	case kind == kindCronJob:
		return kindJob
	case kind == kindDeployment || !isController(kind):
		return kindReplicaSet
	}
	return kind
}

// unlistedSince is zero while the workload's own object can be listed. An owner of a custom kind is known by its ReplicaSets.
func (w *workload) unlistedSince() time.Time {
	switch kind := w.Ref.Kind; {
	case len(w.source.Unlisted) == 0, kind == kindPod, kind == kindSource:
		return time.Time{}
	case kind == kindNode || isController(kind):
		return w.source.unlistedSince(kind, w.Namespace)
	}
	return w.source.unlistedSince(kindReplicaSet, w.Namespace)
}

func (w *workload) podsInSight() bool {
	return w.Namespace == "" || w.source.unlistedSince(kindPod, w.Namespace).IsZero()
}

// watchedUntil reports whether the workload's pods were watched, without a hole, up to that time.
func (w *workload) watchedUntil(t time.Time) bool {
	return w.source.Synced && !w.source.Alive.Before(t) && w.podsInSight()
}

// failureUnseenSince is set if the open incident has a cause that pods do not show, and what does show it cannot be listed.
func (w *workload) failureUnseenSince() time.Time {
	inc, src := w.Open, w.source
	if len(src.Unlisted) == 0 {
		return time.Time{}
	}
	events := src.unlistedSince(kindEvent, w.Namespace)
	if inc.NodeDown && !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.Facts.Known }) {
		return w.unlistedSince()
	}
	if slices.Contains(inc.Causes, event.CreateFailed) && w.mayLackPods() {
		// A pod created since shows that the obstacle has gone.
		since := cmp.Or(events, src.unlistedSince(podOwnerKind(w.Ref.Kind), w.Namespace))
		if inc.WellSince.IsZero() && w.NewestPod.Before(since) && w.NewestPod.Before(inc.OpenedAt) {
			return since
		}
	}
	if slices.ContainsFunc(inc.Causes, func(c event.Cause) bool { return !slices.Contains(builtInCauses, c) }) && inc.WellSince.IsZero() {
		return events
	}
	return time.Time{}
}

// loseSight goes on with a workload as its pods show it, since its Spec is no longer kept up to date.
func (e *Engine) loseSight(w *workload) {
	if w.Spec == nil || w.Deleted || w.Spec.Deleting {
		return
	}
	w.setSpec(nil)
	w.Gone, w.OutOfSight, w.Ignored, w.Shown = false, true, optOut(w.Ignored), nil
	w.wakePods()
	e.touch(w)
}

// sweep removes what a full list did not mention although it would have, and releases what waited for its end.
func (e *Engine) sweep(src *source, listStart snapshot.Position, sightChanged bool) {
	if len(src.Namespaces) > 0 {
		for _, w := range inOrder(e.workloads) {
			if w.source == src && !src.watches(w.Namespace) {
				e.abandon(w, event.Unwatched)
			}
		}
	}
	for _, p := range e.pods {
		if p.workload.source != src {
			continue
		}
		if p.Deferred {
			src.agenda.wakePod(p, src.Now)
		}
		if p.Present && p.Seen.Before(listStart) && p.workload.podsInSight() {
			e.bury(p)
			src.agenda.wakePod(p, src.Now)
		}
	}
	for _, w := range e.workloads {
		if w.source == src {
			e.sweepWorkload(w, w.Seen.Before(listStart), sightChanged)
		}
	}
	for _, n := range e.nodes {
		if n.source == src && n.Seen.Before(listStart) {
			e.sweepNode(n)
		}
	}
}

func (e *Engine) sweepWorkload(w *workload, missing, sightChanged bool) {
	changed := sightChanged && w.Open != nil || e.redate(w)
	switch {
	case !missing:
	case !w.unlistedSince().IsZero():
		e.loseSight(w)
	case (w.Spec != nil || w.OutOfSight) && !w.Gone:
		w.Gone, changed = true, true
	case w.Haunted:
		w.Haunted, changed = false, true
	}
	if w.Shown != nil && !w.keepsMarks() {
		w.Labels, w.Ignored, w.Shown, changed = w.Shown.Labels, w.Shown.Ignored, nil, true
	}
	if changed {
		w.source.agenda.wakeWorkload(w, w.source.Now)
	}
}

// sweepNode handles a node that a list left out. A source that cannot list nodes names only those whose pods suffer.
func (e *Engine) sweepNode(n *node) {
	if before, wasDown := n.Facts, n.down(); n.source.unlistedSince(kindNode, "").IsZero() {
		n.Gone, n.Facts.Pods, n.Facts.NodePods, n.Facts.Stranded = true, 0, 0, 0
	} else {
		n.Facts = snapshot.Node{Name: before.Name, Interrupted: before.Interrupted}
		n.followSight(&before, wasDown)
	}
	e.saveNode(n)
	n.source.agenda.wakeWorkload(n.workload, n.source.Now)
}
