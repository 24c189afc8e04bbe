package history

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
	"unique"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/outage"
	"github.com/crashfeed/crashfeed/services/internal/pack"
)

// ErrNoOutage is for an id that is no member's.
var ErrNoOutage = errors.New("no outage has a member with that id")

// ties is what grouping needs of an incident besides its subject and times.
// Only what many incidents share is interned, since each interned value costs some 200 bytes more.
type ties struct {
	origin unique.Handle[origin]
	// diagnosis is packed, and has no summary. It is empty if there is none.
	diagnosis       string
	uid             string
	ready           int
	recoveringSince int64
}

type origin struct {
	apiVersion, source string
	// lostNode is the name in CausedBy.
	lostNode string
	// reason is the diagnosis's, which filters ask for.
	reason event.Reason
}

func tiesOf(data *event.Incident) ties {
	from := origin{apiVersion: data.Workload.APIVersion, source: data.Source}
	if data.CausedBy != nil {
		from.lostNode = data.CausedBy.Name
	}
	var diagnosis []byte
	if from.reason = reasonOf(data.Diagnosis); from.reason != "" {
		diagnosis, _ = pack.Encode(withoutSummary(data.Diagnosis)) // The store holds the same type packed.
	}
	return ties{unique.Make(from), string(diagnosis), data.Workload.UID, data.Pods.Ready, nanos(data.RecoveringSince)}
}

func withoutSummary(d *event.Diagnosis) *event.Diagnosis {
	if d == nil {
		return nil
	}
	short := *d
	short.Summary = ""
	return &short
}

// sketch returns as much of an incident as the index knows, and the sight lets be seen. It is nil if that hides all of it.
func (m *matcher) sketch(i *incident) *event.Incident {
	if i.version == 0 || !m.workload(i.subject.workload.Value()) || i.outline == nil && m.Labels != nil && !m.selects(m.labelsOf(i.subject)) {
		return nil
	}
	s, t := i.subject.workload.Value(), i.ties.origin.Value()
	sketch := &event.Incident{
		About: event.About{
			Cluster: s.Cluster, Source: t.source, Namespace: s.Namespace, Cause: i.causes[0],
			Workload: event.Ref{APIVersion: t.apiVersion, Kind: s.Kind, Name: s.Name, UID: i.ties.uid},
		},
		ID: i.id, State: i.state, Severity: i.severity, OpenedAt: time.Unix(0, i.openedAt).UTC(), Pods: event.Pods{Ready: i.ties.ready},
	}
	if since := i.ties.recoveringSince; since != 0 {
		sketch.RecoveringSince = time.Unix(0, since).UTC()
	}
	if i.state == event.Resolved {
		sketch.ResolvedAt = time.Unix(0, i.resolvedAt).UTC()
	}
	if t.lostNode != "" {
		sketch.CausedBy = &event.Ref{Kind: event.KindNode, Name: t.lostNode}
	}
	if t.reason != "" {
		sketch.Diagnosis, _ = pack.Decode[event.Diagnosis]([]byte(i.ties.diagnosis)) // tiesOf wrote it.
	}
	if i.outline != nil {
		view, ok := i.outline.Where(m.selects)
		if !ok {
			return nil
		}
		sketch.Cause, sketch.Diagnosis = view.Cause, view.Diagnosis
	}
	return sketch
}

// Grouping is the outages at one moment. Nothing in it ever changes.
type Grouping struct {
	// outages has the earliest first. Their members are sketches.
	outages []*outage.Outage
	// places gives each member's place in outages, and links is in the same order.
	places map[string]int
	links  []client.OutageLink
}

func group(sketches []*event.Incident) *Grouping {
	g := &Grouping{outages: outage.Group(sketches), places: map[string]int{}}
	for place, o := range g.outages {
		g.links = append(g.links, o.Link())
		for _, m := range o.Members {
			g.places[m.ID] = place
		}
	}
	return g
}

// Link names the outage of an incident. It is nil for one that stands alone.
func (g *Grouping) Link(id string) *client.OutageLink {
	if place, ok := g.places[id]; ok {
		return &g.links[place]
	}
	return nil
}

// Of returns the outage of an incident, or nil. Its members are sketches, which the caller must not change.
func (g *Grouping) Of(id string) *outage.Outage {
	if place, ok := g.places[id]; ok {
		return g.outages[place]
	}
	return nil
}

