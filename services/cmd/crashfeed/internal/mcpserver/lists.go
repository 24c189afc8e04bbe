package mcpserver

import (
	"cmp"
	"context"
	"fmt"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

const defaultLimit, maxLimit = 20, 100

// Filter has the flags of the commands incidents and outages.
type Filter struct {
	State       string `json:"state,omitempty" jsonschema:"open (the default), resolved or all"`
	Cluster     string `json:"cluster,omitempty"`
	Namespace   string `json:"namespace,omitempty" jsonschema:"one name, or several with commas between them; all by default"`
	Workload    string `json:"workload,omitempty" jsonschema:"[NAMESPACE/][KIND/]NAME, in which each part may be a glob"`
	Selector    string `json:"selector,omitempty" jsonschema:"a label selector, such as team=shop"`
	Cause       string `json:"cause,omitempty" jsonschema:"such as OOMKilled"`
	Reason      string `json:"reason,omitempty" jsonschema:"that of the diagnosis, such as DependencyDown"`
	Severity    string `json:"severity,omitempty" jsonschema:"at least this: info, warning or critical"`
	Since       string `json:"since,omitempty" jsonschema:"an RFC 3339 time, or an age such as 1h or 7d"`
	Until       string `json:"until,omitempty" jsonschema:"written like since"`
	Fingerprint string `json:"fingerprint,omitempty" jsonschema:"only those with this bug, from get_incident"`
	Limit       int    `json:"limit,omitempty" jsonschema:"1 to 100; 20 by default"`
	Continue    string `json:"continue,omitempty" jsonschema:"from the last answer, to get the next page with the same filters"`
}

type incidentFilter struct {
	Filter
	Outage string `json:"outage,omitempty" jsonschema:"only the members of the outage with this id, or with none those that stand alone"`
}

// Paged is what the answers with a list have.
type Paged struct {
	Total    int    `json:"total" jsonschema:"how many match, on all pages"`
	Continue string `json:"continue,omitempty"`
	Answer
}

type incidentList struct {
	Incidents []Incident `json:"incidents"`
	Paged
}

type outageList struct {
	Outages []client.Outage `json:"outages"`
	Paged
}

func checkedLimit(limit int) (int, error) {
	if limit < 0 || limit > maxLimit {
		return 0, fmt.Errorf("limit: %d is not from 1 to %d", limit, maxLimit)
	}
	return cmp.Or(limit, defaultLimit), nil
}

func (f Filter) query() (client.HistoryQuery, error) {
	query := client.HistoryQuery{
		Filter: client.Filter{
			Scope: client.Scope{Cluster: f.Cluster, Namespace: f.Namespace, Workload: f.Workload, LabelSelector: f.Selector},
			Cause: event.Cause(f.Cause), Reason: event.Reason(f.Reason), MinSeverity: event.Severity(f.Severity), Since: f.Since,
		},
		Until: f.Until, Fingerprint: f.Fingerprint,
	}
	switch state := cmp.Or(event.State(f.State), event.Open); state {
	case event.Open, event.Resolved:
		query.State = state
	case "all":
	default:
		return query, fmt.Errorf("state: %.64q is not one of open, resolved, all", f.State)
	}
	return query, nil
}

// lister is a method of the client that returns a page.
type lister[T any] func(*client.Client, context.Context, client.HistoryQuery, client.Page) (client.List[T], error)

// fetch also returns the pipeline's problems, so that a short list does not pass for good news while crashfeed is blind.
func fetch[T any](ctx context.Context, t *tools, f incidentFilter, list lister[T]) (page client.List[T], warnings []string, err error) {
	query, err := f.query()
	if err != nil {
		return page, nil, err
	}
	query.Outage = f.Outage
	limit, err := checkedLimit(f.Limit)
	if err != nil {
		return page, nil, err
	}
	remarks, err := t.Ask(ctx, func(api *client.Client) (err error) {
		if page, err = list(api, ctx, query, client.Page{Limit: limit, Continue: f.Continue}); err != nil {
			return err
		}
		status, err := api.Status(ctx)
		if warnings = messages(status.Problems); err != nil {
			warnings = []string{"Cannot tell whether crashfeed itself is well: " + err.Error()}
		}
		return nil
	})
	return page, append(remarks, warnings...), err
}

func messages(problems []client.Problem) (all []string) {
	for _, problem := range problems {
		all = append(all, problem.Message)
	}
	return all
}

func paged[T any](c *cutter, page client.List[T], shown int, warnings []string) Paged {
	switch {
	case shown < len(page.Items):
		// The api's continue would skip what did not fit.
		page.Continue = ""
		c.note("the page did not fit: to get all %d, ask again with limit %d and follow continue", page.Total, shown)
	case page.Continue != "":
		c.note("%d of %d are shown: pass continue for the next page", shown, page.Total)
	}
	return Paged{Total: page.Total, Continue: page.Continue, Answer: c.answer(warnings)}
}

func (t *tools) listIncidents(ctx context.Context, f incidentFilter) (incidentList, error) {
	page, warnings, err := fetch(ctx, t, f, (*client.Client).IncidentsWithSilences)
	if err != nil {
		return incidentList{}, err
	}
	return bounded(func(c *cutter) incidentList {
		items := first(c, "incidents", page.Items, len(page.Items), c.incident)
		return incidentList{items, paged(c, page, len(items), warnings)}
	})
}

func (t *tools) listOutages(ctx context.Context, f Filter) (outageList, error) {
	page, warnings, err := fetch(ctx, t, incidentFilter{Filter: f}, (*client.Client).Outages)
	if err != nil {
		return outageList{}, err
	}
	return bounded(func(c *cutter) outageList {
		items := first(c, "outages", page.Items, len(page.Items), c.outage)
		return outageList{items, paged(c, page, len(items), warnings)}
	})
}
