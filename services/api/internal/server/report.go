package server

import (
	"cmp"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/summary"
	"github.com/crashfeed/crashfeed/services/internal/report"
)

const (
	defaultReportPeriod = 30 * 24 * time.Hour
	defaultGroups       = 1000
	maxGroups           = 10_000
)

func (s *Server) report(w http.ResponseWriter, r *request) error {
	query, format := s.reportQuery(r), r.oneOf("format", "json", "markdown", "csv")
	if r.err != nil {
		return r.err
	}
	found, err := r.view.Report(r.ctx, query)
	if err != nil {
		return err
	}
	var body []byte
	switch format {
	case "markdown":
		body = report.Markdown(found, time.UTC)
	case "csv":
		if body, err = report.CSV(found); err != nil {
			return err
		}
	default:
		return writeJSON(w, http.StatusOK, found)
	}
	w.Header().Set("Content-Type", "text/"+format+"; charset=utf-8")
	_, _ = w.Write(body) // A failure means that the caller has gone.
	return nil
}

func (s *Server) reportQuery(r *request) summary.Query {
	var groupings []string
	for _, by := range client.ReportGroupings() {
		groupings = append(groupings, string(by))
	}
	filter := s.filter(r)
	until := cmp.Or(filter.Until, r.now)
	q := summary.Query{
		Since: cmp.Or(filter.Since, until.Add(-defaultReportPeriod)), Until: until,
		By: cmp.Or(client.ReportBy(r.oneOf("by", groupings...)), client.ByNamespace), Limit: r.number("limit", defaultGroups, maxGroups),
		Workloads: filter.SelectsWorkload, Teams: teams(r, filter.Labels),
	}
	if !q.Since.Before(q.Until) {
		r.refuse("since", "leaves no time before the end of the period")
	}
	return q
}

// teams refuses a selector on any other label, which would match nothing and pass for good news.
func teams(r *request, selector labels.Selector) func(string) bool {
	if selector == nil {
		selector = labels.Everything()
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if requirement.Key() != summary.TeamLabel {
			r.refuse("labelSelector", "a report knows only the label %s, not %.64q", summary.TeamLabel, requirement.Key())
		}
	}
	return func(team string) bool {
		if team == "" {
			return selector.Matches(labels.Set{})
		}
		return selector.Matches(labels.Set{summary.TeamLabel: team})
	}
}
