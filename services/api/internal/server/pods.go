package server

import (
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

func (s *Server) pods(r *request) (client.List[client.Pod], error) {
	page, readings := r.page(), s.workload(r)
	namespaces, name := r.pod("name")
	node, status := r.literal("node"), r.literal("status")
	if r.err != nil {
		return client.List[client.Pod]{}, r.err
	}
	var workload selector.Workload
	if len(readings) > 0 {
		workload = readings[0]
	}
	return r.view.Pods(r.ctx, inventory.Query{
		Cluster: r.text("cluster"), Namespaces: namespaces, Name: name, Workload: workload,
		Node: strings.TrimPrefix(strings.ToLower(node), "node/"), Status: status, LabelSelector: r.text("labelSelector"),
		Sort: r.text("sort"), Limit: page.Limit, Continue: page.Continue,
	})
}

func (s *Server) claims(r *request) (client.List[client.Claim], error) {
	page, namespaces, name := r.page(), r.namespaces(), r.literal("name")
	if r.err != nil {
		return client.List[client.Claim]{}, r.err
	}
	return r.view.Claims(r.ctx, inventory.ClaimQuery{
		Cluster: r.text("cluster"), Namespaces: namespaces, Name: strings.ToLower(name), Limit: page.Limit, Continue: page.Continue,
	})
}
