package server

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/view"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

const (
	// maxMatched is how many open incidents are read to say what silences match. With more, nothing is said.
	maxMatched      = 2000
	matchedExamples = 3
)

// matchable puts a silence's names as events have them, and refuses one that no event can have.
func matchable(r *request, match client.Matcher) (client.Matcher, error) {
	for i, typed := range match.Causes {
		var err error
		if match.Causes[i], err = r.knownCause(string(typed)); err != nil {
			return match, httperr.Parameter("match.causes", "%v", err)
		}
	}
	if match.Exact {
		return match, nil
	}
	for _, typed := range match.Namespaces {
		if err := checkNamespace(selector.Namespace(typed)); err != nil {
			return match, httperr.Parameter("match.namespaces", "%v", err)
		}
	}
	for i, typed := range match.Containers {
		match.Containers[i] = strings.ToLower(strings.TrimSpace(typed))
		if err := checkLabel("container", match.Containers[i]); err != nil {
			return match, httperr.Parameter("match.containers", "%v", err)
		}
	}
	match, err := storable(r.ctx, r.view, byIncident(r, match))
	if err != nil {
		return match, err
	}
	for _, text := range match.Workloads {
		if selector.Stored(text).Kind == "Node" && len(match.Namespaces) > 0 && !policy.Globs(match.Namespaces).Match("") {
			return match, httperr.Parameter("match.workloads", "%.100s is in no namespace; leave the namespaces out", text)
		}
	}
	return match, nil
}

// byIncident takes an incident's id, as the only workload, for that incident's workload in its cluster.
func byIncident(r *request, match client.Matcher) client.Matcher {
	if len(match.Workloads) != 1 {
		return match
	}
	ctx, cancel := context.WithTimeout(r.ctx, lookUpTimeout)
	defer cancel()
	isIt := func(id string) bool { return id == strings.TrimSpace(match.Workloads[0]) }
	// What cannot be read now counts as not there, of which the answer then warns.
	if found, _ := r.view.Incidents(ctx, history.Filter{IDs: isIt}, history.Page{Limit: 1}); len(found.Items) == 1 {
		incident := found.Items[0]
		match.Workloads[0] = selector.Of(incident.Namespace, incident.Workload).String()
		if len(match.Clusters) == 0 {
			match.Clusters = []string{incident.Cluster}
		}
	}
	return match
}

// addMatches says of each silence in force what it matches now. It says nothing if the incidents cannot be read.
func addMatches(r *request, silences []client.Silence) {
	inForce := func(silence client.Silence) bool { return silence.ExpiresAt.After(r.now) }
	if !slices.ContainsFunc(silences, inForce) {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, 2*lookUpTimeout)
	defer cancel()
	open, err := r.view.Incidents(ctx, history.Filter{State: event.Open}, history.Page{Limit: maxMatched})
	if err != nil || open.Continue != "" {
		return
	}
	for i, silence := range silences {
		if inForce(silence) {
			silences[i].Matches = matchesOf(silence, open.Items)
		}
	}
}

func matchesOf(silence client.Silence, open []event.Incident) *client.SilenceMatches {
	var matches client.SilenceMatches
	alone := ledger.SilenceSet{ledger.NewMute(silence)}
	for i, incident := range open {
		if len(alone.Touching(event.Event{Incident: &open[i]})) == 0 {
			continue
		}
		if matches.Incidents++; len(matches.Examples) < matchedExamples {
			matches.Examples = append(matches.Examples, client.MatchedIncident{ID: incident.ID, Namespace: incident.Namespace, Workload: incident.Workload})
		}
	}
	return &matches
}

// withReach completes the answer about a new silence.
func withReach(r *request, silence client.Silence) client.Silence {
	one := []client.Silence{silence}
	addMatches(r, one)
	one[0].Warnings = warnings(r, silence.Match)
	return one[0]
}

// warnings names what the match asks for and crashfeed has not seen, which may be a typo, or yet to come.
func warnings(r *request, match client.Matcher) (all []string) {
	ctx, cancel := context.WithTimeout(r.ctx, lookUpTimeout)
	defer cancel()
	isName := func(name string) bool { return match.Exact || !selector.IsGlob(name) }
	if status, err := r.view.Status(ctx); err == nil && len(status.Sources) > 0 {
		for _, cluster := range match.Clusters {
			if isName(cluster) && !slices.ContainsFunc(status.Sources, func(s client.SourceStatus) bool { return s.Cluster == cluster }) {
				all = append(all, fmt.Sprintf("No cluster %.100q is watched.", cluster))
			}
		}
	}
	for _, namespace := range match.Namespaces {
		if isName(namespace) && isAbsent(ctx, r.view, selector.Workload{Namespace: namespace}) {
			all = append(all, fmt.Sprintf("No pod or incident is known in the namespace %.100q.", namespace))
		}
	}
	for _, text := range match.Workloads {
		if isName(text) {
			all = append(all, workloadWarning(ctx, r.view, selector.Stored(text), match.Namespaces)...)
		}
	}
	requirements, _ := labels.ParseToRequirements(match.Labels) // The ledger has checked it.
	for _, requirement := range requirements {
		if !r.view.CarriesLabel(requirement.Key()) {
			all = append(all, fmt.Sprintf("Events do not carry the label %q, unless the policy's labels name it.", requirement.Key()))
		}
	}
	return all
}

func workloadWarning(ctx context.Context, v *view.View, w selector.Workload, namespaces []string) []string {
	// A node is known only once it has had an incident, or by its pods.
	if w.Kind == "Node" || w.Kind == "" && len(namespaces) == 0 {
		if pods, err := v.Pods(ctx, inventory.Query{Node: w.Name, Limit: 1}); err != nil || len(pods.Items) > 0 {
			return nil
		}
	}
	if len(namespaces) == 0 || slices.ContainsFunc(namespaces, selector.IsGlob) {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		if !isAbsent(ctx, v, selector.Workload{Namespace: namespace, Kind: w.Kind, Name: w.Name}) {
			return nil
		}
	}
	if pods, _ := v.Pods(ctx, inventory.Query{Name: w.Name, Limit: 1}); len(pods.Items) > 0 {
		owner := selector.Of(pods.Items[0].Namespace, pods.Items[0].Workload)
		return []string{fmt.Sprintf("%.100q is a pod, and a silence mutes workloads. Its workload is %s.", w.Name, owner)}
	}
	return []string{fmt.Sprintf("No workload %.100q is known there yet. The silence will apply if one comes.", w)}
}

// isAbsent is false while the store cannot say.
func isAbsent(ctx context.Context, v *view.View, w selector.Workload) bool {
	if len(existing(ctx, v, "", w)) > 0 {
		return false
	}
	_, err := v.Pods(ctx, inventory.Query{Limit: 1})
	return err == nil
}
