package client

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Outage is the incidents of two or more workloads that have one root. It is a view of them, and no event reports it.
type Outage struct {
	// ID is the earliest member's. That can change, so any member's id also finds the outage.
	ID string `json:"id"`
	// State is open while any member is, and Severity the highest of any.
	State    event.State    `json:"state"`
	Severity event.Severity `json:"severity"`
	Root     event.Culprit  `json:"root"`
	// Title says in one line who fails because of what, and Why what is wrong with the root.
	// Summary is both, followed by how far it has spread.
	Title   string `json:"title"`
	Why     string `json:"why"`
	Summary string `json:"summary"`
	// Commands are what to run next, the most useful first.
	Commands   []string  `json:"commands,omitempty"`
	OpenedAt   time.Time `json:"openedAt,omitzero"`
	ResolvedAt time.Time `json:"resolvedAt,omitzero"`
	// Ack is set while every open member has one, and is the latest of those.
	Ack *Ack `json:"ack,omitempty"`
	// Members has the earliest first, and keeps those that have ended.
	Members []OutageMember `json:"members"`
}

// OutageMember is one incident of an outage.
type OutageMember struct {
	IncidentID string       `json:"incidentID"`
	Cluster    string       `json:"cluster"`
	Namespace  string       `json:"namespace,omitempty"`
	Workload   event.Ref    `json:"workload"`
	State      event.State  `json:"state"`
	Cause      event.Cause  `json:"cause"`
	Reason     event.Reason `json:"reason,omitempty"`
	// Via is the id of the member that this one blames. It is empty for the root's own incident, and where the root has none.
	Via string `json:"via,omitempty"`
	// IsRoot is true for an incident of the root itself.
	IsRoot bool `json:"isRoot,omitempty"`
	// Ack is set while one is in force.
	Ack *Ack `json:"ack,omitempty"`
}

// OutageLink names the outage that an incident is a member of.
type OutageLink struct {
	ID    string        `json:"id"`
	Root  event.Culprit `json:"root"`
	Title string        `json:"title"`
}

// NoOutage, as HistoryQuery.Outage, selects the incidents that stand alone.
const NoOutage = "none"
