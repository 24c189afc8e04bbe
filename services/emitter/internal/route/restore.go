package route

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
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
		t.ClosedAt = time.Time{}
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
