package history

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
)

// openMark follows the position in the id of a tail that has yet to give all that was open there.
const openMark = "/"

// opening is the first part of a tail that starts with what is open: one event for each incident that was open at its position.
type opening struct {
	// after is the id of the last incident that was given. They go in the order of their ids, so that any replica can go on.
	after string
	// rest is known once listed is true.
	rest   []openAtStart
	listed bool
}

// openAtStart is an incident that may have been open at the position. Its latest is its last event up to there, if the index has one.
type openAtStart struct {
	incident
	// changed is true if an event of it follows the position.
	changed bool
}

// TailFromOpen starts with the latest event of each incident that is open now, and goes on with all that follows.
func (h *History) TailFromOpen() *Tail { return &Tail{history: h, opening: &opening{}} }

// Resume goes on after what a tail had given when it had that ID.
func (h *History) Resume(id string) (*Tail, error) {
	text, after, isOpening := strings.Cut(id, openMark)
	position, err := ParsePosition(text)
	if err != nil {
		return nil, err
	}
	t := h.Tail(position)
	if isOpening {
		t.opening = &opening{after: after}
	}
	return t, nil
}

// ID says how far the tail has come. It is empty until one from TailFromOpen has found where the stream ends.
func (t *Tail) ID() string {
	switch {
	case t.opening == nil:
		return t.Position.String()
	case t.Position == Position{}:
		return ""
	}
	return t.Position.String() + openMark + t.opening.after
}

// nextOpen returns nil when the opening is over.
func (t *Tail) nextOpen(ctx context.Context) (*event.Event, error) {
	o := t.opening
	if !o.listed {
		if err := t.listOpen(ctx); err != nil {
			return nil, err
		}
	}
	for len(o.rest) > 0 {
		e, err := t.history.eventAtStart(ctx, o.rest[0])
		if err != nil {
			return nil, err
		}
		if o.after, o.rest = o.rest[0].id, o.rest[1:]; e != nil && e.Incident != nil && e.Incident.State == event.Open {
			return e, nil
		}
	}
	t.opening = nil
	return nil, nil
}

func (t *Tail) listOpen(ctx context.Context) error {
	h := t.history
	stream, err := eventstream.Open(ctx, h.bus.JS)
	if err != nil {
		return err
	}
	at := endOf(stream.CachedInfo())
	if t.Position != (Position{}) {
		if at, err = locate(ctx, stream, t.Position); err != nil {
			return err
		}
	}
	t.Position = at
	if err := h.lockWhen(ctx, func() bool { return h.position.stream == at.stream && h.position.sequence >= at.sequence }); err != nil {
		return err
	}
	defer h.mu.Unlock()
	t.opening.rest, t.opening.listed = h.openAt(at.sequence, t.opening.after), true
	return nil
}

// openAt looks back from the index's end to a sequence. It leaves out the incidents up to an id.
func (x *index) openAt(sequence uint64, after string) []openAtStart {
	latest, changed := map[*incident]location{}, map[*incident]bool{}
	for _, e := range x.entries {
		switch {
		case e.crash || e.incident == nil:
		case e.sequence <= sequence:
			latest[e.incident] = e.location
		default:
			changed[e.incident] = true
		}
	}
	var found []openAtStart
	for _, i := range x.incidents {
		if i.id > after && (i.state == event.Open || changed[i]) {
			one := openAtStart{*i, changed[i]}
			one.latest = latest[i]
			found = append(found, one)
		}
	}
	slices.SortFunc(found, func(a, b openAtStart) int { return cmp.Compare(a.id, b.id) })
	return found
}

// eventAtStart returns the incident's last event up to the position. It is nil if that is gone and a later one will tell of it.
func (h *History) eventAtStart(ctx context.Context, i openAtStart) (*event.Event, error) {
	if e, err := h.eventAt(ctx, i.latest); e != nil || err != nil || i.changed {
		return e, err
	}
	listed, err := h.fromBucket(ctx, i.incident)
	switch {
	case err != nil, listed != nil && listed.Incident.Version > i.version:
		return nil, err
	case listed != nil && listed.Incident.Version == i.version:
		return listed, nil
	}
	// The store may be ahead of the stream, so it speaks only for what a full bucket could not take.
	if whole, err := h.bus.ListsAllIncidents(ctx); whole || err != nil {
		return listed, err
	}
	current, answered := h.current(ctx, []incident{i.incident})
	if !answered {
		return nil, errStoreAway
	}
	body := current[i.id]
	if body == nil || body.Version > i.version {
		return nil, nil
	}
	e := &event.Event{ID: body.ID + "-" + strconv.Itoa(body.Version), Type: event.TypeUpdated, Incident: body}
	if body.Version == 1 {
		e.Type, e.Time = event.TypeOpened, body.OpenedAt
	}
	return e, nil
}
