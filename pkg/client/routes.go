package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// maxPageSize is the largest page that the api serves.
const maxPageSize = 1000

// Page asks for a part of a list. The zero value is the first 100 items.
type Page struct {
	Limit    int
	Continue string
}

// Scope narrows a request to some workloads. In this and the other queries, an empty field selects everything.
type Scope struct {
	Cluster string
	// Namespace is one name, or several with commas between them.
	Namespace string
	// Workload is NAME, NAMESPACE/NAME, KIND/NAME or NAMESPACE/KIND/NAME.
	Workload      string
	LabelSelector string
}

func (s Scope) values() url.Values {
	return url.Values{"cluster": {s.Cluster}, "namespace": {s.Namespace}, "workload": {s.Workload}, "labelSelector": {s.LabelSelector}}
}

// Filter selects incidents, crashes or events.
type Filter struct {
	Scope
	Cause event.Cause
	// Reason is that of the diagnosis. The api refuses one that it does not know.
	Reason      event.Reason
	MinSeverity event.Severity
	// Since is an RFC 3339 time, or an age such as "1h" or "7d".
	Since string
}

func (f Filter) values() url.Values {
	v := f.Scope.values()
	v.Set("cause", string(f.Cause))
	v.Set("reason", string(f.Reason))
	v.Set("severity", string(f.MinSeverity))
	v.Set("since", f.Since)
	return v
}

// HistoryQuery selects incidents, outages or crashes.
type HistoryQuery struct {
	Filter
	State       event.State
	Fingerprint string
	// Until is written like Since.
	Until string
	// Outage is for incidents only: the id of any member of one, or NoOutage.
	Outage string
}

func (q HistoryQuery) values() url.Values {
	v := q.Filter.values()
	v.Set("state", string(q.State))
	v.Set("fingerprint", q.Fingerprint)
	v.Set("until", q.Until)
	v.Set("outage", q.Outage)
	return v
}

// PodQuery selects pods. Sort is one of the orders in the api's OpenAPI file; the default is newest first.
type PodQuery struct {
	Scope
	Name, Node, Status, Sort string
}

func list[T any](ctx context.Context, c *Client, path string, query url.Values, page Page) (List[T], error) {
	if page.Limit != 0 {
		query.Set("limit", strconv.Itoa(page.Limit))
	}
	query.Set("continue", page.Continue)
	return fetch[List[T]](ctx, c, request{path: path, query: query})
}

// Collect joins the pages of a list until it has limit items, or all of them if limit is 0.
func Collect[T any](limit int, next func(Page) (List[T], error)) (List[T], error) {
	all := List[T]{Items: []T{}}
	for {
		size := maxPageSize
		if limit > 0 {
			size = min(size, limit-len(all.Items))
		}
		page, err := next(Page{Limit: size, Continue: all.Continue})
		if err != nil {
			return List[T]{}, err
		}
		all = List[T]{Items: append(all.Items, page.Items...), Total: page.Total, Continue: page.Continue}
		if all.Continue == "" || limit > 0 && len(all.Items) >= limit {
			return all, nil
		}
	}
}

// item is the path of one item, whatever its id holds.
func item(collection, id string) string {
	return collection + "/" + strings.ReplaceAll(url.PathEscape(id), ".", "%2E")
}

// Incidents lists incidents, newest first.
func (c *Client) Incidents(ctx context.Context, query HistoryQuery, page Page) (List[event.Incident], error) {
	return list[event.Incident](ctx, c, "incidents", query.values(), page)
}

// IncidentsWithSilences is Incidents, and also says which are silenced and which are in an outage.
func (c *Client) IncidentsWithSilences(ctx context.Context, query HistoryQuery, page Page) (List[Incident], error) {
	return list[Incident](ctx, c, "incidents", query.values(), page)
}

// Incident returns one incident with its timeline.
func (c *Client) Incident(ctx context.Context, id string) (IncidentDetail, error) {
	return c.IncidentWhere(ctx, id, "")
}

