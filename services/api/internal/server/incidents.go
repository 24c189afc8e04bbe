package server

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

const (
	defaultStatsPeriod = 24 * time.Hour
	defaultBuckets     = 48
	maxBuckets         = 500
)

func (s *Server) incidents(r *request) (client.List[event.Incident], error) {
	filter, page := r.filter(), r.page()
	if r.err != nil {
		return client.List[event.Incident]{}, r.err
	}
	return s.History.Incidents(r.ctx, filter, page)
}

func (s *Server) crashes(r *request) (client.List[client.Crash], error) {
	filter, page := r.filter(), r.page()
	if r.err != nil {
		return client.List[client.Crash]{}, r.err
	}
	return s.History.Crashes(r.ctx, filter, page)
}

func (s *Server) incident(r *request) (client.IncidentDetail, error) {
	id := r.PathValue("id")
	story, err := s.History.Story(r.ctx, id)
	if err != nil {
		return client.IncidentDetail{}, fmt.Errorf("incident %.64q: %w", id, err)
	}
	deliveries, err := s.Ledger.Deliveries(r.ctx, id)
	return detail(story, deliveries), err
}

func (s *Server) stats(r *request) (client.Stats, error) {
	filter, buckets := r.filter(), r.number("buckets", defaultBuckets, maxBuckets)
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
