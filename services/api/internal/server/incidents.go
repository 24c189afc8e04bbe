package server

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

const (
	defaultStatsPeriod = 24 * time.Hour
	defaultBuckets     = 48
	maxBuckets         = 500
)

func (s *Server) incidents(r *request) (client.List[client.Incident], error) {
	filter, page := s.filter(r), r.page()
	if r.err != nil {
		return client.List[client.Incident]{}, r.err
	}
	outages, err := s.History.Grouping(r.ctx, filter.Labels)
	if err != nil {
		return client.List[client.Incident]{}, err
	}
	if member := r.text("outage"); member != "" {
		filter.IDs = outages.Selects(member)
	}
	found, err := s.History.Incidents(r.ctx, filter, page)
	var silences ledger.SilenceSet
	if slices.ContainsFunc(found.Items, func(i event.Incident) bool { return i.State == event.Open }) {
		silences = s.activeSilences(r)
	}
	list := client.List[client.Incident]{Items: make([]client.Incident, len(found.Items)), Total: found.Total, Continue: found.Continue}
	for n, incident := range found.Items {
		list.Items[n] = client.Incident{Incident: incident, Outage: outages.Link(incident.ID), Silenced: len(muting(silences, &incident)) > 0}
	}
	return list, err
}

// activeSilences returns none if they cannot be read, which is no reason to hide an incident.
func (s *Server) activeSilences(r *request) ledger.SilenceSet {
	silences, err := s.Ledger.ActiveSilences(r.ctx)
	if err != nil {
		s.Log.Warn("showing incidents without their silences", "error", err)
	}
	return silences
}

// muting returns the silences that mute an open incident between them, or none.
func muting(silences ledger.SilenceSet, incident *event.Incident) []client.Silence {
	if incident.State != event.Open {
		return nil
	}
	return silences.Muting(event.Event{Incident: incident})
}

func (s *Server) crashes(r *request) (client.List[client.Crash], error) {
	filter, page := s.filter(r), r.page()
	if r.err != nil {
		return client.List[client.Crash]{}, r.err
	}
	return s.History.Crashes(r.ctx, filter, page)
}

func (s *Server) incident(r *request) (client.IncidentDetail, error) {
	id, filter := r.PathValue("id"), s.filter(r)
	if r.err != nil {
		return client.IncidentDetail{}, r.err
	}
	story, err := s.History.Story(r.ctx, id, filter.Labels)
	if err != nil {
		return client.IncidentDetail{}, fmt.Errorf("incident %.64q: %w", id, err)
	}
	var deliveries []client.Delivery
	// Deliveries are left out of a partial view, since they name the channels and routes of the other pods too.
	if !story.Partial {
		if deliveries, err = s.Ledger.History(r.ctx, &story.Incident); err != nil {
			return client.IncidentDetail{}, err
		}
	}
	outages, err := s.History.Grouping(r.ctx, filter.Labels)
	if err != nil {
		return client.IncidentDetail{}, err
	}
	answer := detail(story, deliveries)
	answer.Outage = outages.Link(id)
	answer.Silences = muting(s.activeSilences(r), &story.Incident)
	answer.Silenced = len(answer.Silences) > 0
	return answer, nil
}

func (s *Server) stats(r *request) (client.Stats, error) {
	filter, buckets := s.filter(r), r.number("buckets", defaultBuckets, maxBuckets)
	end := filter.Until
	if end.IsZero() {
		end = r.now
	}
	if filter.Since.IsZero() {
		filter.Since = end.Add(-defaultStatsPeriod)
	}
	if !filter.Since.Before(end) {
		r.refuse("since", "leaves no time before the end of the period")
	}
	if r.err != nil {
		return client.Stats{}, r.err
	}
	return s.History.Stats(r.ctx, filter, r.now, buckets)
}
