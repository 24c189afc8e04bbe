package route

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// probeEvery paces the tries while a bucket is full, however many trackers wait for it.
const probeEvery = 5 * time.Second

// waitlist holds the trackers that wait for room in a bucket. One is tried now and then, and two more for each that
// gets through, so they all follow quickly once there is room.
type waitlist struct {
	trackers []*tracker
	probeAt  time.Time
}

func (w *waitlist) add(t *tracker, now time.Time) {
	if len(w.trackers) == 0 {
		w.probeAt = now.Add(probeEvery)
	}
	w.trackers = append(w.trackers, t)
}

// take removes the first that still waits. It returns nil if there is none.
func (w *waitlist) take(waits func(*tracker) bool) *tracker {
	for len(w.trackers) > 0 {
		t := w.trackers[0]
		if w.trackers = w.trackers[1:]; waits(t) {
			return t
		}
	}
	return nil
}

func (w *waitlist) due() time.Time {
	if len(w.trackers) == 0 {
		return time.Time{}
	}
	return w.probeAt
}

func (w *waitlist) probes(now time.Time) bool {
	if len(w.trackers) == 0 || w.probeAt.After(now) {
		return false
	}
	w.probeAt = now.Add(probeEvery)
	return true
}

// waitForRoom keeps a refused event in its queue, and so in the stream, until it can be filed or the sink takes it.
func (r *Router) waitForRoom(job *Job, p part, now time.Time) {
	t := p.tracker
	reason := "there is no room for more dead letters, so it waits: " + p.refusal
	if t.noted != reason {
		t.noted = reason
		job.Notes = append(job.Notes, r.note(t, p.steps[0].item.Event, decision{outcome: client.Retrying, reason: reason}, now))
	}
	t.refused = &p
	r.unfiled.add(t, now)
}

func (t *tracker) waitsForLetter() bool { return t.refused != nil }

func (r *Router) retryRefused(count int, now time.Time) {
	for range count {
		if t := r.unfiled.take((*tracker).waitsForLetter); t != nil {
			t.refused = nil
			r.review(t, now)
		}
	}
}

// giveUpUnfiled lets a refused event go without a dead letter, as it is in the way of a resolve.
func (r *Router) giveUpUnfiled(t *tracker, now time.Time) {
	job, p := &Job{}, *t.refused
	t.refused = nil
	p.refusal += " (there was no room to keep it as a dead letter)"
	r.settleRefused(job, p, false, now)
	r.save(job, t)
}

func (r *Router) tryForRoom(now time.Time) {
	if r.unfiled.probes(now) {
		r.retryRefused(1, now)
	}
	if r.unrecorded.probes(now) {
		r.recordAgain(1)
	}
	// While the router is full, the resolves that the sink is owed cannot get in.
	if r.waiting >= maxWaiting && len(r.unfiled.trackers) > 0 && r.owesAResolve() {
		if t := r.unfiled.take((*tracker).waitsForLetter); t != nil && t.busy {
			r.unfiled.add(t, now)
		} else if t != nil {
			r.giveUpUnfiled(t, now)
		}
	}
}

func (r *Router) owesAResolve() bool {
	for _, p := range r.resting {
		if p.open {
			return true
		}
	}
	for t := range r.allTrackers {
		if t.open() && (t.announced() || t.memberOf != nil || t.host != nil) && !t.endsInQueue() {
			return true
		}
	}
	return false
}

func (r *Router) setUnrecorded(t *tracker, unrecorded bool, now time.Time) {
	was := t.unrecorded
	switch t.unrecorded = unrecorded; {
	case unrecorded && (!was || !slices.Contains(r.unrecorded.trackers, t)):
		r.unrecorded.add(t, now)
	case !unrecorded && was:
		r.recordAgain(2)
	}
}

func (r *Router) recordAgain(count int) {
	for range count {
		t := r.unrecorded.take(func(t *tracker) bool { return t.unrecorded })
		switch {
		case t == nil:
		case t.busy || t.inLine:
			r.unrecorded.trackers = append(r.unrecorded.trackers, t)
		default:
			r.save(&Job{}, t)
		}
	}
}

// LacksRoom reports whether any tracker waits for room for its dead letters, and whether any does for its record.
func (r *Router) LacksRoom() (letters, records bool) {
	return slices.ContainsFunc(r.unfiled.trackers, (*tracker).waitsForLetter),
		slices.ContainsFunc(r.unrecorded.trackers, func(t *tracker) bool { return t.unrecorded })
}
