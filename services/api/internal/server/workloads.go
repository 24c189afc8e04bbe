package server

import (
	"context"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/view"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

const (
	// lookUpTimeout keeps a store that is away from holding up a filter or a silence, which need no store otherwise.
	lookUpTimeout = 2 * time.Second
	lookUpPods    = 20
)

// resolve reads a selector that a caller gave beside a cluster and namespaces, any of which may be empty.
func resolve(ctx context.Context, v *view.View, text, cluster string, namespaces ...string) (selector.Selector, error) {
	readings, err := selector.Parse(text)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	return readings.Resolve(func(w selector.Workload) []selector.Workload { return existing(ctx, v, cluster, w) }, namespaces...)
}

// existing returns selected workloads that have an incident, a pod or a verdict. What cannot be read now counts as not there.
func existing(ctx context.Context, v *view.View, cluster string, w selector.Workload) []selector.Workload {
	found, _ := v.Workloads(ctx, cluster, w)
	query := inventory.Query{Cluster: cluster, Limit: lookUpPods}
	// The inventory takes no globs, so for those a sample of the namespace's pods must do.
	if !w.HasGlob() {
		query.Workload = w
	} else if !selector.IsGlob(w.Namespace) {
		query.Namespaces = only(w.Namespace)
	}
	pods, _ := v.Pods(ctx, query)
	for _, pod := range pods.Items {
		if w.Matches(pod.Namespace, pod.Workload) {
			found = append(found, selector.Of(pod.Namespace, pod.Workload))
		}
	}
	// A workload that is meant to be without pods, as a CronJob between its runs, has a record of verdicts.
	if len(found) == 0 && w.Name != "" && !w.HasGlob() {
		records, _ := v.Verdicts(ctx, w.Namespace, w.Name)
		for _, r := range records {
			if (cluster == "" || cluster == r.Cluster) && w.Matches(r.Namespace, r.Workload) {
				found = append(found, selector.Of(r.Namespace, r.Workload))
			}
		}
	}
	return found
}

// workload reads the parameter of that name, within the request's cluster and namespace.
func (s *Server) workload(r *request) selector.Selector {
	if r.text("workload") == "" {
		return nil
	}
	readings, err := resolve(r.ctx, r.view, r.text("workload"), r.text("cluster"), r.namespaces()...)
	if err != nil {
		r.refuse("workload", "%v", err)
	}
	return readings
}

// storable rewrites a silence's workloads in the form that selector.Stored reads, and moves their namespace to its own field.
// What a silence mutes is thus settled when it is made, whatever comes to exist later.
func storable(ctx context.Context, v *view.View, match client.Matcher) (client.Matcher, error) {
	if match.Exact {
		return match, nil
	}
	for i, namespace := range match.Namespaces {
		match.Namespaces[i] = selector.Namespace(namespace)
	}
	var cluster string
	if len(match.Clusters) == 1 && !selector.IsGlob(match.Clusters[0]) {
		cluster = match.Clusters[0]
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	var namespaces []string
	for i, text := range match.Workloads {
		readings, err := resolve(ctx, v, text, cluster, match.Namespaces...)
		if err != nil {
			return match, httperr.Parameter("match.workloads", "%v", err)
		}
		namespaces = append(namespaces, readings[0].Namespace)
		match.Workloads[i] = selector.Workload{Kind: readings[0].Kind, Name: readings[0].Name}.String()
	}
	switch namespaces = slices.Compact(namespaces); {
	case len(namespaces) > 1:
		// The lists of a silence combine freely, so it would mute each name in each of the namespaces.
		return match, httperr.Parameter("match.workloads", "they differ in their namespaces; add a silence for each namespace")
	case len(namespaces) == 1 && namespaces[0] != "":
		match.Namespaces = namespaces
	}
	return match, nil
}

// only is the list of namespaces that selects this one, or all if it is empty.
func only(namespace string) []string {
	if namespace == "" {
		return nil
	}
	return []string{namespace}
}
