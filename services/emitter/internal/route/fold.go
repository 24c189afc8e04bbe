package route

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// This file decides who is on which page. The first incident of a root is the host of its page, and later ones are folded in.
//
// A folded incident counts as never announced. So whenever it has no page any more, for whatever reason and after any
// restart, the router finds that it is owed a message. That is why folding cannot lose one.

// fold is the working state of a page that takes members.
type fold struct {
	// members has the host too, unless that has left. open counts those that have not ended.
	members map[*tracker]mark
	open    int
	// ids and news are the sums of the members' marks, so that a change costs the same among any number of them.
	ids, news uint64
	// The page changed between firstChange and lastChange, and no message has been made of that.
	firstChange, lastChange time.Time
	// severity and downAgain are the highest of the members that are not muted.
	severity  event.Severity
	downAgain int
	// hasAcks is false if no member has ever had an ack, which spares looking at each.
	hasAcks bool
	// waiting holds the incidents that join once the page has been announced.
	waiting map[*tracker]struct{}
}

// page returns the host of the page that the incident is on, which may be itself, or nil.
func (t *tracker) page() *tracker {
	if t.fold != nil {
		return t
	}
	return t.host
}

// speaksForOthers reports whether the page is an outage's, and not just its own incident's.
func (t *tracker) speaksForOthers() bool {
	return t.fold != nil && (len(t.fold.members) > 1 || t.Left)
}

// alone reports whether a page is only its own incident's, also in what it last said.
func (t *tracker) alone() bool { return !t.speaksForOthers() && t.Fold.Shown.Members == 0 }

// astray reports whether a failing incident no longer has the root of its page.
func (t *tracker) astray() bool {
	page := t.page()
	return page != nil && !t.Left && (t.open() || t.Version == 0) && t.root != page.Fold.Root.root()
}

// othersFail reports whether a page has a member that fails, other than its host.
func (t *tracker) othersFail() bool {
	own, on := t.fold.members[t]
	return t.fold.open > 1 || t.fold.open == 1 && (!on || own.ended)
}

// lasts is false once a page's resolve may be on its way.
func (t *tracker) lasts() bool {
	return t.othersFail() || !t.endsInQueue() && (t.open() || t.Version == 0)
}

func byAge(a, b *tracker) int { return cmp.Or(a.Since.Compare(b.Since), byKey(a, b)) }

// judgeFolding says whether an incident that would be sent goes on the page of its outage instead.
func (r *Router) judgeFolding(t *tracker, item Item, now time.Time) decision {
	switch {
	case !r.folds:
		return decision{}
	case t.host != nil:
		return foldedInto(t.host)
	case t.speaksForOthers():
		return foldedInto(t)
	case t.announced() || t.fold != nil:
		return decision{}
	}
	if t.root != (outage.Root{}) {
		for _, host := range r.hosts[t.root] {
			switch {
			case !r.sameChannel(host, t, item.Event) || !r.takesMembers(host, now):
			case host.Sent == 0:
				return decision{outcome: client.Held, reason: "the first message of its outage is on its way", waitsFor: host}
			default:
				return foldedInto(host)
			}
		}
	}
	return r.awaitLog(t, item)
}

func foldedInto(host *tracker) decision {
	return decision{outcome: client.Folded, reason: "on the page of " + host.Latest.Incident.Path(), host: host}
}

// awaitLog holds an incident that only its log can explain, while an outage is growing of which it may be part.
func (r *Router) awaitLog(t *tracker, item Item) decision {
	in, wait := item.Event.Incident, r.sink.LogWait()
	due := t.Since.Add(wait)
	unexplained := in.Evidence.LogPending && in.Diagnosis == nil && in.LatestCause() != event.OOMKilled && !t.Apart
	if !unexplained || !item.At.Before(due) || !r.roots.grewAt[in.Cluster].After(t.Since.Add(-wait)) || t.endsInQueue() {
		return decision{}
	}
	reason := "an outage is growing, so it waits for its log until " + due.UTC().Format(time.RFC3339)
	return decision{outcome: client.Held, reason: reason, until: due}
}

// sameChannel also holds for a page that has gone to the sink's own channel because theirs refused it.
func (r *Router) sameChannel(host, t *tracker, e event.Event) bool {
	return host.ChannelValue != "" && host.ChannelValue == t.ChannelValue || r.channelOf(host, e) == r.channelOf(t, e)
}

// takesMembers is false for a page that is ending, and for one that nobody would hear from: what is silenced holds nothing back.
func (r *Router) takesMembers(host *tracker, now time.Time) bool {
	return host.lasts() && !host.Fold.Sealed && (host.Sent == 0 || r.pageMuted(host, cover{}, now).sends())
}

