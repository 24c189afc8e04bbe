package route

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/pack"
)

// This file keeps small the pages that nothing but another event can change: those of ended incidents, and those of open
// ones at a program that wants no reminders. Such a page rests: it has no tracker, and is packed with only as much of its event as names it.
//
// What the sink was told stays in memory, so a stored record that is lost or out of date can cost the rest of the event, but never
// makes a message repeat.

// keepAwake is how many of the latest such pages keep their trackers, which spares a few crash loops a read for each crash.
const keepAwake = 64

// resting is a page without a tracker. The fields beside it are what must be known of all pages at once.
type resting struct {
	packed string
	seq    uint64
	// closedAt is in Unix milliseconds, and means nothing while the incident is open.
	closedAt        int64
	version         int
	open, announced bool
}

func (p resting) closed() time.Time { return time.UnixMilli(p.closedAt) }

// mayRest reports whether a page has been saved, is tied to no other, and has nothing to do before its next event.
func (r *Router) mayRest(t *tracker) bool {
	_, active := r.active[t]
	trackers := r.trackers[t.Key]
	switch {
	case len(trackers) != 1 || trackers[0] != t, t.page() != nil || t.memberOf != nil || t.Left || t.Inferred:
		return false
	case active || !t.idle() || t.changed || t.soon || t.unrecorded || !t.wakeAt.IsZero():
		return false
	case t.refused != nil || !t.FailingSince.IsZero() || !t.DiedAt.IsZero():
		return false
	case t.open():
		return r.traits.Class == sink.Raw && r.sink.RemindEvery == 0 && t.ChannelLabel == "" && t.Sent >= t.Version
	}
	return !t.ClosedAt.IsZero() && (t.Sent >= t.Version || !t.announced())
}

// restLater puts a page in line for its rest.
func (r *Router) restLater(t *tracker) {
	if !t.drowsy && r.mayRest(t) {
		t.drowsy, r.drowsy = true, append(r.drowsy, t)
	}
}

// restOldest must not run while a caller further up holds a tracker.
func (r *Router) restOldest() {
	for len(r.drowsy) > r.keepAwake {
		t := r.drowsy[0]
		r.drowsy[0], r.drowsy = nil, r.drowsy[1:]
		if t.drowsy = false; r.mayRest(t) {
			r.rest(t)
		}
	}
}

func (r *Router) rest(t *tracker) {
	page := t.record()
	// restingPage puts back what is known without the page.
	m := &page.Members[0]
	page.Key, m.ID, m.Stream, m.Seq, m.Version = "", "", time.Time{}, 0, 0
	if e := m.Latest; e != nil {
		in := e.Incident
		workload := event.Ref{Kind: in.Workload.Kind, Name: in.Workload.Name}
		m.Latest = &event.Event{ID: e.ID, Type: e.Type, Incident: &event.Incident{
			About: event.About{Cluster: in.Cluster, Namespace: in.Namespace, Workload: workload, Cause: in.Cause}, State: in.State, Severity: in.Severity,
		}}
	}
	packed, err := pack.Encode(&page)
	if err != nil {
		return
	}
	r.resting[t.Key] = resting{
		packed: string(packed), seq: t.Seq, closedAt: t.ClosedAt.UnixMilli(), version: t.Version, open: t.open(), announced: t.announced(),
	}
	delete(r.trackers, t.Key)
}

func (r *Router) restingPage(key string) Page {
	p := r.resting[key]
	page, err := pack.Decode[Page]([]byte(p.packed))
	if err != nil {
		panic("cannot unpack a page that this process packed: " + err.Error())
	}
	m := &page.Members[0]
	if page.Key, m.ID, m.Stream, m.Seq, m.Version = key, key, r.stream, p.seq, p.version; m.Latest != nil {
		m.Latest.Incident.ID, m.Latest.Incident.Version, m.cut = key, p.version, true
	}
	return *page
}

// wake gives a page that rests a tracker again. Its event stays cut.
func (r *Router) wake(key string) {
	if _, rests := r.resting[key]; !rests {
		return
	}
	page := r.restingPage(key)
	t := &tracker{Page: page, Member: page.owner()}
	t.Members, r.trackers[key] = nil, []*tracker{t}
	delete(r.resting, key)
	r.restLater(t)
}

// Recall takes the stored record of a page that Reconcile has asked for. That is nil if there is none.
func (r *Router) Recall(key string, stored *Page) {
	r.wake(key)
	for _, t := range r.trackers[key] {
		t.complete(stored)
	}
}

// IsCut reports whether the page has rested since its latest event. It must then be given to Complete before it is stored.
func (p *Page) IsCut() bool { return p.owner().cut }

// Complete takes the whole event from the page's stored record, which is nil if there is none.
func (p *Page) Complete(stored *Page) { p.Members[0].complete(stored) }

func (m *Member) complete(stored *Page) {
	if m.cut && stored != nil {
		if whole := stored.owner().Latest; whole != nil && whole.ID == m.Latest.ID {
			m.Latest = whole
		}
	}
	m.cut = false
}

// restsPast reports whether the event is an incident's whose page rests, and has had that version.
func (r *Router) restsPast(e event.Event) bool {
	p, rests := r.resting[KeyOf(e)]
	return rests && e.Incident != nil && e.Incident.Version <= p.version
}
