package route

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

const (
	// listedWithin is how soon after it is published an incident is on the list of open ones.
	listedWithin = time.Minute
	// An incident must stay off the list for missingFor before it counts as ended. While the stream still has its last
	// event, and so should have its resolve, that takes missingLonger.
	missingFor    = 20 * time.Second
	missingLonger = time.Hour
)

// Listing is the list of open incidents.
type Listing struct {
	// Open holds the latest event of each, with At when it was listed.
	Open []Item
	// ReadUpTo is a time up to which the router has been offered the stream. What was listed later is left to that.
	ReadUpTo time.Time
	// WholeSince is when the list began to hold every open incident. It is zero if some may be missing, as it is full.
	WholeSince time.Time
	// FirstSeq is that of the oldest event in the stream.
	FirstSeq uint64
}

// Reconcile takes on the open incidents that the sink matches and has not heard of, and ends those whose resolve was
// lost. It reports whether it wants another list soon, to be sure of that.
func (r *Router) Reconcile(list Listing, now time.Time) (unsure bool) {
	listed := make(map[string]bool, len(list.Open))
	for _, item := range list.Open {
		if listed[item.key()] = true; !item.At.After(list.ReadUpTo) {
			item.At = now
			r.Offer(item, now)
		}
	}
	if r.roots != nil && !r.roots.whole && !list.WholeSince.IsZero() {
		r.roots.whole = true
		r.reviewWhere(now, func(t *tracker) bool { return t.fold != nil })
	}
	var ended []*tracker
	for t := range r.allTrackers {
		// A bucket that was recreated after the incident began may lack it only because it has not been filled again.
		proves := !list.WholeSince.IsZero() && (list.WholeSince.Before(t.Since) || now.Sub(list.WholeSince) > missingLonger)
		if !t.open() || listed[t.Key] || !proves || len(t.queue) > 0 {
			t.missingSince = time.Time{}
			continue
		}
		wait := missingLonger
		if t.Seq < list.FirstSeq {
			wait = missingFor
		}
		if t.missingSince = instant.Earliest(t.missingSince, now); now.Sub(t.missingSince) >= wait && list.ReadUpTo.Sub(t.Since) > listedWithin {
			ended = append(ended, t)
		} else {
			unsure = unsure || wait == missingFor
		}
	}
	slices.SortFunc(ended, byKey)
	for _, t := range ended {
		end := Item{Event: inferredEnd(*t.Latest, now), At: now, inferred: true}
		r.group(end)
		r.enqueue(t, end, now)
	}
	r.forgetLinks(func(in *event.Incident, seenAt time.Time) bool {
		lost := !listed[in.ID] && !list.WholeSince.IsZero() && list.WholeSince.Before(seenAt)
		return (lost || in.State == event.Resolved) && now.Sub(seenAt) > keepLinks
	})
	return unsure
}

// inferredEnd does not claim a recovery: nothing says how the incident ended.
func inferredEnd(last event.Event, now time.Time) event.Event {
	in := *last.Incident
	in.Version, in.State, in.Resolution, in.ResolvedAt = in.Version+1, event.Resolved, event.Unwatched, now.UTC()
	return event.Event{ID: last.ID + "-end", Type: event.TypeResolved, Time: in.ResolvedAt, Incident: &in}
}

// Forget drops what ended long ago and will not be offered again, and returns the records to remove.
func (r *Router) Forget(done uint64, now time.Time) []Page {
	return r.forget(done, now, func(t *tracker, newer int) bool {
		return newer >= maxEnded || now.Sub(t.ClosedAt) > rememberFor ||
			!t.announced() && t.host == nil && now.Sub(t.ClosedAt) > rememberUnannounced
	})
}

// MakeRoom is Forget for a full bucket, however lately they ended.
func (r *Router) MakeRoom(done uint64, now time.Time) []Page {
	return r.forget(done, now, func(*tracker, int) bool { return true })
}

func (r *Router) forget(done uint64, now time.Time, due func(t *tracker, newer int) bool) (gone []Page) {
	var ended []*tracker
	for t := range r.allTrackers {
		if t.over(done, now) {
			ended = append(ended, t)
		}
	}
	slices.SortFunc(ended, func(a, b *tracker) int { return b.ClosedAt.Compare(a.ClosedAt) })
	for newer, t := range ended {
		if !due(t, newer) || !r.dropEnded(t) {
			continue
		}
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
		gone = append(gone, t.Page)
	}
	r.channels = slices.DeleteFunc(r.channels, func(c *channel) bool { return c.unused(now) })
	return gone
}
