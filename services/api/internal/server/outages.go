package server

import (
	"fmt"

	"github.com/crashfeed/crashfeed/pkg/client"
)

func (s *Server) outages(r *request) (client.List[client.Outage], error) {
	filter, page := s.filter(r), r.page()
	if r.err != nil {
		return client.List[client.Outage]{}, r.err
	}
	return r.view.Outages(r.ctx, filter, page)
}

func (s *Server) outage(r *request) (client.Outage, error) {
	id, filter := r.PathValue("id"), s.filter(r)
	if r.err != nil {
		return client.Outage{}, r.err
	}
	found, err := r.view.Outage(r.ctx, id, filter.Labels)
	if err != nil {
		return found, fmt.Errorf("outage %.64q: %w", id, err)
	}
	return found, nil
}
