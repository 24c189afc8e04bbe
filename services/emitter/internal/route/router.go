// Package route decides what one sink is told, and when: routes, holds, silences, acks, pace, digests and retries.
// It does no I/O and reads no clock.
//
// The caller offers events and polls for jobs. It sends a job's notice, if there is one, and reports the result to
// Sent; then it stores what the job holds and calls Saved. An incident has one job at a time, which keeps its order.
package route

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/outage"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// maxWaiting bounds the events in memory. The rest wait in the stream.
const maxWaiting = 10_000

// Router holds one sink's incidents. It is not safe for concurrent use.
type Router struct {
	sink   policy.Sink
	traits sink.Traits
	// filter is the sink's route, and podFilter as much of it as says whose pods the sink may see.
	filter, podFilter policy.Filter
	interval          time.Duration
	stream            time.Time
	settings          string
	silences          map[string]*ledger.Mute
	acks              ledger.Acks
	// current is true once the stream has been read to its end.
	current bool

	// trackers holds each incident's pages, one for each channel that its pods name.
	trackers map[string][]*tracker
	// resting holds the pages that have no tracker, and drowsy those that are next, of which keepAwake are spared.
	resting   map[string]resting
	drowsy    []*tracker
	keepAwake int
	// outdated names the incidents that have ended and are still listed as open.
	outdated map[string]bool
	// missingSince says, by a page's name, when the list of open incidents was first found to lack it.
	missingSince map[string]time.Time
	// shared holds the tracker of each cluster's shared page.
	shared map[string]*tracker
	// roots is nil unless the sink groups. If it also folds, hosts holds the pages of each root, in all channels.
	roots *roots
	folds bool
	hosts map[outage.Root][]*tracker
	// soon holds the trackers that a change in another has made due for a review.
	soon []*tracker
	// restored holds the places of the incidents that Restore was given.
	restored map[place]bool
	// active holds the trackers with items that are queued or not yet saved.
	active   map[*tracker]struct{}
	alarms   alarms
	channels []*channel
	jobs     []*Job
	// waiting counts the queued items, and busy the trackers whose job is not yet saved.
	waiting, busy int
	// lastSuccess is when any channel last took a message.
	lastSuccess time.Time
	slowness    slowness

	// dead holds the trackers whose latest event was given up on. They are looked at again at reviveAt.
	dead     map[*tracker]struct{}
	reviveAt time.Time
	// unfiled waits for room for dead letters, and unrecorded for room for records.
	unfiled, unrecorded waitlist
}

type place struct{ cluster, namespace string }

// Interval is the least time between two messages to one channel of a sink: zero when it is not paced.
func Interval(s policy.Sink) time.Duration {
	if s.Rate != nil {
		return s.Rate.Interval()
	}
	return sink.TraitsOf(s).Rate.Interval()
}

// Of returns a sink's route, with the least severity of its type.
func Of(s policy.Sink) policy.Route {
	route := policy.Route{Match: s.Match, Exclude: s.Exclude}
	route.Match.MinSeverity = cmp.Or(route.Match.MinSeverity, sink.TraitsOf(s).MinSeverity)
	return route
}

// New returns a router for events from the stream that was created at that time. Settings changes when the sink's do.
func New(s policy.Sink, stream time.Time, settings string) *Router {
	podFilter := policy.Route{Match: policy.Match{Labels: s.Match.Labels}}
	if s.Exclude != nil && s.Exclude.Labels != "" {
		podFilter.Exclude = s.Exclude
	}
	r := &Router{
		sink: s, traits: sink.TraitsOf(s), filter: Of(s).Compile(), podFilter: podFilter.Compile(), interval: Interval(s), stream: stream,
		settings: settings, silences: map[string]*ledger.Mute{}, trackers: map[string][]*tracker{}, shared: map[string]*tracker{},
		restored: map[place]bool{}, active: map[*tracker]struct{}{}, dead: map[*tracker]struct{}{},
		resting: map[string]resting{}, keepAwake: keepAwake,
	}
	r.hosts, r.folds = map[outage.Root][]*tracker{}, s.Groups() && r.traits.Folds
	if s.Groups() {
		r.roots = &roots{seenAt: map[string]time.Time{}, grewAt: map[string]time.Time{}}
	}
	// A sink that is told to be unlimited never falls behind.
	r.traits.Digests = r.traits.Digests && r.interval > 0
	return r
}

