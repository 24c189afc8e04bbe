package server

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/view"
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
	outages, err := r.view.Grouping(r.ctx, filter.Labels)
	if err != nil {
		return client.List[client.Incident]{}, err
	}
	if member := r.text("outage"); member != "" {
		filter.IDs = outages.Selects(member)
	}
	found, err := r.view.Incidents(r.ctx, filter, page)
	var silences view.Mutes
	var acks view.Acks
	if slices.ContainsFunc(found.Items, func(i event.Incident) bool { return i.State == event.Open }) {
		silences, acks = s.activeSilences(r), s.acks(r)
	}
	list := client.List[client.Incident]{Items: make([]client.Incident, len(found.Items)), Total: found.Total, Continue: found.Continue}
	for n, incident := range found.Items {
		list.Items[n] = client.Incident{Incident: incident, Outage: outages.Link(incident.ID), Ack: acks.Of(&incident), Silenced: len(silences.Muting(&incident)) > 0}
	}
	return list, err
}

// activeSilences returns none if they cannot be read, which is no reason to hide an incident.
func (s *Server) activeSilences(r *request) view.Mutes {
	silences, err := r.view.Mutes(r.ctx)
	if err != nil {
		s.Log.Warn("showing incidents without their silences", "error", err)
	}
	return silences
}

func (s *Server) crashes(r *request) (client.List[client.Crash], error) {
	filter, page := s.filter(r), r.page()
	if r.err != nil {
		return client.List[client.Crash]{}, r.err
	}
	return r.view.Crashes(r.ctx, filter, page)
}

func (s *Server) incident(r *request) (client.IncidentDetail, error) {
	id, filter := r.PathValue("id"), s.filter(r)
	if r.err != nil {
		return client.IncidentDetail{}, r.err
	}
	story, err := r.view.Story(r.ctx, id, filter.Labels)
	if err != nil {
		return client.IncidentDetail{}, fmt.Errorf("incident %.64q: %w", id, err)
	}
	var deliveries []client.Delivery
	// Deliveries are left out of a partial view, since they name the channels and routes of the other pods too.
	if !story.Partial {
		if deliveries, err = r.view.Deliveries(r.ctx, &story.Incident); err != nil {
			return client.IncidentDetail{}, err
		}
	}
	outages, err := r.view.Grouping(r.ctx, filter.Labels)
	if err != nil {
		return client.IncidentDetail{}, err
	}
	acks := s.acks(r)
	answer := detail(story, deliveries, ackEntries(story, acks.Changes(&story.Incident), r.now))
	answer.Ack = acks.Of(&story.Incident)
	answer.Outage = outages.Link(id)
	// Summaries keep too few labels to tell which of them a selector would hide.
	if filter.Labels == nil {
		answer.SeenBefore = r.view.SeenBefore(r.ctx, &story.Incident)
	}
	answer.Silences = s.activeSilences(r).Muting(&story.Incident)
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
	return r.view.Stats(r.ctx, filter, r.now, buckets)
}
