package view

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

// maxTeamSilences keeps one team from using up the room that all share.
const maxTeamSilences = 100

// liesWithin reports whether a silence can mute only what the scope owns, whatever comes to exist later.
func liesWithin(s scope.Scope, match client.Matcher) bool {
	owns := s.Contains
	if match.Exact {
		owns = s.Owns
	}
	orNone := func(names []string) []string {
		if len(names) == 0 {
			return []string{""}
		}
		return names
	}
	for _, cluster := range orNone(match.Clusters) {
		for _, namespace := range orNone(match.Namespaces) {
			if !owns(cluster, namespace) {
				return false
			}
		}
	}
	return true
}

// Silences returns those in force and those that ended lately. One that reaches beyond the caller's scope is left out.
func (v *View) Silences(ctx context.Context) ([]client.Silence, error) {
	all, err := v.from.Ledger.Silences(ctx)
	return slices.DeleteFunc(all, func(s client.Silence) bool { return !liesWithin(v.caller.Sees(), s.Match) }), err
}

// AddSilence checks and stores a silence, and returns it with its id. One that names no cluster gets the caller's.
func (v *View) AddSilence(ctx context.Context, s client.Silence) (client.Silence, error) {
	s.As, s.Author = v.As(), cmp.Or(s.Author, v.caller.OwnName())
	if changes := v.caller.Changes(); !changes.IsEverything() {
		if len(s.Match.Clusters) == 0 && !liesWithin(changes, s.Match) && !ledger.MatchOf(s.Match).IsZero() {
			s.Match.Clusters = clustersFor(changes, s.Match)
		}
		if !liesWithin(changes, s.Match) {
			return client.Silence{}, v.beyondReach()
		}
		if err := v.checkRoomForSilence(ctx); err != nil {
			return client.Silence{}, err
		}
	}
	return v.from.Ledger.AddSilence(ctx, s)
}

// clustersFor returns the scope's clusters in which it owns all that the match names.
func clustersFor(s scope.Scope, match client.Matcher) (clusters []string) {
	for _, area := range s {
		for _, cluster := range area.Clusters {
			match.Clusters = []string{cluster}
			if liesWithin(s, match) && (!match.Exact || !selector.IsGlob(cluster)) && !slices.Contains(clusters, cluster) {
				clusters = append(clusters, cluster)
			}
		}
	}
	return clusters
}

func (v *View) beyondReach() error {
	var reach []string
	for _, area := range v.caller.Changes() {
		reach = append(reach, "namespaces "+strings.Join(area.Namespaces, ", ")+" of clusters "+strings.Join(area.Clusters, ", "))
	}
	refusal := httperr.New(http.StatusForbidden, "match: it must keep to what %s may change, which is %.1000s", v.As(), strings.Join(reach, "; "))
	refusal.Parameter = "match"
	return refusal
}

func (v *View) checkRoomForSilence(ctx context.Context) error {
	inForce, err := v.from.Ledger.ActiveSilences(ctx)
	if own := slices.DeleteFunc(inForce, func(m *ledger.Mute) bool { return m.As != v.As() }); len(own) >= maxTeamSilences {
		return fmt.Errorf("%w silence: %s has %d in force, which is the most; expire one first", ledger.ErrInvalid, v.As(), len(own))
	}
	return err
}

// ExpireSilence ends a silence now.
func (v *View) ExpireSilence(ctx context.Context, id string) error {
	if !v.caller.Changes().IsEverything() {
		seen, err := v.Silences(ctx)
		at := slices.IndexFunc(seen, func(s client.Silence) bool { return s.ID == id })
		switch {
		case err != nil:
			return err
		case at < 0:
			return notFound(id)
		case !liesWithin(v.caller.Changes(), seen[at].Match):
			return v.beyondReach()
		}
	}
	_, err := v.from.Ledger.ExpireSilence(ctx, id, v.As())
	return err
}

// notFound is the ledger's answer for an id that it does not have.
func notFound(id string) error { return fmt.Errorf("%q %w", id, ledger.ErrNotFound) }

// Mutes tells which of the silences in force bear on an incident. The zero value has none.
type Mutes struct {
	set  ledger.SilenceSet
	sees scope.Scope
}

// Mutes reads the silences that are in force.
func (v *View) Mutes(ctx context.Context) (Mutes, error) {
	set, err := v.from.Ledger.ActiveSilences(ctx)
	return Mutes{set, v.caller.Sees()}, err
}

// Muting returns the silences that mute an open incident between them, or none.
func (m Mutes) Muting(incident *event.Incident) []client.Silence {
	if incident.State != event.Open {
		return nil
	}
	return m.conceal(m.set.Muting(event.Event{Incident: incident}), incident)
}

// Touching returns the silences that cover any of an incident.
func (m Mutes) Touching(incident *event.Incident) []client.Silence {
	return m.conceal(m.set.Touching(event.Event{Incident: incident}), incident)
}

// widerSilence takes the place of the comment of a silence that reaches beyond the caller's scope.
const widerSilence = "a silence that covers more than your namespaces"

// conceal leaves of a wider silence what a team needs to know why it was not told: who made it, and until when.
func (m Mutes) conceal(silences []client.Silence, incident *event.Incident) []client.Silence {
	for i, s := range silences {
		if liesWithin(m.sees, s.Match) {
			continue
		}
		silences[i].Comment, silences[i].Match = widerSilence, client.Matcher{
			Exact: true, Clusters: []string{incident.Cluster}, Workloads: []string{incident.Workload.Kind + "/" + incident.Workload.Name},
		}
		if incident.Namespace != "" {
			silences[i].Match.Namespaces = []string{incident.Namespace}
		}
	}
	return silences
}
