package route

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
)

const pagePrefix = "preexisting-"

// page is the one alert for a cluster's critical incidents that were there before crashfeed. It has a tracker of its
// own. The trackers of its members send nothing, unless one gets worse and is paged by itself.
type page struct {
	// members holds the incidents that keep the page open, each with whether a delivered page has named it.
	members map[*tracker]bool
	// waiting holds those that are to join. They came between firstAt and lastAt.
	waiting         map[*tracker]struct{}
	firstAt, lastAt time.Time
}

func (p *page) sortedMembers() []*tracker { return slices.SortedFunc(maps.Keys(p.members), byKey) }

func (p *page) memberKeys() (keys []string) {
	for _, member := range p.sortedMembers() {
		keys = append(keys, member.Key)
	}
	return keys
}

func (r *Router) addPage(told Told) *tracker {
	t := &tracker{Told: told, page: &page{members: map[*tracker]bool{}, waiting: map[*tracker]struct{}{}}}
	t.Members, r.pages[told.Key] = nil, t
	return t
}

func (r *Router) restorePage(told Told) {
	if !r.traits.SharedPages {
		return
	}
	t := r.addPage(told)
	for _, key := range told.Members {
		for _, member := range r.trackers[key] {
			if member.keepsPageOpen() {
				member.memberOf, t.page.members[member] = t, told.Sent == told.Version
			}
		}
	}
}

func (t *tracker) keepsPageOpen() bool { return t.open() && t.Sent == 0 }

// updatePage lets an incident leave its page, or wait to join one.
func (r *Router) updatePage(member *tracker, next step, now time.Time) {
	if t := member.memberOf; t != nil && !member.keepsPageOpen() {
		member.memberOf = nil
		delete(t.page.members, member)
		r.review(t, now)
	}
	if member.memberOf != nil || !next.decision.shared {
		return
	}
	key := pagePrefix + next.item.Event.About().Cluster
	t := r.pages[key]
	if t == nil {
		// Two installs may page one service for clusters of the same name.
		t = r.addPage(Told{Key: key, Page: "crashfeed-" + key + "-" + shortHash(r.sink.Name, r.stream.UTC().String())})
	}
	if len(t.page.waiting) == 0 {
		t.page.firstAt = now
	}
	t.page.waiting[member], t.page.lastAt = struct{}{}, now
	r.review(t, now)
}

func (r *Router) nextForPage(t *tracker, now time.Time) step {
	p := t.page
	var due time.Time
	switch {
	case !r.current:
		return step{}
	case t.Version > t.Sent || t.Version > 0 && len(p.members) == 0:
		return step{purpose: sharedPage}
	case len(p.waiting) > 0:
		if due = earliest(p.lastAt.Add(gatherLull), p.firstAt.Add(gatherMax)); !due.After(now) {
			return step{purpose: sharedPage}
		}
	}
	return step{decision: decision{until: due}}
}

func (r *Router) belongsInPage(t *tracker, now time.Time) bool {
	return t.keepsPageOpen() && r.step(t, catchUp, r.latestOf(t, now, now), now).decision.shared
}

// gather brings a page's members up to date, since a silence may have begun. It reports whether any has joined.
func (r *Router) gather(t *tracker, now time.Time) (joined bool) {
	p := t.page
	var left []*tracker
	for member, named := range p.members {
		if !named && !r.belongsInPage(member, now) {
			member.memberOf, left = nil, append(left, member)
			delete(p.members, member)
		}
	}
	for member := range p.waiting {
		if r.belongsInPage(member, now) {
			member.memberOf, p.members[member], joined = t, false, true
		} else {
			left = append(left, member)
		}
	}
	clear(p.waiting)
	slices.SortFunc(left, byKey)
	for _, member := range left {
		r.review(member, now)
	}
	return joined
}

func (r *Router) composePage(job *Job, t *tracker, now time.Time) *Job {
	// A page that has lost its last member ends first, so that those who join later wake somebody.
	ended := t.Sent > 0 && len(t.page.members) == 0
	if r.current && !ended && r.gather(t, now) {
		t.Version++
		// Whoever takes over after a kill must know that there may be a page to end.
		job.Intents = []Told{t.record()}
	}
	if t.inLine = false; !r.nextForPage(t, now).sends() {
		r.review(t, now)
		return nil
	}
	shared := &sink.SharedPage{Key: t.Page}
	for _, member := range t.page.sortedMembers() {
		if member.open() {
			shared.Open = append(shared.Open, r.step(member, refresh, Item{Event: *member.Latest}, now).item.Event)
		}
	}
	r.begin(job, t, step{purpose: sharedPage})
	job.Notice = &sink.Notice{Shared: shared, Channel: job.channel.name, Timeouts: max(t.timeouts, r.slowness.timeouts)}
	return job
}

// pageSent retries a refusal too: no dead letter could stand for the page.
func (r *Router) pageSent(job *Job, t *tracker, failure *sink.Error, now time.Time) {
	open := job.Notice.Shared.Open
	result := decision{outcome: client.Digested, reason: fmt.Sprintf("in one page for the %d that were failing before crashfeed was installed", len(open))}
	if failure == nil {
		if t.Sent, t.timeouts = t.Version, 0; len(open) == 0 {
			t.Version, t.Sent = 0, 0
		}
		t.stopRetrying()
	} else {
		if worthNoting := t.retryLater(failure, t.noteFailure(job, t.Page, failure, now), now); !worthNoting {
			return
		}
		result = decision{outcome: client.Retrying, reason: "the shared page: " + failure.Reason}
	}
	for _, member := range t.page.sortedMembers() {
		if !t.page.members[member] && member.open() {
			note := r.note(member, *member.Latest, result, now)
			note.MayHaveArrived = failure != nil && failure.TimedOut
			t.page.members[member], job.Notes = failure == nil, append(job.Notes, note)
		}
	}
}