// SetSilence adds a silence, or ends one early. A new one costs nothing, as each message is judged just before it goes.
func (r *Router) SetSilence(silence *ledger.Mute, now time.Time) {
	_, known := r.silences[silence.ID]
	if r.silences[silence.ID] = silence; known {
		r.reviewWhere(now, func(t *tracker) bool { return slices.Contains(t.mutedBy, silence.ID) })
	}
}

// DropSilence forgets a silence that ended long ago.
func (r *Router) DropSilence(id string) { delete(r.silences, id) }

// SetCurrent says whether the stream has been read to its end. Until then, time alone sends nothing.
func (r *Router) SetCurrent(current bool, now time.Time) {
	caughtUp := current && !r.current
	if r.current = current; caughtUp {
		r.reviewWhere(now, func(*tracker) bool { return true })
	}
}

func (r *Router) allTrackers(yield func(*tracker) bool) {
	for _, trackers := range r.trackers {
		for _, t := range trackers {
			if !yield(t) {
				return
			}
		}
	}
	for _, t := range r.shared {
		if !yield(t) {
			return
		}
	}
}

func (r *Router) reviewWhere(now time.Time, wanted func(*tracker) bool) {
	var trackers []*tracker
	for t := range r.allTrackers {
		if wanted(t) {
			trackers = append(trackers, t)
		}
	}
	slices.SortFunc(trackers, byKey)
	for _, t := range trackers {
		r.review(t, now)
	}
}

func byKey(a, b *tracker) int {
	return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Branch, b.Branch))
}

// review finds what a page needs next. It starts a job that only saves, queues the page for its channel, or sets its alarm.
func (r *Router) review(t *tracker, now time.Time) {
	if t.busy || t.inLine {
		return
	}
	if t.refused != nil {
		if t.announced() && t.endsInQueue() && !t.refused.steps[0].item.resolves() {
			r.giveUpUnfiled(t, now)
		}
		return
	}
	r.showOnPage(t, true, now)
	if r.regroup(t, now) {
		return
	}
	job := &Job{}
	r.followAck(t, now)
	next := r.next(t, now)
	for r.follow(t, next, now); next.purpose == fromQueue && !next.sends(); r.follow(t, next, now) {
		r.pass(job, t, next.decision, now)
		r.showOnPage(t, false, now)
		next = r.next(t, now)
	}
	if next.purpose == 0 && next.decision.reason != "" && next.decision.reason != t.noted {
		t.noted = next.decision.reason
		job.Notes = append(job.Notes, r.note(t, next.item.Event, next.decision, now))
	}
	t.mutedBy = next.decision.silences
	r.updateMembership(t, next, now)
	r.keepPage(t, next, now)
	switch {
	case len(job.Notes) > 0 || t.changed && t.Version > 0 && (!next.sends() || t.retryAt.After(now)):
		r.save(job, t)
	case !next.sends():
		// While the router is catching up, the event whose send was failing may still be offered again.
		if r.current {
			t.stopRetrying()
		}
		r.sleep(t, next.decision.until)
		r.restLater(t)
	case t.retryAt.After(now):
		r.sleep(t, t.retryAt)
	default:
		r.sleep(t, time.Time{})
		r.channel(r.channelOf(t, next.item.Event)).join(t, r.topic(t, next), now)
	}
}

// reviewSoon is for a tracker that another has changed. It is reviewed once, however many do that before the next Poll.
func (r *Router) reviewSoon(t *tracker) {
	if !t.soon {
		t.soon, r.soon = true, append(r.soon, t)
	}
}

func (r *Router) reviewChanged(now time.Time) {
	for i := 0; i < len(r.soon); i++ { //nolint:intrange // One review can call for another.
		t := r.soon[i]
		if t.soon = false; slices.Contains(r.trackers[t.Key], t) {
			r.review(t, now)
		}
	}
	r.soon = nil
}

// save starts a job that sends nothing.
func (r *Router) save(job *Job, t *tracker) {
	r.begin(job, t)
	job.Records = []Page{t.record()}
	r.jobs = append(r.jobs, job)
}

