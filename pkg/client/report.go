package client

import (
	"context"
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// ReportBy is what a report's groups are told apart by.
type ReportBy string

// The ways to group a report.
const (
	ByTeam      ReportBy = "team"
	ByNamespace ReportBy = "namespace"
	ByWorkload  ReportBy = "workload"
	ByCause     ReportBy = "cause"
	ByReason    ReportBy = "reason"
)

// ReportGroupings returns every ReportBy.
func ReportGroupings() []ReportBy {
	return []ReportBy{ByTeam, ByNamespace, ByWorkload, ByCause, ByReason}
}

// ReportQuery asks for a report. Its label selector can name only the label team.
type ReportQuery struct {
	Scope
	// Since and Until are RFC 3339 times, or ages such as "30d". The default is the 30 days up to Until, or up to now.
	Since, Until string
	// By is ByNamespace if empty.
	By ReportBy
	// Limit is the most groups to return: 1,000 if zero, and at most 10,000.
	Limit int
}

// Report counts incidents from their summaries, which outlast their events.
func (c *Client) Report(ctx context.Context, query ReportQuery) (Report, error) {
	v := query.values()
	v.Set("since", query.Since)
	v.Set("until", query.Until)
	v.Set("by", string(query.By))
	if query.Limit != 0 {
		v.Set("limit", strconv.Itoa(query.Limit))
	}
	return fetch[Report](ctx, c, request{path: "report", query: v})
}

// Report counts the incidents that opened from Since up to Until.
type Report struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Begins is where the data begins. Incidents that opened before it may be missing.
	Begins time.Time `json:"begins"`
	// CatchingUp is true while some events have yet to be summarized, as after an upgrade.
	CatchingUp bool          `json:"catchingUp,omitempty"`
	By         ReportBy      `json:"by"`
	Total      ReportFigures `json:"total"`
	// Groups has those with the most incidents first. OmittedGroups counts those past the limit, which Total includes.
	Groups        []ReportGroup `json:"groups"`
	OmittedGroups int           `json:"omittedGroups,omitempty"`
	// Noisiest holds the ten workloads with the most incidents.
	Noisiest []ReportGroup `json:"noisiest"`
	// Recurring holds the ten bugs with the most incidents, of those that had two or more.
	Recurring []RecurringBug `json:"recurring"`
}

// ReportFigures describes a set of incidents.
type ReportFigures struct {
	Incidents int `json:"incidents"`
	// Critical counts those that were critical at any time.
	Critical     int `json:"critical"`
	Open         int `json:"open"`
	Recovered    int `json:"recovered"`
	Acknowledged int `json:"acknowledged"`
	Crashes      int `json:"crashes"`
	// PagesSaved counts each sink at which an incident was folded into another's page or message, and never had its own.
	PagesSaved int `json:"pagesSaved"`
	// TimeToAcknowledge is of the acknowledged ones and TimeToRecover of the recovered ones. Each is absent if there are none.
	TimeToAcknowledge *Durations `json:"timeToAcknowledge,omitempty"`
	TimeToRecover     *Durations `json:"timeToRecover,omitempty"`
}

// Durations describes how long something took. P90Seconds is the time within which nine in ten were done.
type Durations struct {
	MedianSeconds int `json:"medianSeconds"`
	MeanSeconds   int `json:"meanSeconds"`
	P90Seconds    int `json:"p90Seconds"`
}

// ReportGroup is the incidents of one team, namespace, workload, cause or reason.
type ReportGroup struct {
	// Name is empty for the incidents that have no team, namespace or reason. A workload's is as Path gives it.
	Name string `json:"name"`
	// Workload is set for a workload.
	Workload *WorkloadName `json:"workload,omitempty"`
	ReportFigures
}

// WorkloadName tells a workload or node from all others.
type WorkloadName struct {
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace,omitempty"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

// Path is "namespace/name", or the name alone outside a namespace.
func (w WorkloadName) Path() string {
	return event.About{Namespace: w.Namespace, Workload: event.Ref{Name: w.Name}}.Path()
}

// RecurringBug is a fingerprint that several incidents had.
type RecurringBug struct {
	Fingerprint string    `json:"fingerprint"`
	Incidents   int       `json:"incidents"`
	Workloads   int       `json:"workloads"`
	FirstSeen   time.Time `json:"firstSeen"`
	// Last is the incident that opened last.
	Last PastIncident `json:"last"`
}

// PastIncident is what is kept of an incident once its events are gone.
type PastIncident struct {
	ID       string       `json:"id"`
	Workload WorkloadName `json:"workload"`
	Cause    event.Cause  `json:"cause"`
	Reason   event.Reason `json:"reason,omitempty"`
	OpenedAt time.Time    `json:"openedAt"`
	// ResolvedAt and Resolution are absent while it is open, and if its end was never read.
	ResolvedAt time.Time        `json:"resolvedAt,omitzero"`
	Resolution event.Resolution `json:"resolution,omitempty"`
	// LastedSeconds runs from its first failure to ResolvedAt.
	LastedSeconds int `json:"lastedSeconds,omitempty"`
}

// SeenBefore tells of the incidents with the same bug that had ended when this one opened.
type SeenBefore struct {
	Count     int       `json:"count"`
	FirstSeen time.Time `json:"firstSeen"`
	// Last is the one that ended last.
	Last PastIncident `json:"last"`
	// Summary says all that in a sentence.
	Summary string `json:"summary"`
}
