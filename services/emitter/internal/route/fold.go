package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// This file decides who is on which page. The first incident of a root is the host of its page, and later ones are folded in.
//
// A folded incident counts as never announced. So whenever it has no page any more, for whatever reason and after any
// restart, the router finds that it is owed a message. That is why folding cannot lose one.

// outliveAfter is longer than the kubelet's longest backoff and the wait for a recovery together.
const outliveAfter = 10 * time.Minute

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
	return host.lasts() && !host.Fold.Sealed && (host.Sent == 0 || r.pageMuted(host, now).sends())
}

// pageMuted is the zero decision unless every member that fails is silenced or no longer routed here.
func (r *Router) pageMuted(host *tracker, now time.Time) (all decision) {
	for member, mark := range host.fold.members {
		if mark.ended {
			continue
		}
		if member.Latest == nil {
			return decision{}
		}
		view, unrouted := r.filter.Select(*member.Latest)
		muted := r.silenced(Item{Event: view, At: now}, now)
		if unrouted == "" && muted.sends() {
			return decision{}
		}
		all.outcome, all.until = client.Silenced, earliest(all.until, muted.until)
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
	t.fold = &fold{members: map[*tracker]mark{}, waiting: map[*tracker]struct{}{}}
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

// movePage gives a page another root. If that has a page already, the later of the two says so and takes no more members.
func (r *Router) movePage(t *tracker, root outage.Root) {
	r.reviewSoon(t)
	if t.changed = t.Sent > 0; root == (outage.Root{}) || t.Sent == 0 || t.Latest == nil {
		r.closePage(t)
		return
	}
	r.unlist(t)
	t.Fold = Fold{Root: storeRoot(root), Shown: t.Fold.Shown, ShownAt: t.Fold.ShownAt, OpenedAt: t.Fold.OpenedAt}
	for _, other := range slices.Clone(r.hosts[root]) {
		switch {
		case other.Fold.Sealed || !other.lasts() || !r.sameChannel(other, t, *t.Latest):
		case other.Sent == 0 && !other.busy && !other.Unsure:
			r.closePage(other)
			r.reviewSoon(other)
		case other.Sent == 0 || t.Fold.OpenedAt.Before(other.Fold.OpenedAt):
			r.seal(other, t)
		default:
			r.seal(t, other)
		}
	}
	r.hosts[root] = append(r.hosts[root], t)
}

func (r *Router) seal(later, earlier *tracker) {
	if later.Fold.Sealed || earlier.Fold.Sealed {
		return
	}
	later.Fold.Sealed, later.Fold.SameAs, later.changed = true, earlier.Latest.Incident.Path(), true
	r.reviewSoon(later)
}

// regroup looks at what time and other incidents have done to an incident's place. If it returns true, another review will follow.
func (r *Router) regroup(t *tracker, now time.Time) (later bool) {
	if t.host != nil && (t.announced() || t.astray()) {
		r.leave(t)
	}
	if t.fold == nil {
		return false
	}
	r.watchRoot(t, now)
	if due := t.outlivedAt(); r.current && !due.IsZero() && !due.After(now) {
		var ids []string
		for member, mark := range t.fold.members {
			if !mark.ended && member.Outlived != t.Fold.Root {
				member.Outlived, member.changed, ids = t.Fold.Root, true, append(ids, member.ID)
			}
		}
		if r.reroot(ids); len(ids) > 0 {
			r.reviewSoon(t)
			return true
		}
	}
	if t.fold != nil && t.astray() {
		if t.alone() {
			r.movePage(t, t.root)
			return false
		}
		r.handOver(t, now)
		return true
	}
	return false
}

// watchRoot notes when the root's own incident recovers. The sink need not match that one.
func (r *Router) watchRoot(t *tracker, now time.Time) {
	was, f := t.Fold, &t.Fold
	switch own := r.roots.Own(f.Root.root()); {
	case own == nil:
		if f.RootFails && r.current && f.RootRecoveredAt.IsZero() {
			f.RootRecoveredAt = now
		}
	case own.State != event.Resolved:
		f.RootFails, f.RootRecoveredAt = true, time.Time{}
	case own.Resolution != event.Recovered:
		f.RootFails, f.RootRecoveredAt = false, time.Time{}
	case f.RootFails && f.RootRecoveredAt.IsZero():
		f.RootRecoveredAt = earliest(r.roots.seenAt[own.ID], now)
	}
	t.changed = t.changed || t.Sent > 0 && t.Fold != was && (t.open() || t.speaksForOthers())
}

// outlivedAt is when the members that still fail stop being the root's victims. It is zero if the root has not recovered.
func (t *tracker) outlivedAt() time.Time {
	if t.fold == nil || t.fold.open == 0 || t.Fold.RootRecoveredAt.IsZero() {
		return time.Time{}
	}
	return t.Fold.RootRecoveredAt.Add(outliveAfter)
}

// handOver leaves a page to its other members. The host's incident goes on in a new tracker, as one that is yet to be announced.
func (r *Router) handOver(t *tracker, now time.Time) {
	next := &tracker{
		Page: Page{Key: t.Key, Partition: t.Partition, ChannelLabel: t.ChannelLabel, ChannelValue: t.ChannelValue},
		Member: Member{
			ID: t.ID, Seq: t.Seq, SeqAt: t.SeqAt, Stream: t.Stream, Version: t.Version, Crashes: slices.Clone(t.Crashes), Latest: t.Latest,
			Narrowed: t.Narrowed, Since: t.Since, Apart: t.Apart, Outlived: t.Outlived,
		},
		root: t.root,
	}
	r.addBranch(next)
	// A dead letter belongs to the page that it was meant for.
	next.queue = slices.DeleteFunc(slices.Clone(t.queue), func(item Item) bool { return item.resend })
	t.queue = slices.DeleteFunc(t.queue, func(item Item) bool { return !item.resend })
	r.active[next] = struct{}{}
	t.abandon(now)
	t.fold.remove(t)
	// The new record goes first. Restore completes a hand-over that got no further.
	job := &Job{}
	r.begin(job, next)
	r.begin(job, t)
	job.Records = []Page{next.record(), t.record()}
	r.jobs = append(r.jobs, job)
}

// abandon ends a host's own part in its page.
func (t *tracker) abandon(now time.Time) {
	end := inferredEnd(*t.Latest, now)
	t.Left, t.Latest, t.Version, t.ClosedAt, t.root = true, &end, end.Incident.Version, now, outage.Root{}
	t.stopRetrying()
}

// addBranch adds a page for an incident. One that follows a page which the incident has left needs another key at the service.
func (r *Router) addBranch(t *tracker) {
	follows := false
	for _, other := range r.trackers[t.Key] {
		t.Branch = max(t.Branch, other.Branch+1)
		follows = follows || other.ChannelValue == t.ChannelValue
	}
	if follows {
		t.ServiceKey = t.Key + "-" + strconv.Itoa(t.Branch+1)
	}
	r.trackers[t.Key] = append(r.trackers[t.Key], t)
}

// restoreFolds puts the pages together from their members' records, and then moves what has moved meanwhile.
func (r *Router) restoreFolds() {
	all := slices.SortedFunc(r.allTrackers, func(a, b *tracker) int { return cmp.Or(a.Fold.OpenedAt.Compare(b.Fold.OpenedAt), byKey(a, b)) })
	hosts := map[string]*tracker{}
	for _, t := range all {
		if t.Latest == nil {
			continue
		}
		if !t.Left && slices.ContainsFunc(r.trackers[t.Key], func(next *tracker) bool {
			return next.ServiceKey != "" && next.Branch > t.Branch && next.ChannelValue == t.ChannelValue
		}) {
			t.abandon(t.SentAt)
		}
		if r.roots != nil && !t.Left {
			r.roots.learn(t.Latest.Incident, t.SeqAt)
		}
		if root := t.Fold.Root.root(); (r.folds || t.Left) && root != (outage.Root{}) && t.Sent > 0 && (t.open() || t.Sent < t.Version) {
			r.openPage(t, root, time.Time{})
			t.root, hosts[t.Name()] = root, t
		} else {
			t.Fold = Fold{}
		}
	}
	for _, t := range all {
		host := hosts[t.FoldedInto]
		if host == nil || !r.folds || t.announced() || t.Latest == nil {
			t.FoldedInto = ""
			continue
		}
		t.host, t.root = host, host.Fold.Root.root()
		host.fold.add(t, time.Time{})
	}
	for _, t := range all {
		if page := t.page(); page != nil && !t.Left {
			page.fold.update(t, true, time.Time{})
		}
	}
	if r.folds {
		r.reroot(slices.Sorted(maps.Keys(r.trackers)))
	}
}

// foldingRemark says what a reader must know of a message's place among the others.
func (t *tracker) foldingRemark() string {
	switch {
	case t.Fold.SameAs != "":
		return fmt.Sprintf("This has the same root as the earlier page of %s, which takes any further workloads.", t.Fold.SameAs)
	case t.Sent == 0 && t.Outlived != storedRoot{} && t.root == outage.Root{}:
		return fmt.Sprintf("It was part of an outage, and still fails %.0f minutes after the root of that recovered.", outliveAfter.Minutes())
	}
	return ""
}
