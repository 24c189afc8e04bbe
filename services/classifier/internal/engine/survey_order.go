package engine

import (
	"cmp"
	"path"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// RootsFirst gives each finding its outage, and sorts them. Those that are active lead. Among them come first the roots
// that others fail because of, and then the rest by severity. Of equals, one that is explained and is nobody's victim leads.
func RootsFirst(findings []Finding) []Finding {
	incidents := make([]*event.Incident, len(findings))
	for i, f := range findings {
		incidents[i] = &event.Incident{
			ID: f.id(), About: event.About{Namespace: f.Namespace, Workload: f.Workload, Cause: f.Cause}, State: event.Open,
			OpenedAt: f.since, Pods: event.Pods{Ready: f.ready}, Diagnosis: f.Diagnosis,
		}
	}
	links, victim, blamed := map[string]*client.OutageLink{}, map[string]bool{}, map[string]bool{}
	for _, o := range outage.Group(incidents) {
		link := o.Link()
		for _, m := range o.Members {
			links[m.ID], victim[m.ID], blamed[m.Via] = &link, m.Via != "", true
		}
	}
	for i, f := range findings {
		findings[i].Outage = links[f.id()]
	}
	isRoot := func(f Finding) bool {
		// The clients of a broken Service blame that, and not the workload behind it.
		return (blamed[f.id()] || f.Cause == serviceUnreachable && f.Outage != nil) && !victim[f.id()]
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(first(a.Active, b.Active), first(isRoot(a), isRoot(b)), b.Severity.Rank()-a.Severity.Rank(),
			first(a.Diagnosis != nil, b.Diagnosis != nil), first(!victim[a.id()], !victim[b.id()]))
	})
	return findings
}

// id stands in for an incident's, which nobody could look up after a scan.
func (f Finding) id() string {
	id := path.Join(f.Namespace, f.Workload.Kind, f.Workload.Name)
	if f.Cause == serviceUnreachable {
		return id + "/service" // Its pods may have a finding too.
	}
	return id
}

// first orders what is true before what is not.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
