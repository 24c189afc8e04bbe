package kubecache

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/platform"
)

// A CronJob may keep thousands of Jobs that have ended. Its snapshot tells only of the latest in a few respects, so the others
// are left out of the children that it is made from.

// The respects in which an ended Job can be the latest.
const (
	lastCreated = iota
	lastSucceeded
	lastFailed
	lastScheduled
	lastScheduledEnd
	respects
)

// ending holds an ended Job's time in each respect. The zero time stands for one that does not apply.
type ending [respects]time.Time

// endingOf is the zero value for anything but a Job that has ended and has nothing else to tell.
func endingOf(o *owner) (e ending, ended bool) {
	if !o.live || o.ref.Kind != KindJob || o.object == nil {
		return e, false
	}
	w := &o.object.workload
	if w.Running != nil || w.Lacking || w.CreateFailure != nil || w.LastSuccess.IsZero() && w.FailedRun == nil {
		return e, false
	}
	// A hand-written Job has no creation time, and still counts.
	created := w.Created.Add(time.Nanosecond)
	e[lastCreated], e[lastSucceeded] = created, w.LastSuccess
	end := w.LastSuccess
	if w.FailedRun != nil {
		e[lastFailed], end = created, instant.Latest(end, w.FailedRun.At)
	}
	if !o.object.manual {
		e[lastScheduled], e[lastScheduledEnd] = created, end
	}
	return e, true
}

// telling returns the children that have a say in an owner's snapshot.
func (o *owner) telling() []*owner {
	if o.ref.Kind != KindCronJob && !platform.MakesJobs(o.ref) {
		return o.children
	}
	if o.tellers == nil {
		o.tellers = slices.Clone(o.children)
	}
	var latestOf [respects]*owner
	var times ending
	for _, child := range o.tellers {
		e, _ := endingOf(child)
		for respect, at := range e {
			if at.After(times[respect]) || respect == lastFailed && !at.IsZero() && at.Equal(times[respect]) {
				latestOf[respect], times[respect] = child, at
			}
		}
	}
	o.tellers = slices.DeleteFunc(o.tellers, func(child *owner) bool {
		_, ended := endingOf(child)
		return !child.live || ended && !slices.Contains(latestOf[:], child)
	})
	return o.tellers
}

// change runs an edit of an owner, and keeps its parent's tellers true.
func (o *owner) change(edit func()) {
	before, _ := endingOf(o)
	edit()
	if o.parent == nil || o.parent.tellers == nil {
		return
	}
	if !slices.Contains(o.parent.tellers, o) {
		o.parent.tellers = append(o.parent.tellers, o)
		return
	}
	after, _ := endingOf(o)
	for respect, at := range before {
		if after[respect].Before(at) {
			o.parent.tellers = nil // One that was left out may be the latest now.
		}
	}
}

func (o *owner) addChild(child *owner) {
	if o.children = append(o.children, child); o.tellers != nil {
		o.tellers = append(o.tellers, child)
	}
}

func (o *owner) removeChild(child *owner) {
	if slices.Contains(o.tellers, child) {
		o.tellers = nil
	}
	// The oldest is the usual one to go, and then nothing has to move.
	if len(o.children) > 1 && o.children[0] == child {
		o.children[0], o.children = nil, o.children[1:]
	} else {
		o.children = without(o.children, child)
	}
}
