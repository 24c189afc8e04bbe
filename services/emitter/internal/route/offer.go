package route

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/outage"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Item is an event on its way to one sink.
type Item struct {
	Event event.Event
	Raw   []byte
	// Seq is the event's sequence in the stream, or zero when it did not come from there.
	Seq       uint64
	Partition int
	// At is when the event was published. Offer keeps it from lying ahead, and published as the stream has it.
	At, published time.Time

	// letter is the id of the event's dead letter, and resend is true when somebody has asked for that to be sent.
	letter string
	resend bool
	// narrowed is true when some of the incident's pods have been left out.
	narrowed bool
	inferred bool
}

// KeyOf returns the key of an event's page: its incident's id. A crash without one stands alone.
func KeyOf(e event.Event) string {
	if id := e.IncidentID(); id != "" {
		return id
	}
	return "crash-" + e.ID
}

func (i Item) key() string { return KeyOf(i.Event) }

func (i Item) resolves() bool { return i.Event.Type == event.TypeResolved }

// as returns the item with a view of its event.
func (i Item) as(view event.Event) Item {
	if view.Incident != i.Event.Incident {
		i.Event, i.Raw, i.narrowed = view, nil, true
	}
	return i
}

// Concerns is false if no event of that class, cluster and namespace can matter to the sink. It may be called at any time after Restore.
func (r *Router) Concerns(class policy.EventClass, cluster, namespace string) bool {
	return class == policy.IncidentEvents && r.roots != nil ||
		r.filter.Match.Reaches(cluster, namespace) || r.restored[place{cluster, namespace}]
}

// Offer takes the next event, unless the sink has passed it. If the sink neither matches the event nor knows of its
// incident, Offer keeps nothing and returns why.
func (r *Router) Offer(item Item, now time.Time) (unrouted string) {
	class := policy.IncidentEvents
	if item.Event.Crash != nil {
		class = policy.CrashEvents
	}
	if !r.sink.Wants(class) {
		return ""
	}
	item.published, item.At = item.At, instant.Earliest(item.At, now)
	if r.restsPast(item.Event) {
		r.group(item)
		return ""
	}
	r.wake(item.key())
	r.reopen(item)
	r.followRelabelling(item)
	added, unrouted := r.newTrackers(item)
	for _, t := range added {
		r.addBranch(t)
	}
	r.group(item)
	if len(r.trackers[item.key()]) == 0 {
		return unrouted
	}
	for _, t := range r.trackers[item.key()] {
		view, seen := item.Event.Where(t.takes)
		switch {
		case t.Left:
		case seen:
			r.offerTo(t, item.as(view), now)
		case item.resolves():
			r.offerTo(t, item.as(policy.WithoutPods(item.Event)), now)
		}
	}
	return ""
}

// group tells the index of an incident's event, and moves whatever that gives another root.
func (r *Router) group(item Item) {
	in := item.Event.Incident
	if r.roots == nil || in == nil {
		return
	}
	dependants := r.roots.learn(in, item.At)
	for _, t := range r.trackers[in.ID] {
		if view, seen := item.Event.Where(t.takes); seen && !item.resolves() && !t.repeats(item) {
			view, _ = r.filter.Select(view)
			t.Apart = standsApart(in, view.Incident)
		}
	}
	if r.folds {
		r.reroot(append(dependants, in.ID))
		for _, host := range r.hosts[outage.OwnRoot(in)] {
			r.reviewSoon(host)
		}
	}
}

// reopen announces anew an incident that was taken for ended, and has not ended after all.
func (r *Router) reopen(item Item) {
	for _, t := range r.trackers[item.key()] {
		if !t.Inferred || t.Left || !t.idle() || t.refused != nil || item.Event.Incident == nil || item.resolves() || t.hasPassed(item) {
			continue
		}
		if r.roots != nil {
			r.roots.Delete(t.ID)
		}
		switch {
		case t.speaksForOthers():
			t.Left, t.changed = true, true
			t.fold.remove(t)
			r.reviewSoon(t)
			continue
		case t.fold != nil:
			r.closePage(t)
		case t.host != nil:
			r.leave(t)
		}
		t.Page = Page{Key: t.Key, Partition: t.Partition, Branch: t.Branch, ChannelLabel: t.ChannelLabel, ChannelValue: t.ChannelValue, ServiceKey: t.ServiceKey}
		t.Member = Member{ID: t.ID, Stream: t.Stream, Crashes: t.Crashes}
	}
}