// IncidentWhere is Incident with only what came from the pods that a label selector selects.
func (c *Client) IncidentWhere(ctx context.Context, id, labelSelector string) (IncidentDetail, error) {
	return fetch[IncidentDetail](ctx, c, request{path: item("incidents", id), query: url.Values{"labelSelector": {labelSelector}}})
}

// Outages lists the outages of which any member matches, newest first. The query's State is the outage's own.
func (c *Client) Outages(ctx context.Context, query HistoryQuery, page Page) (List[Outage], error) {
	return list[Outage](ctx, c, "outages", query.values(), page)
}

// Outage returns the outage that an incident is a member of, among the pods that a label selector selects. That may be empty.
func (c *Client) Outage(ctx context.Context, memberID, labelSelector string) (Outage, error) {
	return fetch[Outage](ctx, c, request{path: item("outages", memberID), query: url.Values{"labelSelector": {labelSelector}}})
}

// Crashes lists crashes, newest first.
func (c *Client) Crashes(ctx context.Context, query HistoryQuery, page Page) (List[Crash], error) {
	return list[Crash](ctx, c, "crashes", query.values(), page)
}

// Pods lists the pod inventory.
func (c *Client) Pods(ctx context.Context, query PodQuery, page Page) (List[Pod], error) {
	v := query.values()
	v.Set("name", query.Name)
	v.Set("node", query.Node)
	v.Set("status", query.Status)
	v.Set("sort", query.Sort)
	return list[Pod](ctx, c, "pods", v, page)
}

// Claims lists the PersistentVolumeClaims that pods use. Cluster and namespace may be empty.
func (c *Client) Claims(ctx context.Context, cluster, namespace string, page Page) (List[Claim], error) {
	return list[Claim](ctx, c, "claims", url.Values{"cluster": {cluster}, "namespace": {namespace}}, page)
}

// Why explains what was, or was not, reported about a pod, workload or node. The name is written like Scope.Workload.
// Cluster and namespace may be empty.
func (c *Client) Why(ctx context.Context, cluster, namespace, name string) (Why, error) {
	return fetch[Why](ctx, c, request{path: "why", query: url.Values{"cluster": {cluster}, "namespace": {namespace}, "name": {name}}})
}

// Status returns the health of the pipeline.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return fetch[Status](ctx, c, request{path: "status"})
}

// Instance asks whether this api is a demo's. It does not send the token.
func (c *Client) Instance(ctx context.Context) (Instance, error) {
	return fetch[Instance](ctx, &Client{root: c.root, http: c.http}, request{path: "instance"})
}

// Silences lists the active silences, and those that have expired if asked.
func (c *Client) Silences(ctx context.Context, expiredToo bool, page Page) (List[Silence], error) {
	query := url.Values{}
	if expiredToo {
		query.Set("state", "all")
	}
	return list[Silence](ctx, c, "silences", query, page)
}

// AddSilence starts a silence.
func (c *Client) AddSilence(ctx context.Context, silence SilenceRequest) (Silence, error) {
	body, err := json.Marshal(silence)
	if err != nil {
		return Silence{}, err
	}
	return fetch[Silence](ctx, c, request{method: http.MethodPost, path: "silences", body: body})
}

// ExpireSilence ends a silence now.
func (c *Client) ExpireSilence(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, item("silences", id))
}

// DeadLetters lists what one sink refused, or what any did if sink is empty.
func (c *Client) DeadLetters(ctx context.Context, sink string, page Page) (List[DeadLetter], error) {
	return list[DeadLetter](ctx, c, "dead-letters", url.Values{"sink": {sink}}, page)
}

// ResendDeadLetter is Resend without its result. No error says only that the request was taken.
func (c *Client) ResendDeadLetter(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodPost, item("dead-letters", id)+"/resend")
}

// Resend has the emitter try a dead letter again, with the others of its incident at its sink, and waits a few seconds for the result.
func (c *Client) Resend(ctx context.Context, id string) (ResendResult, error) {
	return fetch[ResendResult](ctx, c, request{method: http.MethodPost, path: item("dead-letters", id) + "/resend"})
}

// DropDeadLetter deletes a dead letter.
func (c *Client) DropDeadLetter(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, item("dead-letters", id))
}
