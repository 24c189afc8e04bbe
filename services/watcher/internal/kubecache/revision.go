package kubecache

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	keptRevisions = 4
	// generationLabel ties a DaemonSet's pod to the template that it was made from.
	generationLabel = "pod-template-generation"
)

type revision struct {
	hash   string
	number int64
	at     time.Time
	// generation identifies a DaemonSet's template, whose hash only its pods tell.
	generation string
	template   template
}

// revisionPast is what only the watching of an owner over time shows.
type revisionPast struct {
	renumbered time.Time
	// templates is a StatefulSet's or DaemonSet's, newest first.
	templates []revision
}

func (o *owner) templates() []revision {
	if o.past == nil {
		return nil
	}
	return o.past.templates
}

// revisions prefers the cluster's own record of them to the templates that were seen over time.
func (o *owner) revisions() []snapshot.Revision {
	var known []revision
	for _, child := range o.telling() {
		if child.live && child.object.revision != nil && child.ref.Kind != KindStatefulSet && child.ref.Kind != KindDaemonSet {
			r := *child.object.revision
			if child.past != nil {
				r.at = cmp.Or(child.past.renumbered, r.at)
			}
			known = append(known, r)
		}
	}
	slices.SortFunc(known, func(a, b revision) int {
		return cmp.Or(cmp.Compare(b.number, a.number), b.at.Compare(a.at), cmp.Compare(a.hash, b.hash))
	})
	if len(known) == 0 {
		known = slices.DeleteFunc(slices.Clone(o.templates()), func(r revision) bool { return r.hash == "" })
	}
	var all []snapshot.Revision
	var current settings
	if len(known) > 1 {
		current = known[0].template.unpack()
	}
	for i, r := range first(known, keptRevisions) {
		all = append(all, snapshot.Revision{Hash: r.hash, Number: r.number, At: r.at})
		if i > 0 {
			earlier := r.template.unpack()
			all[i].ToCurrent, all[i].Unnamed = changes(earlier.all, current.all), earlier.unnamed(current)
			all[i].OtherChecksum = !slices.Equal(earlier.checksums(), current.checksums())
		}
	}
	return all
}

// noteRevision remembers when a rollback renumbered a revision, and each new template of a StatefulSet or DaemonSet.
func (o *owner) noteRevision(now time.Time, next *revision) {
	if next == nil {
		return
	}
	if o.ref.Kind != KindStatefulSet && o.ref.Kind != KindDaemonSet {
		if o.object != nil && o.object.revision != nil && o.object.revision.number != next.number {
			o.past = &revisionPast{renumbered: now}
		}
		return
	}
	same := func(r revision) bool { return cmp.Or(r.generation, r.hash) == cmp.Or(next.generation, next.hash) }
	r, seen := *next, o.templates()
	if len(seen) > 0 {
		if same(seen[0]) {
			return
		}
		r.at = now
	}
	o.past = &revisionPast{templates: first(slices.Insert(slices.DeleteFunc(seen, same), 0, r), keptRevisions)}
	for _, p := range o.pods {
		o.learnHash(p)
	}
}

// learnHash names a DaemonSet's template after the first pod made from it.
func (o *owner) learnHash(p *pod) (learned bool) {
	for i := range o.templates() {
		if r := &o.past.templates[i]; r.hash == "" && r.generation == p.labels.value(generationLabel) {
			r.hash = short(p.labels.value(appsv1.ControllerRevisionHashLabelKey))
			return true
		}
	}
	return false
}
