package route

import (
	"slices"
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// This file moves pages and members when a root changes or recovers.

// outliveAfter is longer than the kubelet's longest backoff and the wait for a recovery together.
const outliveAfter = 10 * time.Minute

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
	if t.fold == nil || !r.folds {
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
		if f.RootFails && r.current && r.roots.whole && f.RootRecoveredAt.IsZero() {
			f.RootRecoveredAt = now
		}
	case own.State != event.Resolved:
		f.RootFails, f.RootRecoveredAt = true, time.Time{}
	case own.Resolution != event.Recovered:
		f.RootFails, f.RootRecoveredAt = false, time.Time{}
	case f.RootFails && f.RootRecoveredAt.IsZero():
		f.RootRecoveredAt = instant.Earliest(r.roots.seenAt[own.ID], now)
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