func (r *Router) offerTo(t *tracker, item Item, now time.Time) {
	incident := item.Event.Incident
	if t.repeats(item) {
		return
	}
	if incident != nil && t.Since.IsZero() {
		t.Since, t.Baseline, t.BaselineDownAgain = item.At, incident.Severity, incident.DownAgain
		if item.Seq == 0 || item.Event.Type != event.TypeOpened {
			t.Since = instant.Earliest(incident.OpenedAt, item.At)
		}
		// An update that makes the sink match is news to it, however long the workload has been failing.
		if item.Seq != 0 && item.Event.Type == event.TypeUpdated {
			t.Baseline = ""
		}
	}
	r.enqueue(t, item, now)
}

func (r *Router) enqueue(t *tracker, item Item, now time.Time) {
	t.queue = append(t.queue, item)
	r.waiting++
	r.active[t] = struct{}{}
	r.review(t, now)
}

// named returns the channel that a label names, if any.
func named(labels map[string]string, key string) string {
	if key == "" {
		return ""
	}
	return strings.TrimSpace(labels[key])
}

// takes reports whether the pods with those labels belong in the page's channel.
func (p *Page) takes(labels map[string]string) bool {
	return named(labels, p.ChannelLabel) == p.ChannelValue
}

// followRelabelling moves an incident that has yet to be announced to the channel that all its pods name today.
func (r *Router) followRelabelling(item Item) {
	trackers, in := r.trackers[item.key()], item.Event.Incident
	if len(trackers) != 1 || in == nil || len(in.Parts) > 0 {
		return
	}
	if t := trackers[0]; t.Latest != nil && t.idle() && !t.announced() && t.host == nil && in.Version > t.Version {
		t.ChannelLabel, t.ChannelValue = r.sink.ChannelFrom, named(in.Labels, r.sink.ChannelFrom)
	}
}

// newTrackers returns one for each channel that the event is routed to and that has none, and says why one is not.
func (r *Router) newTrackers(item Item) (added []*tracker, unrouted string) {
	key, in := item.key(), item.Event.Incident
	// The list of open incidents can be older than what the stream has already brought.
	if item.Seq == 0 && in != nil && slices.ContainsFunc(r.trackers[key], func(t *tracker) bool { return !t.Left && t.Version > in.Version }) {
		return nil, ""
	}
	for _, labels := range labelSets(item.Event, r.sink.ChannelFrom != "") {
		takes := func(t *tracker) bool { return !t.Left && t.takes(labels) }
		if slices.ContainsFunc(r.trackers[key], takes) || slices.ContainsFunc(added, takes) {
			continue
		}
		page := Page{Key: key, Partition: item.Partition, ChannelLabel: r.sink.ChannelFrom, ChannelValue: named(labels, r.sink.ChannelFrom)}
		view, _ := item.Event.Where(page.takes)
		if _, why := r.filter.Select(view); why != "" {
			unrouted = why
			continue
		}
		added = append(added, &tracker{Page: page, Member: Member{ID: key, Stream: r.stream}})
	}
	return added, unrouted
}

func labelSets(e event.Event, byPart bool) []map[string]string {
	if !byPart || e.Incident == nil || len(e.Incident.Parts) == 0 {
		return []map[string]string{e.About().Labels}
	}
	sets := make([]map[string]string, len(e.Incident.Parts))
	for i, part := range e.Incident.Parts {
		sets[i] = part.Labels
	}
	return sets
}

// newsOf changes when an incident has something new to tell people. Counts and times are no news.
func newsOf(in *event.Incident) string {
	parts := in.Parts
	if len(parts) == 0 {
		parts = []event.Part{{Causes: in.Causes, Failures: in.Failures, Evidence: in.Evidence, Diagnosis: in.Diagnosis}}
	}
	words := []string{fmt.Sprint(in.Severity, in.DownAgain, in.CausedBy != nil, len(parts))}
	for _, part := range parts {
		words = append(words, fmt.Sprint(part.Causes, part.Evidence.Fingerprint, part.Evidence.Log != "", part.Evidence.Change != nil))
		if d := part.Diagnosis; d != nil {
			words = append(words, fmt.Sprint(d.Reason, d.Culprit, d.Detail))
		}
		if c := part.Evidence.Change; c != nil && (c.Undo != "" || c.Advice != "") {
			words = append(words, c.Undo+c.Advice)
		}
		for _, f := range part.Failures {
			if words = append(words, string(f.Cause)+"/"+f.Container); f.Crashed {
				words = append(words, f.Summary)
			}
		}
	}
	slices.Sort(words)
	return shortHash(slices.Compact(words)...)
}
