package route

import (
	"maps"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// This file decides what an ack holds back, and when a sink is told of one.
//
// An ack never holds back an announcement or a resolve. An update that it holds back stays owed, and so goes out when it ends.

// SetAcks replaces the acks. It must first come after Restore, and before SetCurrent.
func (r *Router) SetAcks(acks ledger.Acks, now time.Time) {
	old := r.acks
	r.acks = acks
	shared := map[*tracker]struct{}{}
	changed := func(id string) {
		for _, t := range r.trackers[id] {
			r.reviewSoon(t)
			if page := t.page(); page != nil {
				page.fold.hasAcks = true
				r.reviewSoon(page)
			}
			if t.memberOf != nil {
				shared[t.memberOf] = struct{}{}
			}
		}
	}
	for id, log := range acks {
		if old[id] != log {
			changed(id)
		}
	}
	for id := range old {
		if _, kept := acks[id]; !kept {
			changed(id)
		}
	}
	for t := range shared {
		r.review(t, now)
	}
}

// cover is how far acks cover a page.
type cover struct {
	// members holds the ack of each member that has one, and until is when the first snooze among them ends.
	members map[string]*ledger.AckChange
	until   time.Time
	// fails is true if any member is open. Whole is the latest ack if each of those has one.
	fails bool
	whole *ledger.AckChange
}

// coverOf takes the page's own incident as the caller has it, which may be ahead of Latest.
func (r *Router) coverOf(t *tracker, own *event.Incident, now time.Time) cover {
	var group ledger.AckGroup
	switch {
	case len(r.acks) == 0 && !t.Acked:
		return cover{}
	case t.group != nil:
		for member := range t.group.members {
			group.Members = append(group.Members, member.Latest.Incident)
		}
	case !t.speaksForOthers():
		group.Members = []*event.Incident{own}
	case !t.fold.hasAcks:
		return cover{fails: t.fold.open > 0}
	default:
		group = r.ackGroup(t)
	}
	c, all := cover{members: r.acks.Among(group, now)}, true
	for _, in := range group.Members {
		if in.State == event.Resolved {
			continue
		}
		ack := c.members[in.ID]
		if c.fails = true; ack == nil {
			all = false
		} else if c.until = instant.Earliest(c.until, ack.Until); c.whole == nil || ack.At.After(c.whole.At) {
			c.whole = ack
		}
	}
	if !all {
		c.whole = nil
	}
	return c
}

func (r *Router) ackGroup(host *tracker) ledger.AckGroup {
	group := ledger.AckGroup{Root: host.Fold.Root.root().String(), Page: ledger.PageName(r.sink.Name, host.Name())}
	for member := range host.fold.members {
		if member.Latest != nil {
			group.Members = append(group.Members, member.Latest.Incident)
		}
	}
	return group
}

// AckedPages returns the acks, and the members of each outage's page that has had one. Only this sink knows who joins
// such a page, so its caller must store their acks for the others.
func (r *Router) AckedPages() (acks ledger.Acks, pages []ledger.AckGroup) {
	if !r.current || len(r.acks) == 0 {
		return nil, nil
	}
	for hosts := range maps.Values(r.hosts) {
		for _, t := range hosts {
			if t.fold.hasAcks && t.fold.open > 0 && t.speaksForOthers() {
				pages = append(pages, r.ackGroup(t))
			}
		}
	}
	return r.acks, pages
}

// coverNow is coverOf for a page as it has settled.
func (r *Router) coverNow(t *tracker, now time.Time) cover {
	switch {
	case t.group != nil && t.SentRevision > 0:
		return r.coverOf(t, nil, now)
	case t.Sent > 0 && t.Latest != nil:
		return r.coverOf(t, t.Latest.Incident, now)
	}
	return cover{}
}

func heldByAck(ack *ledger.AckChange) decision {
	return decision{outcome: client.Acknowledged, reason: ack.Public().String(), until: ack.Until}
}

// acknowledged holds back the reminders and updates of an incident that has a page to itself. A program gets every update.
func (r *Router) acknowledged(t *tracker, s step, now time.Time) decision {
	if t.Sent == 0 || t.speaksForOthers() || r.traits.Class == sink.Raw && s.purpose != reminder {
		return decision{}
	}
	if ack := r.acks.Of(s.item.Event.Incident, now); ack != nil {
		return heldByAck(ack)
	}
	return decision{}
}

// ackNews says whether the sink is to be told that a page's ack has begun or ended.
func (r *Router) ackNews(t *tracker, c cover) purpose {
	edits := r.traits.Edits && t.Handle != ""
	switch {
	case !c.fails:
	case c.whole == nil:
		if t.Acked && (edits || r.traits.Unacks) {
			return ackEnded
		}
	case edits && (!t.Acked || !t.AckAt.Equal(c.whole.At)):
		return ackBegun
	// A pager that cannot be told of an end still has an ack that covers its page again.
	case r.traits.Acks && !t.Acked && (r.traits.Unacks || c.whole.At.After(t.AckAt)):
		return ackBegun
	}
	return 0
}

// nextForAck is the step that tells a sink of an ack, or the zero step.
func (r *Router) nextForAck(t *tracker, c cover, now time.Time) step {
	s := step{purpose: r.ackNews(t, c), ack: c.whole}
	if s.purpose == 0 || t.group != nil {
		return s
	}
	latest := r.upToDate(t, s.purpose, Item{Event: *t.Latest, At: now}).Event
	latest.Type = event.TypeUpdated
	view, unrouted := r.filter.Select(latest)
	// An edit words the message anew, from an event that the chat may no longer see.
	if unrouted != "" && r.traits.Class == sink.Chat && !t.speaksForOthers() {
		return step{}
	}
	s.item = Item{Event: view, At: now}
	return s
}

// followAck notes a change in a page's ack of which its pager need not be told.
func (r *Router) followAck(t *tracker, now time.Time) {
	if !r.traits.Acks || !r.current {
		return
	}
	if c := r.coverNow(t, now); c.fails && r.ackNews(t, c) == 0 {
		acked, at := t.Acked, t.AckAt
		t.noteAck(c.whole)
		t.changed = t.changed || t.Acked != acked || !t.AckAt.Equal(at)
	}
}

func (p *Page) noteAck(ack *ledger.AckChange) {
	if p.Acked = ack != nil; p.Acked {
		p.AckAt = ack.At
	}
}

func (s step) ofAck() bool { return s.purpose == ackBegun || s.purpose == ackEnded }

// addAck completes the notice of one page.
func (r *Router) addAck(n *sink.Notice, t *tracker, s step, now time.Time) {
	switch {
	case s.ofAck():
		n.Action, n.Ack, n.InPlace = sink.Acknowledge, s.ack.Public(), r.traits.Edits
		if s.purpose == ackEnded {
			n.Action = sink.Unacknowledge
		}
	case r.traits.Class != sink.Raw && n.Action != sink.Resolve && n.Action != sink.Post:
		n.Ack = r.coverOf(t, n.Event.Incident, now).whole.Public()
	}
}

// ackSettled ends a step of an ack. It is no event, so a refusal makes no dead letter.
func (r *Router) ackSettled(job *Job, p part, now time.Time) {
	t, s := p.tracker, p.steps[0]
	t.noteAck(s.ack)
	what := "the ack"
	if s.purpose == ackEnded {
		what = "the end of the ack"
	}
	result := decision{outcome: client.Delivered, reason: what}
	if p.refusal != "" {
		result = skip(what + " could not be passed on: " + p.refusal)
	}
	told := []*tracker{t}
	if t.group != nil {
		told = t.group.sortedMembers()
	}
	for _, member := range told {
		job.Notes = append(job.Notes, client.Delivery{
			At: now, Sink: r.sink.Name, Channel: job.channel.name, IncidentID: member.ID, Outcome: result.outcome, Reason: result.reason,
		})
	}
}
