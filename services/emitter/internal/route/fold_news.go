package route

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// This file decides when the page of an outage is brought up to date.

// editPace gathers changes until a lull, but no longer than most, and keeps a gap between two messages. A new lead has a shorter one.
type editPace struct{ lull, most, gap, leadGap time.Duration }

var (
	// An edit or a re-trigger disturbs nobody.
	inPlacePace = editPace{lull: 5 * time.Second, most: 30 * time.Second, gap: time.Minute}
	// A follow-up is a new message. There is a second only for members that the first could not count.
	followUpPace = editPace{lull: 15 * time.Second, most: time.Minute, gap: 15 * time.Minute, leadGap: time.Minute}
)

// mark is what a page has taken in of one member.
type mark struct {
	version  int
	id, news uint64
	ended    bool
}

func (f *fold) add(t *tracker, now time.Time) {
	id := xxhash.Sum64String(t.Name())
	f.members[t] = mark{id: id}
	f.ids += id
	f.open++
	f.touch(now)
}

func (f *fold) remove(t *tracker) {
	m := f.members[t]
	delete(f.members, t)
	if f.ids, f.news = f.ids-m.id, f.news-m.news; !m.ended {
		f.open--
	}
}

// update takes in a member's latest event, and reports whether that is news. An end counts only once it is saved:
// a member whose record says that it fails would be announced after a restart, if its page had ended.
func (f *fold) update(t *tracker, saved bool, now time.Time) bool {
	m := f.members[t]
	if m.version == t.Version || !t.open() && !saved {
		return false
	}
	next := mark{version: t.Version, id: m.id, news: ^m.id, ended: !t.open()}
	if t.open() {
		next.news = xxhash.Sum64String(t.ID + newsOf(t.Latest.Incident))
	}
	switch {
	case next.ended && !m.ended:
		f.open--
	case m.ended && !next.ended:
		f.open++
	}
	f.members[t], f.news = next, f.news-m.news+next.news
	if next.news != m.news {
		f.touch(now)
	}
	return next.news != m.news
}

func (f *fold) touch(now time.Time) {
	f.firstChange, f.lastChange = cmp.Or(f.firstChange, now), now
}

// worsens notes how bad a member is, and reports whether none was so bad before.
func (f *fold) worsens(in *event.Incident) (worse bool) {
	if in.Severity.Rank() > f.severity.Rank() {
		f.severity, worse = in.Severity, true
	}
	if in.DownAgain > f.downAgain && in.Pods.Ready == 0 {
		f.downAgain, worse = in.DownAgain, true
	}
	return worse
}

// showOnPage passes an incident's latest event on to its page.
func (r *Router) showOnPage(t *tracker, saved bool, now time.Time) {
	page := t.page()
	if page == nil || t.Left || t.Version == 0 {
		return
	}
	if t.host != nil && !saved && t.Latest.Type == event.TypeResolved {
		view, _ := r.filter.Select(*t.Latest)
		view.Incident = bare(view.Incident)
		t.Latest = &view
	}
	if page.fold.update(t, saved, now) && page != t {
		r.reviewSoon(page)
	}
}

// showing sums up what a message of the page would say now, beyond the host's own incident.
func (r *Router) showing(t *tracker) Shown {
	if !t.speaksForOthers() || !r.folds {
		if t.Fold.SameAs == "" {
			return Shown{}
		}
		return Shown{Lead: shortHash(t.Fold.SameAs)}
	}
	own := r.roots.Own(t.Fold.Root.root())
	led := own != nil && slices.ContainsFunc(r.trackers[own.ID], func(root *tracker) bool { return root.page() == t })
	return Shown{Members: t.fold.ids, News: t.fold.news, Lead: shortHash(fmt.Sprint(t.Fold.Root, led, t.Fold.SameAs))}
}

// editsInPlace is false where the service cannot, and for a page that was announced in a digest.
func (r *Router) editsInPlace(t *tracker) bool {
	return r.traits.Class == sink.Pager || r.traits.Edits && t.Handle != ""
}

func (t *tracker) outageEscalates() bool {
	return t.speaksForOthers() && t.fold.open > 0 && (t.fold.severity.Rank() > t.Severity.Rank() || t.fold.downAgain > t.DownAgain)
}

