package route

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

const sharedPrefix = "preexisting-"

// group holds the members of a shared page: the one alert for a cluster's critical incidents that were there before
// crashfeed. Their own pages send nothing, unless one gets worse and is paged by itself.
type group struct {
	// members holds the incidents that keep the page open, each with whether a delivered page has named it.
	members map[*tracker]bool
	// waiting holds those that are to join. They came between firstAt and lastAt.
	waiting         map[*tracker]struct{}
	firstAt, lastAt time.Time
}

func (g *group) sortedMembers() []*tracker { return slices.SortedFunc(maps.Keys(g.members), byKey) }

func (r *Router) addShared(page Page) *tracker {
	t := &tracker{Page: page, group: &group{members: map[*tracker]bool{}, waiting: map[*tracker]struct{}{}}}
	t.Members, r.shared[page.Key] = nil, t
	return t
}

func (r *Router) restoreShared(page Page) {
	if !r.traits.SharedPages {
		return
	}
	t := r.addShared(page)
	for _, listed := range page.Members {
		for _, member := range r.trackers[listed.ID] {
			if member.keepsPageOpen() {
				member.memberOf, t.group.members[member] = t, page.SentRevision == page.Revision
			}
		}
	}
}

func (t *tracker) keepsPageOpen() bool { return t.open() && t.Sent == 0 }

// updateMembership lets an incident leave its page, or wait to join one.
func (r *Router) updateMembership(member *tracker, next step, now time.Time) {
	if t := member.memberOf; t != nil && !member.keepsPageOpen() {
		member.memberOf = nil
		delete(t.group.members, member)
		r.review(t, now)
	}
	if member.memberOf != nil || !next.decision.shared {
		return
	}
	key := sharedPrefix + next.item.Event.About().Cluster
	t := r.shared[key]
	if t == nil {
		// Two installs may page one service for clusters of the same name.
		t = r.addShared(Page{Key: key, SharedKey: "crashfeed-" + key + "-" + shortHash(r.sink.Name, r.stream.UTC().String())})
	}
	if len(t.group.waiting) == 0 {
		t.group.firstAt = now
	}
	t.group.waiting[member], t.group.lastAt = struct{}{}, now
	r.review(t, now)
}

func (r *Router) nextForShared(t *tracker, now time.Time) step {
	g := t.group
	var due time.Time
	switch {
	case !r.current:
		return step{}
	case t.Revision > t.SentRevision || t.Revision > 0 && len(g.members) == 0:
		return step{purpose: sharedPage}
	case len(g.waiting) > 0:
		if due = instant.Earliest(g.lastAt.Add(gatherLull), g.firstAt.Add(gatherMax)); !due.After(now) {
			return step{purpose: sharedPage}
		}
	}
	acks := r.coverNow(t, now)
	if news := r.nextForAck(t, acks, now); news.sends() {
		return news
	}
	return step{decision: decision{until: instant.Earliest(due, acks.until)}}
}

func (r *Router) belongsInPage(t *tracker, now time.Time) bool {
	return t.keepsPageOpen() && r.step(t, catchUp, r.latestOf(t, now, now), now).decision.shared
}

// gather brings a page's members up to date, since a silence may have begun. It reports whether any has joined.
func (r *Router) gather(t *tracker, now time.Time) (joined bool) {
	g := t.group
	var left []*tracker
	for member, named := range g.members {
		if !named && !r.belongsInPage(member, now) {
			member.memberOf, left = nil, append(left, member)
			delete(g.members, member)
		}
	}
	for member := range g.waiting {
		if r.belongsInPage(member, now) {
			member.memberOf, g.members[member], joined = t, false, true
		} else {
			left = append(left, member)
		}
	}
	clear(g.waiting)
	slices.SortFunc(left, byKey)
	for _, member := range left {
		r.review(member, now)
	}
	return joined
}

func (r *Router) composeShared(job *Job, t *tracker, now time.Time) *Job {
	// A page that has lost its last member ends first, so that those who join later wake somebody.
	ended := t.SentRevision > 0 && len(t.group.members) == 0
	if r.current && !ended && r.gather(t, now) {
		t.Revision++
		// Whoever takes over after a kill must know that there may be a page to end.
		job.Intents = []Page{t.record()}
	}
	t.inLine = false
	next := r.nextForShared(t, now)
	if !next.sends() {
		r.review(t, now)
		return nil
	}
	shared := &sink.SharedPage{Key: t.SharedKey}
	for _, member := range t.group.sortedMembers() {
		if member.open() {
			shared.Open = append(shared.Open, r.step(member, refresh, Item{Event: *member.Latest}, now).item.Event)
		}
	}
	r.begin(job, t, next)
	job.Notice = &sink.Notice{Shared: shared, Channel: job.channel.name, Timeouts: max(t.timeouts, r.slowness.timeouts)}
	switch {
	case next.ofAck():
		r.addAck(job.Notice, t, next, now)
	case len(shared.Open) == 0:
		job.Notice.Action = sink.Resolve
	case t.SentRevision > 0:
		job.Notice.Action = sink.Edit
	}
	return job
}

// sharedSent retries a refusal too: no dead letter could stand for the page.
func (r *Router) sharedSent(job *Job, t *tracker, failure *sink.Error, now time.Time) {
	if p := job.parts[0]; p.steps[0].ofAck() && (failure == nil || failure.Permanent) {
		if failure != nil {
			p.refusal = failure.Reason
		}
		r.ackSettled(job, p, now)
		t.stopRetrying()
		return
	}
	open := job.Notice.Shared.Open
	result := decision{outcome: client.Digested, reason: fmt.Sprintf("in one page for the %d that were failing before crashfeed was installed", len(open))}
	if failure == nil {
		if t.SentRevision, t.timeouts = t.Revision, 0; len(open) == 0 {
			t.Revision, t.SentRevision, t.Acked = 0, 0, false
		}
		t.stopRetrying()
	} else {
		if worthNoting := t.retryLater(failure, t.noteFailure(job, t.SharedKey, failure, now), now); !worthNoting {
			return
		}
		result = decision{outcome: client.Retrying, reason: "the shared page: " + failure.Reason}
	}
	for _, member := range t.group.sortedMembers() {
		if !t.group.members[member] && member.open() {
			note := r.note(member, *member.Latest, result, now)
			note.MayHaveArrived = failure != nil && failure.TimedOut
			t.group.members[member], job.Notes = failure == nil, append(job.Notes, note)
		}
	}
}
