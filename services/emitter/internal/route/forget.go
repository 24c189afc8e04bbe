package route

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// This file decides how long the page of an ended incident is kept. It serves to know a repeat: events that are read again
// as a cursor was lost, or that the classifier publishes again as the stream lost them.

const (
	// rememberFor is how long after its end an incident's events are still known as repeats.
	rememberFor = 24 * time.Hour
	// rememberUnannounced is the same for an incident that the sink never heard of.
	rememberUnannounced = time.Hour
	// maxEnded cuts that short where very many end. The stream drops a repeat of the last hour by itself.
	maxEnded = 10_000
)

// Forget drops what ended long ago and will not be offered again, and returns the records to remove. The stream is done up
// to that sequence, and keeps events for maxAge, unless that is zero. Nothing that has ended is kept for longer than they are.
func (r *Router) Forget(done uint64, maxAge time.Duration, now time.Time) []Page {
	past := func(at time.Time, keep time.Duration) bool {
		return now.Sub(at) > keep || maxAge > 0 && now.Sub(at) > maxAge
	}
	gone := r.forget(done, now, func(p endedPage, newer int) bool {
		if p.heardOf {
			return newer >= maxEnded || past(p.closedAt, rememberFor)
		}
		return newer >= maxEnded || past(p.closedAt, rememberUnannounced)
	})
	r.forgetLinks(func(in *event.Incident, seenAt time.Time) bool {
		return in.State == event.Resolved && past(seenAt, keepLinks)
	})
	return gone
}

// MakeRoom is Forget for a full bucket, however lately they ended.
func (r *Router) MakeRoom(done uint64, now time.Time) []Page {
	return r.forget(done, now, func(endedPage, int) bool { return true })
}

// endedPage is one that only a repeat can refer to. It has no tracker if it rests.
type endedPage struct {
	key      string
	tracker  *tracker
	closedAt time.Time
	heardOf  bool
}

func (r *Router) forget(done uint64, now time.Time, due func(p endedPage, newer int) bool) (gone []Page) {
	var ended []endedPage
	for t := range r.allTrackers {
		if t.over(done, now) {
			ended = append(ended, endedPage{t.Key, t, t.ClosedAt, t.announced() || t.host != nil})
		}
	}
	for key, p := range r.resting {
		if !p.open && p.seq <= done {
			ended = append(ended, endedPage{key, nil, p.closed(), p.announced})
		}
	}
	slices.SortFunc(ended, func(a, b endedPage) int { return b.closedAt.Compare(a.closedAt) })
	for newer, p := range ended {
		switch {
		case !due(p, newer):
		case p.tracker == nil:
			gone = append(gone, r.restingPage(p.key))
			delete(r.resting, p.key)
		case r.dropEnded(p.tracker):
			r.drop(p.tracker)
			gone = append(gone, p.tracker.Page)
		}
	}
	r.channels = slices.DeleteFunc(r.channels, func(c *channel) bool { return c.unused(now) })
	return gone
}

func (r *Router) drop(t *tracker) {
	if t.fold != nil {
		r.closePage(t)
	}
	r.sleep(t, time.Time{})
	t.unrecorded = false
	delete(r.dead, t)
	delete(r.active, t)
	if r.trackers[t.Key] = slices.DeleteFunc(r.trackers[t.Key], func(other *tracker) bool { return other == t }); len(r.trackers[t.Key]) == 0 {
		delete(r.trackers, t.Key)
	}
}
