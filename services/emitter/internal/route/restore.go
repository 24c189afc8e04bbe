package route

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// Needs reports whether a stored page is of any use, once the stream is done up to that sequence.
// An incident that the sink does not match needs none: if it comes to match, it is announced as a new one.
func (r *Router) Needs(page *Page, done uint64, now time.Time) bool {
	m := page.owner()
	switch {
	case m.announced() || m.FoldedInto != "" || page.SharedKey != "" || now.Sub(m.DiedAt) < ledger.KeepDeadLetters:
		return true
	case m.Latest == nil:
		return m.Seq > done || now.Sub(m.ClosedAt) < rememberUnannounced
	}
	_, unrouted := r.filter.Select(*m.Latest)
	return unrouted == "" || len(m.Crashes) > 0 && m.Seq > done
}

// Restore goes on from stored pages. It must come before any event.
func (r *Router) Restore(pages []Page) {
	var shared []Page
	for _, page := range pages {
		if page.SharedKey != "" {
			shared = append(shared, page)
			continue
		}
		t := &tracker{Page: page, Member: page.owner()}
		if t.Members = nil; !t.Stream.Equal(r.stream) {
			t.Stream, t.Seq = r.stream, 0
		}
		if t.Latest != nil && t.Latest.Incident != nil {
			r.restoreLatest(t)
		}
		r.trackers[t.Key] = append(r.trackers[t.Key], t)
	}
	r.restoreFolds()
	for _, page := range shared {
		r.restoreShared(page)
	}
}

// restoreLatest also fills in what a record lacks that was written under other settings, or in an older form.
func (r *Router) restoreLatest(t *tracker) {
	in := t.Latest.Incident
	r.restored[place{in.Cluster, in.Namespace}] = true
	if t.Latest.Type != event.TypeResolved {
		view, _ := r.filter.Select(*t.Latest)
		t.ClosedAt, t.Apart = time.Time{}, t.Apart || standsApart(in, view.Incident)
	}
	if t.ChannelLabel == "" && r.sink.ChannelFrom != "" {
		t.ChannelLabel, t.ChannelValue = r.sink.ChannelFrom, named(in.Labels, r.sink.ChannelFrom)
	}
	if t.Sent > 0 && t.Severity == "" {
		if t.Severity = t.Baseline; t.Sent >= t.Version {
			t.noteSent(in)
		}
	}
	if t.Version == t.Dead && t.Version > t.Sent {
		r.dead[t] = struct{}{}
		t.revived = t.Settings != r.settings
	}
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
