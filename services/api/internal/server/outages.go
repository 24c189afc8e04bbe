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
	list, err := r.view.Outages(r.ctx, filter, page)
	if err != nil || len(list.Items) == 0 {
		return list, err
	}
	acks := s.acks(r)
	for i := range list.Items {
		acks.Mark(&list.Items[i])
	}
	return list, nil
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
	s.acks(r).Mark(&found)
	return found, nil
}
