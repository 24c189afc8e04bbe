package view

import (
	"context"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// Silences returns those in force and those that ended lately.
func (v *View) Silences(ctx context.Context) ([]client.Silence, error) {
	return v.from.Ledger.Silences(ctx)
}

// AddSilence checks and stores a silence, and returns it with its id.
func (v *View) AddSilence(ctx context.Context, s client.Silence) (client.Silence, error) {
	return v.from.Ledger.AddSilence(ctx, s)
}

// ExpireSilence ends a silence now.
func (v *View) ExpireSilence(ctx context.Context, id string) error {
	_, err := v.from.Ledger.ExpireSilence(ctx, id)
	return err
}

// Mutes tells which of the silences in force bear on an incident. The zero value has none.
type Mutes struct {
	set ledger.SilenceSet
}

// Mutes reads the silences that are in force.
func (v *View) Mutes(ctx context.Context) (Mutes, error) {
	set, err := v.from.Ledger.ActiveSilences(ctx)
	return Mutes{set}, err
}

// Muting returns the silences that mute an open incident between them, or none.
func (m Mutes) Muting(incident *event.Incident) []client.Silence {
	if incident.State != event.Open {
		return nil
	}
	return m.set.Muting(event.Event{Incident: incident})
}

// Touching returns the silences that cover any of an incident.
func (m Mutes) Touching(incident *event.Incident) []client.Silence {
	return m.set.Touching(event.Event{Incident: incident})
}
