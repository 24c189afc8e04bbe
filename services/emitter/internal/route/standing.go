package route

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
)

// WantsStandings is true for a sink that sends something long after the event behind it.
func (r *Router) WantsStandings() bool { return r.sink.For > 0 || r.sink.RemindEvery > 0 }

// Refresh takes an entry of the list of open incidents, which says how one stands now. It must come after the entry's event.
func (r *Router) Refresh(listed event.Event, now time.Time) {
	if !r.WantsStandings() {
		return
	}
	for _, t := range r.trackers[KeyOf(listed)] {
		if view, seen := listed.Incident.Where(t.takes); seen && view.Version >= t.Version {
			t.standing = view
			if r.review(t, now); t.host != nil {
				r.reviewSoon(t.host)
			}
		}
	}
}

// present returns the item's incident as it stands now.
func (t *tracker) present(item Item) *event.Incident {
	if in := item.Event.Incident; in == nil || t.standing == nil || t.standing.Version != in.Version || item.resend {
		return in
	}
	return t.standing
}

// upToDate gives a message that is sent late the present counts. A webhook gets an event as it was published, except in a reminder.
func (r *Router) upToDate(t *tracker, why purpose, item Item) Item {
	if in := t.present(item); in != item.Event.Incident && why != fromQueue && (r.traits.Class != sink.Raw || why == reminder) {
		item.Event.Incident, item.Raw = in, nil
	}
	return item
}

// heldFor applies the sink's "for", which counts only the time spent failing.
func (r *Router) heldFor(t *tracker, item Item) decision {
	in := t.present(item)
	left := r.sink.For - time.Duration(in.FailedSeconds)*time.Second
	if r.sink.For == 0 || t.Sent > 0 || left <= 0 {
		return decision{}
	}
	// One reason serves for every turn of a loop, or each would be recorded.
	held := decision{outcome: client.Held, reason: fmt.Sprintf("for: it has been failing for less than %s", r.sink.For)}
	switch {
	case !in.RecoveringSince.IsZero():
		return held
	case in.FailingSince.After(in.OpenedAt):
		// The incident's times are by its watcher's clock, so only their difference is used.
		held.until = t.Since.Add(in.FailingSince.Sub(in.OpenedAt) + left)
	default:
		held.until = t.Since.Add(left)
		held.reason = fmt.Sprintf("for: %s holds it until %s", r.sink.For, held.until.UTC().Format(time.RFC3339))
	}
	if item.At.Before(held.until) {
		return held
	}
	return decision{}
}

// wellJustNow is true while "still failing" would be wrong.
func (t *tracker) wellJustNow(item Item) bool {
	in := t.present(item)
	return !in.RecoveringSince.IsZero() && !in.Recurring
}

// endedTooSoon reports whether a resolve shows that the incident was never failing for as long as the sink's "for".
func (r *Router) endedTooSoon(in *event.Incident) bool {
	return !in.RecoveringSince.IsZero() && time.Duration(in.FailedSeconds)*time.Second < r.sink.For
}