// Selects returns the test for Filter.IDs that stands for the members of one outage, or for client.NoOutage.
func (g *Grouping) Selects(member string) func(id string) bool {
	wanted := g.Link(member)
	return func(id string) bool {
		return g.Link(id) == wanted && (wanted != nil || member == client.NoOutage)
	}
}

// Grouping groups the incidents that are in sight.
// The others are left out before grouping, so that no root or chain tells of their diagnoses.
func (h *History) Grouping(ctx context.Context, sight Sight) (*Grouping, error) {
	if err := h.lock(ctx); err != nil {
		return nil, err
	}
	whole := sight.Labels == nil && sight.Scope.IsEverything()
	if whole && h.grouping != nil {
		grouping := h.grouping
		h.mu.Unlock()
		return grouping(), nil
	}
	m := sight.filter().matcher()
	var sketches []*event.Incident
	for _, i := range h.incidents {
		if sketch := m.sketch(i); sketch != nil {
			sketches = append(sketches, sketch)
		}
	}
	grouping := sync.OnceValue(func() *Grouping { return group(sketches) })
	if whole {
		h.grouping = grouping
	}
	h.mu.Unlock()
	return grouping(), nil
}

// Outages lists those of which any member matches, newest first. The filter's State is the outage's own.
func (h *History) Outages(ctx context.Context, f Filter, page Page) (client.List[client.Outage], error) {
	var list client.List[client.Outage]
	after, err := parseCursor(page.Continue)
	if err != nil {
		return list, err
	}
	g, err := h.Grouping(ctx, f.sight())
	if err != nil {
		return list, err
	}
	state := f.State
	f.State = ""
	m := f.matcher()
	if err := h.lock(ctx); err != nil {
		return list, err
	}
	matches := slices.DeleteFunc(slices.Clone(g.outages), func(o *outage.Outage) bool {
		return !is(state, o.State()) || !slices.ContainsFunc(o.Members, func(member outage.Member) bool {
			i := h.incidents[member.ID]
			return i != nil && m.incident(i)
		})
	})
	h.mu.Unlock()
	list.Total = len(matches)
	matches, list.Continue = cut(matches, func(o *outage.Outage) cursor { return cursor{nanos(o.OpenedAt()), o.ID()} }, after, page.Limit)
	list.Items, err = h.describe(ctx, matches, m)
	return list, err
}

// Outage returns the one that an incident is a member of, or ErrNoOutage.
func (h *History) Outage(ctx context.Context, member string, sight Sight) (client.Outage, error) {
	g, err := h.Grouping(ctx, sight)
	if err != nil {
		return client.Outage{}, err
	}
	place, ok := g.places[member]
	if !ok {
		return client.Outage{}, ErrNoOutage
	}
	described, err := h.describe(ctx, g.outages[place:place+1], sight.filter().matcher())
	if err != nil {
		return client.Outage{}, err
	}
	return described[0], nil
}

// describe words the outages. That needs the body of one member of each, however many it has.
func (h *History) describe(ctx context.Context, outages []*outage.Outage, m *matcher) ([]client.Outage, error) {
	var leads []incident
	h.mu.Lock()
	for _, o := range outages {
		if i := h.incidents[o.Lead().ID]; i != nil {
			leads = append(leads, *i)
		}
	}
	h.mu.Unlock()
	bodies, err := h.bodies(ctx, leads)
	if err != nil {
		return nil, err
	}
	views := map[string]*event.Incident{}
	for n := range bodies {
		if view, ok := m.show(&bodies[n]); ok {
			views[view.ID] = view
		}
	}
	described := make([]client.Outage, len(outages))
	for n, o := range outages {
		full := outage.Outage{Root: o.Root, Members: slices.Clone(o.Members)}
		for i, member := range full.Members {
			if view := views[member.ID]; view != nil {
				lead := *member.Incident
				lead.Summary, lead.Evidence, lead.Diagnosis = view.Summary, view.Evidence, view.Diagnosis
				lead.Pods, lead.RecoveringSince = view.Pods, view.RecoveringSince
				full.Members[i].Incident = &lead
			}
		}
		described[n] = full.Public()
	}
	return described, nil
}
