package state

import (
	"slices"
	"strings"
	"time"
)

// A controller can replace a pod just before its timer is due, again and again. So a pod that is deleted before it was ever
// ready leaves its timers to its workload, and the pods that follow it go on counting from there.

const (
	// HandoverGap is how long after one pod the next may come and still follow it.
	HandoverGap = 5 * time.Minute
	// Once so many pods in a row were deleted before they were ready, the next may come as late as longHandoverGap.
	// That is an autoscaler or an operator that tries again now and then.
	persistentRounds, longHandoverGap = 3, 12 * time.Hour
	// sameRound is how close together pods are created that are siblings, rather than one the other's replacement.
	sameRound = 10 * time.Second
)

func (t *Timer) cause() string {
	cause, _, _ := strings.Cut(t.Key, "/")
	return cause
}

// Inherited returns when a timer would have started if the time of the pod's predecessors counted too. The time between
// two pods does not count.
func (w *Workload) Inherited(t Timer) time.Time {
	gap := t.Since.Sub(w.HandoverAt)
	i := slices.IndexFunc(w.Handover, func(left Timer) bool { return left.cause() == t.cause() })
	if i < 0 || gap >= w.handoverLife() || gap >= HandoverGap && !w.keepsTrying() {
		return t.Since
	}
	if since := w.Handover[i].Since.Add(max(gap, 0)); since.Before(t.Since) {
		return since
	}
	return t.Since
}

// keepsTrying reports whether pod after pod has been deleted before it was ready, and no revision has come since that may mend that.
func (w *Workload) keepsTrying() bool {
	return w.HandoverRounds >= persistentRounds && (w.CurrentRevision() == "" || !w.Spec.Revisions[0].At.After(w.HandoverAt))
}

// handoverLife is how long a pod's timers are kept. Runs that are far apart have nothing to do with each other.
func (w *Workload) handoverLife() time.Duration {
	if w.LongRunning() {
		return longHandoverGap
	}
	return HandoverGap
}

func (w *Workload) handOver(p *Pod, now time.Time) {
	if p.Created.Sub(w.HandoverAt) >= w.handoverLife() {
		w.EndHandover()
	}
	left := slices.Clone(p.Timers)
	for i := range left {
		left[i].Since = w.Inherited(left[i])
	}
	if now.Sub(w.HandoverAt) < sameRound {
		// Its siblings may have been stuck on something else.
		for _, t := range w.Handover {
			if !slices.ContainsFunc(left, func(own Timer) bool { return own.cause() == t.cause() }) {
				left = append(left, t)
			}
		}
	} else {
		w.wakePods() // Its replacement may have been created first.
	}
	if p.Created.Sub(w.HandoverBorn) >= sameRound {
		w.HandoverRounds, w.HandoverBorn = w.HandoverRounds+1, p.Created
	}
	w.Handover, w.HandoverAt = left, now
}

// EndHandover forgets the timers that pods have left, once the workload has shown that it can get past them.
func (w *Workload) EndHandover() {
	w.Handover, w.HandoverAt, w.HandoverRounds, w.HandoverBorn = nil, time.Time{}, 0, time.Time{}
}
