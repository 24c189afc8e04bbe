package route

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/outage"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// This file puts together what a message of an outage's page holds.

// portrait is a page as one message tells of it.
type portrait struct {
	shown Shown
	// The rest is set for an outage. Lead is the event of the member that says most, with the page's severity.
	outage *outage.Outage
	lead   event.Event
	events []event.Event
}

// portray takes time in proportion to the members, once for each message.
func (r *Router) portray(t *tracker, s step) (p portrait) {
	if t.fold == nil || s.item.Event.Incident == nil || s.item.resend || s.ofAck() && r.traits.Class == sink.Pager {
		return portrait{shown: t.Fold.Shown}
	}
	t.fold.firstChange = time.Time{}
	if p.shown = r.showing(t); !t.speaksForOthers() {
		return p
	}
	members := slices.SortedFunc(maps.Keys(t.fold.members), byAge)
	for _, member := range members {
		e := *member.Latest
		if member == t && s.item.resolves() {
			e = s.item.Event
		} else if member == t || member.open() {
			var unrouted string
			e.Incident = member.present(Item{Event: e})
			if e, unrouted = r.filter.Select(e); unrouted != "" {
				e = policy.WithoutPods(e)
			}
		}
		p.events = append(p.events, e)
	}
	p.outage, p.lead = r.outageOf(t.Fold.Root.root(), p.events), s.item.Event
	if len(members) > 0 {
		p.lead.Incident = p.outage.Lead()
	}
	lead := *p.lead.Incident
	lead.Severity, lead.DownAgain = t.Severity, max(t.DownAgain, t.fold.downAgain)
	if t.fold.severity.Rank() > lead.Severity.Rank() {
		lead.Severity = t.fold.severity
	}
	p.lead.Incident = &lead
	p.lead.ID = t.Key + "-" + shortHash(fmt.Sprint(t.Branch, p.shown, p.lead.Type, lead.Severity, lead.DownAgain, t.Fold.ShownAt.UnixMilli()))
	return p
}

// outageOf words nothing but the channel's own incidents. If those do not name the root, it stops at what they do name.
func (r *Router) outageOf(root outage.Root, events []event.Event) *outage.Outage {
	o := &outage.Outage{Root: root}
	onPage := map[string]bool{}
	for _, e := range events {
		onPage[e.Incident.ID] = true
	}
	named := len(events) == 0
	var beyond []outage.Root
	for _, e := range events {
		m := outage.Member{Incident: e.Incident, IsRoot: outage.OwnRoot(e.Incident) == root}
		switch via := r.roots.Via(m.ID); {
		case via != nil && onPage[via.ID]:
			m.Via = via.ID
		case via != nil && outage.OwnRoot(via) != root:
			m.Via, beyond = via.ID, append(beyond, outage.OwnRoot(via))
		case m.IsRoot || m.Diagnosis != nil || m.CausedBy != nil:
			own, _ := r.roots.Root(m.ID)
			if named = named || own == root; own != root {
				beyond = append(beyond, own)
			}
		}
		o.Members = append(o.Members, m)
	}
	if named {
		return o
	}
	if o.Root = (outage.Root{Culprit: event.Culprit{Kind: "a cause that they share"}}); len(slices.Compact(beyond)) == 1 && beyond[0].IsObject() {
		o.Root = beyond[0]
	}
	for i, m := range o.Members {
		if !onPage[m.Via] {
			o.Members[i].Via = ""
		}
	}
	return o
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
