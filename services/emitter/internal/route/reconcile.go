package route

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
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
	// IDs names all that are listed.
	IDs map[string]bool
	// Open holds the latest event of at least those that the router Lacks, with At when it was listed.
	Open []Item
	// Ended names those of Open whose resolve is in the stream. The list can be older than that, or bring an entry back.
	Ended map[string]bool
	// ReadUpTo is a time up to which the router has been offered the stream. What was listed later is left to that.
	ReadUpTo time.Time
	// WholeSince is when the list began to hold every open incident. It is zero if some may be missing, as it is full.
	WholeSince time.Time
	// FirstSeq is that of the oldest event in the stream.
	FirstSeq uint64
}

// Lacks reports whether a listed event may tell the router something.
func (r *Router) Lacks(listed event.Event) bool {
	in := listed.Incident
	if !r.sink.Wants(policy.IncidentEvents) || r.outdated[in.ID] || r.hasEnded(in.ID) {
		return false
	}
	if r.roots != nil {
		if known := r.roots.Get(in.ID); known == nil || known.Version < in.Version {
			return true
		}
	}
	if _, rests := r.resting[in.ID]; rests {
		return !r.restsPast(listed)
	}
	item := Item{Event: listed}
	added, _ := r.newTrackers(item)
	return len(added) > 0 || slices.ContainsFunc(r.trackers[in.ID], func(t *tracker) bool { return !t.Left && (t.Inferred || !t.repeats(item)) })
}

// hasEnded reports whether the router still knows that it has had an incident's resolve.
func (r *Router) hasEnded(id string) bool {
	if p, rests := r.resting[id]; rests {
		return !p.open && p.version > 0
	}
	return slices.ContainsFunc(r.trackers[id], func(t *tracker) bool { return t.Version > 0 && !t.open() && !t.Inferred && !t.Left })
}

// Reconcile takes on the open incidents that the sink matches and has not heard of, and ends those whose resolve was
// lost. It reports whether it wants another list soon, to be sure of that. It leaves those that are to be ended and
// whose event is cut, and returns their pages: Recall them and call it again.
func (r *Router) Reconcile(list Listing, now time.Time) (unsure bool, toRecall []Page) {
	// An entry can stay on the list for longer than the page is kept, and than the stream has the resolve.
	outdated := map[string]bool{}
	for id := range list.IDs {
		if list.Ended[id] || r.outdated[id] || r.hasEnded(id) {
			outdated[id] = true
		}
	}
	r.outdated = outdated
	for _, item := range list.Open {
		if !item.At.After(list.ReadUpTo) && !outdated[item.key()] {
			item.At = now
			r.Offer(item, now)
		}
	}
	if r.roots != nil && !r.roots.whole && !list.WholeSince.IsZero() {
		r.roots.whole = true
		r.reviewWhere(now, func(t *tracker) bool { return t.fold != nil })
	}
	unsure, toRecall = r.endUnlisted(list, now)
	r.forgetLinks(func(in *event.Incident, seenAt time.Time) bool {
		return !list.IDs[in.ID] && !list.WholeSince.IsZero() && list.WholeSince.Before(seenAt) && now.Sub(seenAt) > keepLinks
	})
	return unsure, toRecall
}

func (r *Router) endUnlisted(list Listing, now time.Time) (unsure bool, toRecall []Page) {
	before := r.missingSince
	if r.missingSince = map[string]time.Time{}; list.WholeSince.IsZero() {
		return false, nil
	}
	lost := func(name string, m *Member) bool {
		// A bucket that was recreated after the incident began may lack it only because it has not been filled again.
		if !list.WholeSince.Before(m.Since) && now.Sub(list.WholeSince) <= missingLonger {
			return false
		}
		wait := missingLonger
		if m.Seq < list.FirstSeq {
			wait = missingFor
		}
		r.missingSince[name] = instant.Earliest(before[name], now)
		sure := now.Sub(r.missingSince[name]) >= wait && list.ReadUpTo.Sub(m.Since) > listedWithin
		unsure = unsure || !sure && wait == missingFor
		return sure
	}
	for key, p := range r.resting {
		if p.open && !list.IDs[key] {
			if page := r.restingPage(key); lost(page.Name(), &page.Members[0]) {
				toRecall = append(toRecall, page)
			}
		}
	}
	var ended []*tracker
	for t := range r.allTrackers {
		switch {
		case !t.open() || list.IDs[t.Key] || len(t.queue) > 0 || !lost(t.Name(), &t.Member):
		case t.cut:
			toRecall = append(toRecall, t.Page)
		default:
			ended = append(ended, t)
		}
	}
	slices.SortFunc(ended, byKey)
	for _, t := range ended {
		end := Item{Event: inferredEnd(*t.Latest, now), At: now, inferred: true}
		r.group(end)
		r.enqueue(t, end, now)
	}
	return unsure, toRecall
}

// inferredEnd does not claim a recovery: nothing says how the incident ended.
func inferredEnd(last event.Event, now time.Time) event.Event {
	in := *last.Incident
	in.Version, in.State, in.Resolution, in.ResolvedAt = in.Version+1, event.Resolved, event.Unwatched, now.UTC()
	return event.Event{ID: last.ID + "-end", Type: event.TypeResolved, Time: in.ResolvedAt, Incident: &in}
}