// editDue is when the page is to be brought up to date. It is false if it needs no edit.
func (r *Router) editDue(t *tracker) (due time.Time, needed bool) {
	if t.fold == nil || t.Sent == 0 || !r.folds {
		return due, false
	}
	f, was, is, pace := t.fold, t.Fold.Shown, r.showing(t), inPlacePace
	if !r.editsInPlace(t) {
		pace, was.News = followUpPace, is.News
	}
	switch {
	case f.open == 0:
		// A pager's resolve has no text, so those that came and went since the last trigger need one more.
		return due, r.traits.Class == sink.Pager && !t.Acked && t.speaksForOthers() && len(f.members) > 0 && was.Members != is.Members
	case t.outageEscalates():
		return due, true
	case was.Lead != is.Lead:
		pace.gap = pace.leadGap
	}
	if !f.firstChange.IsZero() {
		due = instant.Earliest(f.lastChange.Add(pace.lull), f.firstChange.Add(pace.most))
	}
	return instant.Latest(due, t.Fold.ShownAt.Add(pace.gap)), was != is
}

// pageGoesOn says why a host's resolve must wait, if it must.
func (r *Router) pageGoesOn(t *tracker) decision {
	if !t.speaksForOthers() {
		return decision{}
	}
	if !t.othersFail() && (r.traits.Class != sink.Pager || t.Acked || !r.folds || len(t.fold.members) == 0 || t.Fold.Shown.Members == t.fold.ids) {
		return decision{}
	}
	return decision{outcome: client.Folded, reason: "its page ends with the last incident of the outage", host: t}
}

// nextForOutage is the edit or the reminder that a page's members call for, or else how long to wait for one.
func (r *Router) nextForOutage(t *tracker, acks cover, now time.Time) step {
	s := step{item: Item{Event: *t.Latest, At: now}, decision: decision{until: t.outlivedAt()}}
	s.item.Event.Type = event.TypeUpdated
	consider := func(why purpose, due time.Time) {
		if due.After(now) {
			s.decision.until = instant.Earliest(s.decision.until, due)
		} else {
			s.purpose = why
		}
	}
	if due, needed := r.editDue(t); needed {
		consider(outageEdit, due)
	}
	if r.sink.RemindEvery > 0 && t.speaksForOthers() && (s.purpose != outageEdit || !t.outageEscalates()) && t.failsJustNow() {
		consider(outageReminder, t.SentAt.Add(r.sink.RemindEvery))
	}
	if s.purpose == 0 {
		return s
	}
	if muted := r.pageMuted(t, acks, now); !muted.sends() {
		muted.until = instant.Earliest(s.decision.until, muted.until)
		return step{decision: muted}
	}
	s.item.Event, _ = r.filter.Select(s.item.Event)
	s.decision = decision{}
	return s
}

// failsJustNow reports whether a page has a member of which "still failing" is true.
func (t *tracker) failsJustNow() bool {
	for member := range t.fold.members {
		if member.open() && !member.wellJustNow(Item{Event: *member.Latest}) {
			return true
		}
	}
	return false
}

// ofPage is true for a message that no one event calls for.
func (s step) ofPage() bool { return s.purpose == outageEdit || s.purpose == outageReminder }

// quiet reports whether a step is no news for a chat channel, and so neither waits for a digest nor starts a storm.
func (r *Router) quiet(t *tracker, s step) bool {
	return s.ofAck() || s.purpose == outageEdit && r.editsInPlace(t) && !t.outageEscalates() ||
		s.item.resolves() && t.speaksForOthers() && len(t.fold.members) == 0
}

// pageShown notes that a message of the page was delivered, or given up on.
func (t *tracker) pageShown(p part, now time.Time) {
	if t.fold == nil {
		return
	}
	if t.Fold.OpenedAt = cmp.Or(t.Fold.OpenedAt, now); t.Fold.Shown != p.shown {
		t.Fold.Shown, t.Fold.ShownAt = p.shown, now
	}
	if p.outage != nil {
		t.Severity, t.DownAgain = p.lead.Incident.Severity, p.lead.Incident.DownAgain
	}
}

// pageRefused takes the members that still fail off a page that can no longer tell of them. Each then asks for a message itself.
func (r *Router) pageRefused(p part, now time.Time) {
	t := p.tracker
	if t.pageShown(p, now); t.fold == nil {
		return
	}
	t.Fold.Sealed = true
	r.leave(slices.DeleteFunc(t.folded(), func(member *tracker) bool { return !member.open() })...)
	t.Fold.Shown = r.showing(t)
}

// dropEnded lets a page forget a member that ended long ago, and reports whether it may: only once it has told of that one.
func (r *Router) dropEnded(t *tracker) bool {
	host := t.host
	if host == nil {
		return true
	}
	if host.busy || host.Fold.Shown.Members != host.fold.ids || len(host.fold.members) <= 2 {
		return false
	}
	news := host.fold.news
	r.leave(t)
	host.Fold.Shown.Members, host.changed = host.fold.ids, true
	host.Fold.Shown.News += host.fold.news - news
	return true
}
