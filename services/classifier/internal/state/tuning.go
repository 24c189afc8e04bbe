package state

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Tuning holds the annotations that tune a workload. One that has none has no Tuning.
type Tuning struct {
	// Own holds those of the workload, of the owners above it and of its namespace.
	Own *snapshot.Annotations `json:"own,omitempty"`
	// OfPods holds those of its newest pod, which stand for its template's. They outlast the pod, as between a CronJob's runs.
	OfPods *snapshot.Annotations `json:"ofPods,omitempty"`
	// FollowsPods is true if any of its pods had annotations when they were last looked at.
	FollowsPods bool `json:"followsPods,omitempty"`

	newest *Pod
}

// OnPod reports whether an annotation is a pod's own.
func OnPod(a snapshot.Annotation) bool { return a.On == KindPod }

func abovePod(a snapshot.Annotation) bool    { return a.On != KindPod }
func onNamespace(a snapshot.Annotation) bool { return a.On == kindNamespace }

func (w *Workload) tuning() Tuning {
	if w.Tuning == nil {
		return Tuning{}
	}
	return *w.Tuning
}

// Annotations returns those that count for the workload as a whole, the nearest first.
func (w *Workload) Annotations() []snapshot.Annotation {
	if w.Tuning == nil {
		return nil
	}
	return slices.Concat(w.Tuning.OfPods.All(), w.Tuning.Own.All())
}

// Annotations returns those that count for the pod, the nearest first.
func (p *Pod) Annotations() []snapshot.Annotation {
	if p.Workload.Tuning == nil {
		return p.Own.All()
	}
	return slices.Concat(p.Own.All(), p.Workload.Tuning.Own.All())
}

func (w *Workload) setTuning(t Tuning) {
	old := w.tuning()
	if !old.Own.Equal(t.Own) {
		w.wakePods()
	}
	w.Retuned = w.Retuned || !old.Own.Equal(t.Own) || !old.OfPods.Equal(t.OfPods)
	if w.Tuning = nil; t.Own != nil || t.FollowsPods {
		w.Tuning = new(t)
	}
}

func (w *Workload) setOwnAnnotations(own *snapshot.Annotations) {
	if t := w.tuning(); !t.Own.Equal(own) {
		t.Own = own
		w.setTuning(t)
	}
}

// cannotSee reports whether the watcher cannot list what an annotation on that kind of object stands on.
func (w *Workload) cannotSee(kind string) bool {
	if kind == kindNamespace {
		return !w.Source.UnlistedSince(kindNamespace, "").IsZero()
	}
	return !w.UnlistedSince().IsZero()
}

// withUnseen adds to the annotations that a snapshot shows those last seen on the objects that it may not have seen.
func (w *Workload) withUnseen(shown *snapshot.Annotations, unseen func(kind string) bool) *snapshot.Annotations {
	kept := w.tuning().Own.Where(func(old snapshot.Annotation) bool {
		return unseen(old.On) && !slices.ContainsFunc(shown.All(), func(a snapshot.Annotation) bool { return a.On == old.On })
	})
	if kept == nil {
		return shown
	}
	all := snapshot.NewAnnotations(slices.Concat(shown.All(), kept.All()))
	nearer := all.Where(func(a snapshot.Annotation) bool { return !onNamespace(a) })
	return snapshot.NewAnnotations(slices.Concat(nearer.All(), all.Where(onNamespace).All()))
}

// NewerThan orders pods by age, and those of the same second by name.
func (p *Pod) NewerThan(other *Pod) bool {
	return other == nil || p.Created.After(other.Created) || p.Created.Equal(other.Created) && p.Name > other.Name
}

// followPod takes note of a pod's new snapshot.
func (w *Workload) followPod(p *Pod) {
	t := w.tuning()
	switch {
	case p.Own == nil && !t.FollowsPods:
	case t.newest != nil && p != t.newest && !p.NewerThan(t.newest):
	case t.newest != nil && p.Own != nil:
		t.newest, t.OfPods = p, p.Own
		w.setTuning(t)
	default:
		w.findNewestPod()
	}
}

// followPods takes note that the newest pod has gone.
func (w *Workload) followPods() {
	if t := w.Tuning; t != nil && t.FollowsPods && w.Count.Present > 0 && (t.newest == nil || !t.newest.Present || t.newest.Workload != w) {
		w.findNewestPod()
	}
}

func (w *Workload) findNewestPod() {
	t := Tuning{Own: w.tuning().Own}
	for p := range w.Pods {
		if !p.Present {
			continue
		}
		if t.FollowsPods = t.FollowsPods || p.Own != nil; p.NewerThan(t.newest) {
			t.newest, t.OfPods = p, p.Own
		}
	}
	if !t.FollowsPods {
		t.newest = nil
	}
	w.setTuning(t)
}

// Retune has every annotated workload judged again, since the policy says what annotations mean.
func (mem *Memory) Retune() {
	for _, w := range mem.Workloads() {
		if w.Tuning != nil {
			w.Retuned = true
			w.wakePods()
			w.Source.Schedule.WakeWorkload(w, time.Time{})
		}
	}
}
