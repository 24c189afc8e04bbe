package history

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

// Page asks for up to Limit items, which must be positive, after those of an earlier answer.
type Page struct {
	Limit    int
	Continue string
}

// Incidents lists the matching incidents, newest first.
func (h *History) Incidents(ctx context.Context, f Filter, page Page) (client.List[event.Incident], error) {
	var list client.List[event.Incident]
	after, err := parseCursor(page.Continue)
	if err != nil {
		return list, err
	}
	if err := h.lockFor(ctx, f); err != nil {
		return list, err
	}
	matches := h.matching(f)
	list.Total = len(matches)
	matches, list.Continue = cut(matches, (*incident).cursor, after, page.Limit)
	chosen := copies(matches)
	h.mu.Unlock()

	bodies, err := h.bodies(ctx, chosen)
	list.Items = bodies[:0]
	for i := range bodies {
		if view, ok := f.show(&bodies[i]); ok {
			list.Items = append(list.Items, *view)
		}
	}
	list.Total -= len(chosen) - len(list.Items)
	return list, err
}

// lockFor locks an index that can answer the filter: for a fingerprint or reason, one that knows the open incidents' latest.
func (h *History) lockFor(ctx context.Context, f Filter) error {
	if f.Fingerprint != "" || f.Reason != "" {
		if err := h.lock(ctx); err != nil {
			return err
		}
		open := copies(h.matching(Filter{Scope: f.Scope, Cluster: f.Cluster, Namespaces: f.Namespaces, State: event.Open}))
		h.mu.Unlock()
		h.current(ctx, open)
	}
	return h.lock(ctx)
}

func (h *History) matching(f Filter) []*incident {
	m := f.matcher()
	var matches []*incident
	for _, i := range h.incidents {
		if m.incident(i) {
			matches = append(matches, i)
		}
	}
	return matches
}

// copies returns values that may be read without the lock.
func copies(incidents []*incident) []incident {
	copied := make([]incident, len(incidents))
	for n, i := range incidents {
		copied[n] = *i
	}
	return copied
}

// Crashes lists the matching crashes, the last published first.
func (h *History) Crashes(ctx context.Context, f Filter, page Page) (client.List[client.Crash], error) {
	var list client.List[client.Crash]
	before, err := strconv.ParseUint(cmp.Or(page.Continue, "0"), 10, 64)
	if err != nil {
		return list, ErrBadCursor
	}
	if err := h.lockFor(ctx, f); err != nil {
		return list, err
	}
	type choice struct {
		location
		fingerprint string
	}
	var chosen []choice
	m := f.matcher()
	for _, e := range slices.Backward(h.entries) {
		if !m.crash(&e) {
			continue
		}
		list.Total++
		switch {
		case before != 0 && e.sequence >= before:
		case len(chosen) == page.Limit:
			list.Continue = strconv.FormatUint(chosen[page.Limit-1].sequence, 10)
		default:
			chosen = append(chosen, choice{e.location, m.evidenceOf(&e).fingerprint})
		}
	}
	h.mu.Unlock()

	list.Items, err = fetchAll(ctx, chosen, func(ctx context.Context, c choice) (*client.Crash, error) {
		e, err := h.eventAt(ctx, c.location)
		if e == nil || e.Crash == nil {
			return nil, err
		}
		return &client.Crash{ID: e.ID, Time: e.Crash.EndedAt(e.Time), Crash: *e.Crash, Fingerprint: c.fingerprint}, nil
	})
	list.Total -= len(chosen) - len(list.Items)
	return list, err
}

// Story is an incident as it is now, with its events and latest crashes in the order of their publication.
type Story struct {
	Incident event.Incident
	Events   []event.Event
	// Partial is true when the selector hid some of the incident.
	Partial bool
}

// The most that a Story holds of crashes, and of other events.
const storyLimit = 100

// Story returns ErrNotFound if the sight leaves nothing of the incident.
func (h *History) Story(ctx context.Context, id string, sight Sight) (Story, error) {
	m := sight.filter().matcher()
	if err := h.lock(ctx); err != nil {
		return Story{}, err
	}
	var found []incident
	var locations []location
	if i := h.incidents[id]; i != nil && i.version > 0 && m.workload(i.subject.workload.Value()) {
		found = []incident{*i}
		taken := map[bool]int{}
		for _, e := range slices.Backward(h.entries) {
			if e.incident == i && taken[e.crash] < storyLimit && (!e.crash || m.subject(e.subject)) {
				taken[e.crash]++
				locations = append(locations, e.location)
			}
		}
	}
	h.mu.Unlock()

	bodies, err := h.bodies(ctx, found)
	if err != nil {
		return Story{}, err
	}
	if len(bodies) == 0 {
		return Story{}, ErrNotFound
	}
	view, ok := m.show(&bodies[0])
	selected, _ := bodies[0].Where(m.selects)
	if !ok {
		return Story{}, ErrNotFound
	}
	slices.Reverse(locations)
	events, err := fetchAll(ctx, locations, h.eventAt)
	story := Story{Incident: *view, Partial: selected != &bodies[0]}
	for _, e := range events {
		if e, ok := m.showEvent(e); ok {
			story.Events = append(story.Events, e)
		}
	}
	return story, err
}

// Workloads returns the selected workloads that have an incident, open or ended. Those with the newest come first.
func (h *History) Workloads(ctx context.Context, f Filter) ([]selector.Workload, error) {
	if err := h.lock(ctx); err != nil {
		return nil, err
	}
	defer h.mu.Unlock()
	matches := h.matching(f)
	slices.SortFunc(matches, func(a, b *incident) int { return newestFirst(a.cursor(), b.cursor()) })
	found := make([]selector.Workload, len(matches))
	for n, i := range matches {
		s := i.subject.workload.Value()
		found[n] = selector.Of(s.Namespace, event.Ref{Kind: s.Kind, Name: s.Name})
	}
	return found, nil
}

// FindCause returns a wanted cause that an incident in the scope has had, among those known so far.
func (h *History) FindCause(within scope.Scope, wanted func(event.Cause) bool) (event.Cause, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, i := range h.matching(Filter{Scope: within}) {
		if n := slices.IndexFunc(i.causes, wanted); n >= 0 {
			return i.causes[n], true
		}
	}
	return "", false
}

// OpenIncidents counts those known so far.
func (h *History) OpenIncidents(within scope.Scope) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.matching(Filter{Scope: within, State: event.Open}))
}

func (h *History) countOpen(count func(event.Cause, event.Severity)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, i := range h.incidents {
		if i.state == event.Open {
			count(i.causes[0], i.severity)
		}
	}
}
