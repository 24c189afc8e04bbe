package view

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
)

// Tail reads the events after a position. It outlives a view, since grants change while a stream is open.
type Tail struct{ all *history.Tail }

// Sealed is an event that may be anybody's. Only Reveal opens it.
type Sealed struct{ published history.Published }

// Type tells nothing of whose the event is.
func (s Sealed) Type() event.Type { return s.published.Type }

// ID says how far the tail has come. It may be empty at first.
func (t *Tail) ID() string { return t.all.ID() }

// Next waits for the next event, and may be called again after an error.
func (t *Tail) Next(ctx context.Context) (Sealed, error) {
	published, err := t.all.Next(ctx)
	return Sealed{published}, err
}

// Selects reports whether Reveal would return anything.
func (v *View) Selects(e Sealed, f history.Filter) bool {
	_, selected := v.within(f).View(e.published.Event)
	return selected
}

// Reveal returns the event as one line of JSON. That is nil if the caller may not see it, or the filter does not select it.
func (v *View) Reveal(e Sealed, f history.Filter) ([]byte, error) {
	switch seen, selected := v.within(f).View(e.published.Event); {
	case !selected:
		return nil, nil
	case seen != e.published.Event:
		return seen.MarshalJSON()
	}
	var line bytes.Buffer
	err := json.Compact(&line, e.published.Data)
	return line.Bytes(), err
}

// TailFromNow starts after the last event published so far.
func (v *View) TailFromNow(ctx context.Context) *Tail {
	return &Tail{v.from.History.Tail(v.from.History.End(ctx))}
}

// TailFromOpen starts with the latest event of each incident that is open now.
func (v *View) TailFromOpen() *Tail { return &Tail{v.from.History.TailFromOpen()} }

// TailSince starts ahead of every event since that time. It waits for the index.
func (v *View) TailSince(ctx context.Context, since time.Time) (*Tail, error) {
	position, err := v.from.History.Before(ctx, since)
	if err != nil {
		return nil, err
	}
	return &Tail{v.from.History.Tail(position)}, nil
}

// Resume goes on after what a tail had given when it had that ID.
func (v *View) Resume(id string) (*Tail, error) {
	all, err := v.from.History.Resume(id)
	if err != nil {
		return nil, err
	}
	return &Tail{all}, nil
}

// Reachable returns an error while no event can be read.
func (v *View) Reachable() error { return v.from.History.Reachable() }