// pageMuted is the zero decision unless every member that fails is silenced, no longer routed here, or under one of the acks.
func (r *Router) pageMuted(host *tracker, acks cover, now time.Time) (all decision) {
	if acks.whole != nil {
		return heldByAck(acks.whole)
	}
	for member, mark := range host.fold.members {
		if mark.ended {
			continue
		}
		if member.Latest == nil {
			return decision{}
		}
		// A member's end is on the page only once it is saved.
		if acks.members[member.ID] != nil || acks.members != nil && !member.open() {
			all.outcome = client.Silenced
			continue
		}
		view, unrouted := r.filter.Select(*member.Latest)
		muted := r.silenced(Item{Event: view, At: now}, now)
		if unrouted == "" && muted.sends() {
			return decision{}
		}
		all.outcome, all.until = client.Silenced, instant.Earliest(all.until, muted.until)
		for _, id := range muted.silences {
			if !slices.Contains(all.silences, id) {
				all.silences = append(all.silences, id)
			}
		}
	}
	return all
}

// follow does what a decision says of the incident's page.
func (r *Router) follow(t *tracker, s step, now time.Time) {
	switch host := s.decision.host; {
	case s.decision.waitsFor != nil:
		s.decision.waitsFor.fold.waiting[t] = struct{}{}
	case host == nil:
	case t.page() == nil:
		t.host, t.FoldedInto, t.changed = host, host.Name(), true
		t.stopRetrying()
		host.fold.add(t, now)
		if host.fold.hasAcks = host.fold.hasAcks || r.acks[t.ID] != nil; host.fold.hasAcks {
			r.reviewSoon(host)
		}
		fallthrough
	default:
		if in := s.item.Event.Incident; !s.item.resolves() && host.fold.worsens(in) {
			r.reviewSoon(host)
		}
	}
}

// keepPage makes a host of an incident that is announced or about to be, and ends that when it is neither any more.
func (r *Router) keepPage(t *tracker, next step, now time.Time) {
	switch {
	case !r.folds || t.group != nil:
	case t.fold != nil && t.Sent == 0:
		if !next.sends() || r.troubled(t, now) {
			r.closePage(t)
		}
	case t.fold != nil:
		if t.Latest == nil || !t.open() && t.Version <= max(t.Sent, t.Dropped) && t.fold.open == 0 {
			r.closePage(t)
			return
		}
		r.release(t.fold)
	case t.root == outage.Root{} || t.host != nil:
	case t.Sent > 0 && t.open(), next.opens() && t.Sent == 0 && !r.troubled(t, now):
		r.openPage(t, t.root, now)
	}
}

func (s step) opens() bool {
	return s.sends() && s.item.Event.Incident != nil && !s.item.resolves() && !s.item.resend
}

// troubled reports whether an announcement keeps failing while its channel takes others. Nobody should wait for that one.
func (r *Router) troubled(t *tracker, now time.Time) bool {
	return t.stalledOn != nil && t.retryAt.After(now) && now.Sub(t.FailingSince) > stormWindow && t.FailingSince.Before(t.stalledOn.lastSuccess)
}

func (r *Router) openPage(t *tracker, root outage.Root, now time.Time) {
	t.fold = &fold{members: map[*tracker]mark{}, waiting: map[*tracker]struct{}{}, hasAcks: r.acks[t.ID] != nil}
	if !t.Left {
		t.fold.add(t, now)
	}
	t.Fold.Root, r.hosts[root] = storeRoot(root), append(r.hosts[root], t)
}

// closePage leaves the members that still fail to find another page, or to open one.
func (r *Router) closePage(t *tracker) {
	r.unlist(t)
	r.release(t.fold)
	r.leave(t.folded()...)
	t.fold, t.Fold = nil, Fold{}
}

func (r *Router) unlist(t *tracker) {
	root := t.Fold.Root.root()
	if r.hosts[root] = slices.DeleteFunc(r.hosts[root], func(host *tracker) bool { return host == t }); len(r.hosts[root]) == 0 {
		delete(r.hosts, root)
	}
}

// release has those that waited for a page judged again.
func (r *Router) release(f *fold) {
	if len(f.waiting) == 0 {
		return
	}
	for _, t := range slices.SortedFunc(maps.Keys(f.waiting), byAge) {
		r.reviewSoon(t)
	}
	clear(f.waiting)
}

// leave takes members off their page. They are reviewed before it, so that a new page opens before the old one ends.
func (r *Router) leave(members ...*tracker) {
	for _, t := range members {
		r.reviewSoon(t)
	}
	for _, t := range members {
		t.host.fold.remove(t)
		r.reviewSoon(t.host)
		t.host, t.FoldedInto, t.changed = nil, "", t.changed || t.open()
	}
}

// folded returns the members of a page other than its host, the earliest first.
func (t *tracker) folded() []*tracker {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(t.fold.members), byAge), func(member *tracker) bool { return member == t })
}
