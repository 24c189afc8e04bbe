// Package outage gathers incidents that have one root. It is pure: the same incidents, in any order, give the same outages.
//
// Group does it once. An Index does the same for incidents that keep changing.
package outage

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// Outage is the incidents of two or more workloads that have one root and were open at the same time.
type Outage struct {
	Root Root
	// Members has the earliest first, and keeps those that have ended.
	Members []Member
}

// Member is one incident of an outage.
type Member struct {
	*event.Incident
	// Via is the id of the member that this one blames. It is empty if this one is the root's own, or if the root has no incident.
	Via string
	// IsRoot is true for an incident of the root itself.
	IsRoot bool
}

// Group returns the outages among the incidents, the earliest first. Of two versions of an incident the later counts.
// It changes no incident, and the outages point to them.
func Group(incidents []*event.Incident) []*Outage {
	var index Index
	for _, inc := range slices.SortedFunc(slices.Values(incidents), byOpening) {
		index.Put(inc)
	}
	return index.All()
}

// ID is the id of the earliest member. It changes if an earlier one is found.
func (o *Outage) ID() string { return o.Members[0].ID }

// OpenedAt is when the earliest member opened.
func (o *Outage) OpenedAt() time.Time { return o.Members[0].OpenedAt }

// State is open while any member is.
func (o *Outage) State() event.State {
	if slices.ContainsFunc(o.Members, Member.open) {
		return event.Open
	}
	return event.Resolved
}

// ResolvedAt is when the last member ended. It is zero while the outage is open.
func (o *Outage) ResolvedAt() time.Time {
	if o.State() == event.Open {
		return time.Time{}
	}
	return slices.MaxFunc(o.Members, func(a, b Member) int { return a.ResolvedAt.Compare(b.ResolvedAt) }).ResolvedAt
}

// Severity is the highest of any member.
func (o *Outage) Severity() event.Severity {
	return slices.MaxFunc(o.Members, func(a, b Member) int { return a.Severity.Rank() - b.Severity.Rank() }).Severity
}

// RootIncident returns the latest incident of the root itself, or nil. Only a workload or a node can have one.
func (o *Outage) RootIncident() *event.Incident {
	for _, m := range slices.Backward(o.Members) {
		if m.IsRoot {
			return m.Incident
		}
	}
	return nil
}

// Lead returns the member that says most about the root: its own incident, or else the first that blames it directly,
// one that is open if there is any.
func (o *Outage) Lead() *event.Incident {
	if inc := o.RootIncident(); inc != nil {
		return inc
	}
	direct := only(o.Members, func(m Member) bool { return m.Via == "" })
	return slices.Concat(only(direct, Member.open), direct, o.Members)[0].Incident
}

// Commands are what to run next, the most useful first. An outage that has ended has none.
func (o *Outage) Commands() []string {
	if lead := o.Lead(); lead.State == event.Open {
		return lead.Evidence.Commands
	}
	return nil
}

// WithoutLogs returns the outage in the form whose Root and words may go where logs may not. Group first and call this
// after, since what it takes away is needed for grouping. Of each member it changes only the diagnosis.
func (o *Outage) WithoutLogs() *Outage {
	bare := &Outage{Root: o.Root, Members: slices.Clone(o.Members)}
	namedByCluster := o.Root.IsObject()
	for i, m := range bare.Members {
		switch {
		case m.Diagnosis == nil:
		case m.Diagnosis.FromLog:
			inc := *m.Incident
			inc.Diagnosis = m.Diagnosis.WithoutLogs()
			bare.Members[i].Incident = &inc
		case m.Via == "" && o.Root.isNamedBy(m.Incident):
			namedByCluster = true
		}
	}
	if !namedByCluster {
		bare.Root = Root{Culprit: event.Culprit{Kind: o.Root.Kind}, Cluster: o.Root.Cluster}
	}
	return bare
}

// Link returns what its members say of it. It needs no member's summary or evidence.
func (o *Outage) Link() client.OutageLink {
	return client.OutageLink{ID: o.ID(), Root: o.Root.Culprit, Title: o.Title()}
}

// Public returns the outage as the api, the CLI and replay give it.
func (o *Outage) Public() client.Outage {
	public := client.Outage{
		ID: o.ID(), State: o.State(), Severity: o.Severity(), Root: o.Root.Culprit,
		Title: o.Title(), Why: o.Why(), Summary: o.Summary(), Commands: o.Commands(),
		OpenedAt: o.OpenedAt(), ResolvedAt: o.ResolvedAt(), Members: make([]client.OutageMember, len(o.Members)),
	}
	for i, m := range o.Members {
		public.Members[i] = client.OutageMember{
			IncidentID: m.ID, Cluster: m.Cluster, Namespace: m.Namespace, Workload: m.Workload,
			State: m.State, Cause: m.Cause, Via: m.Via, IsRoot: m.IsRoot,
		}
		if m.Diagnosis != nil {
			public.Members[i].Reason = m.Diagnosis.Reason
		}
	}
	return public
}

func (m Member) open() bool { return m.State != event.Resolved }

// only returns a new list of the items to keep.
func only[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}