// pass settles the first item without sending it.
func (r *Router) pass(job *Job, t *tracker, why decision, now time.Time) {
	item := t.queue[0]
	job.Notes = append(job.Notes, r.note(t, item.Event, why, now))
	if item.resend {
		job.finish(item.letter, why.outcome, why.reason)
	} else if item.Event.Incident != nil {
		t.noted = why.reason
	}
	r.settle(t, now)
}

func (r *Router) settle(t *tracker, now time.Time) {
	t.settle(now)
	r.waiting--
}

func (r *Router) note(t *tracker, e event.Event, v decision, now time.Time) client.Delivery {
	note := client.Delivery{
		At: now, Sink: r.sink.Name, Channel: r.channelOf(t, e), IncidentID: e.IncidentID(), EventID: e.ID, EventType: e.Type,
		Outcome: v.outcome, Reason: v.reason, MayHaveArrived: t.timeouts > 0 && t.timedOut == e.ID && v.outcome != client.Delivered,
	}
	if v.host != nil {
		note.FoldedInto, note.Channel = v.host.ID, v.host.Channel
	}
	return note
}

// sleep sets a tracker's alarm. The zero time clears it.
func (r *Router) sleep(t *tracker, until time.Time) {
	if !t.wakeAt.IsZero() {
		heap.Remove(&r.alarms, t.wakeIndex)
	}
	if t.wakeAt = until; !until.IsZero() {
		heap.Push(&r.alarms, t)
	}
}

// Poll returns the jobs to start now, and when to poll again if nothing else happens: the zero time for never.
func (r *Router) Poll(now time.Time) (jobs []*Job, again time.Time) {
	for len(r.alarms) > 0 && !r.alarms[0].wakeAt.After(now) {
		t := r.alarms[0]
		r.sleep(t, time.Time{})
		r.review(t, now)
	}
	if !r.reviveAt.IsZero() && !r.reviveAt.After(now) {
		r.revive(now)
	}
	r.tryForRoom(now)
	for more := true; more; more = len(r.soon) > 0 {
		r.reviewChanged(now)
		again = time.Time{}
		for i := 0; i < len(r.channels); i++ { //nolint:intrange // Serving one channel can add another.
			again = instant.Earliest(again, r.serve(r.channels[i], now))
		}
	}
	if len(r.alarms) > 0 {
		again = instant.Earliest(again, r.alarms[0].wakeAt)
	}
	again = instant.Earliest(instant.Earliest(again, r.reviveAt), instant.Earliest(r.unfiled.due(), r.unrecorded.due()))
	r.restOldest()
	jobs, r.jobs = r.jobs, nil
	return jobs, again
}

// Full reports whether the caller should stop offering for now.
func (r *Router) Full() bool { return r.waiting >= maxWaiting || r.busy >= maxWaiting }

// Progress says how much is undelivered.
type Progress struct {
	// Unsettled is the lowest sequence that a new router would have to be offered again, or zero.
	Unsettled uint64
	Waiting   int
	// Oldest is when the event that has waited longest was published.
	Oldest time.Time
}

// Progress takes time in proportion to the incidents with work in hand.
func (r *Router) Progress() Progress {
	p := Progress{Waiting: r.waiting}
	for _, t := range r.shared {
		if t.Revision > 0 && len(t.group.members) == 0 {
			p.Waiting++
		}
	}
	for t := range r.active {
		first := t.unsaved
		if i := slices.IndexFunc(t.queue, func(item Item) bool { return item.Seq != 0 }); first == 0 && i >= 0 {
			first = t.queue[i].Seq
		}
		if first != 0 && (p.Unsettled == 0 || first < p.Unsettled) {
			p.Unsettled = first
		}
		if len(t.queue) > 0 {
			p.Oldest = instant.Earliest(p.Oldest, t.queue[0].At)
		}
	}
	return p
}

// Gathering reports whether a message is still to go out without any further event, other than one that is held back.
// An edit counts only if it is due by that time.
func (r *Router) Gathering(by time.Time) bool {
	for hosts := range maps.Values(r.hosts) {
		for _, t := range hosts {
			if due, needed := r.editDue(t); t.inLine || needed && !due.After(by) && t.wakeAt.Equal(due) {
				return true
			}
		}
	}
	for _, t := range r.shared {
		if t.inLine || len(t.group.waiting) > 0 {
			return true
		}
	}
	return r.waiting > 0
}
