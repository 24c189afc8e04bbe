package server

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/view"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

// The most that one answer holds.
const (
	whyWorkloads = 20
	whyPods      = 20
	whyIncidents = 5
)

// inquiry gathers what is known under one reading of a selector. The name is that of a workload, or of one of its pods.
type inquiry struct {
	view    *view.View
	cluster string
	asked   selector.Workload
	found   []client.WhyWorkload
}

// inquire tries each reading of the name, and returns the one that exists.
func (s *Server) inquire(r *request) (*inquiry, error) {
	readings, err := selector.Parse(r.text("name"))
	if err != nil {
		return nil, httperr.Parameter("name", "%v", err)
	}
	tried := map[selector.Workload]*inquiry{}
	var failure error
	try := func(w selector.Workload) *inquiry {
		if tried[w] == nil {
			q := &inquiry{view: r.view, cluster: r.text("cluster"), asked: w}
			tried[w], failure = q, cmp.Or(failure, q.findInInventory(r.ctx), q.findInHistory(r.ctx), q.findInVerdicts(r.ctx))
		}
		return tried[w]
	}
	if selector.IsGlob(r.text("name") + r.namespace()) {
		return nil, httperr.Parameter("name", "must name one pod, workload or node, with no glob")
	}
	readings, err = readings.Resolve(func(w selector.Workload) (found []selector.Workload) {
		if w.Name == "" {
			return existing(r.ctx, r.view, r.text("cluster"), w)
		}
		for _, one := range try(w).found {
			found = append(found, selector.Of(one.Namespace, one.Workload))
		}
		return found
	}, r.namespace())
	if err != nil {
		return nil, httperr.Parameter("name", "%v", err)
	}
	q := try(readings[0])
	return q, failure
}

// mayBePod reports whether the name can be a pod's.
func (q *inquiry) mayBePod() bool { return q.asked.Kind == "" || q.asked.Kind == "Pod" }

func (s *Server) why(r *request) (client.Why, error) {
	q, err := s.inquire(r)
	if err != nil {
		return client.Why{}, err
	}
	silences, err := r.view.Mutes(r.ctx)
	if err != nil {
		return client.Why{}, err
	}
	status, err := r.view.Status(r.ctx)
	if err != nil {
		return client.Why{}, err
	}
	for i := range q.found {
		if err := q.complete(r.ctx, &q.found[i], silences); err != nil {
			return client.Why{}, err
		}
		q.found[i].Answer = conclude(q.found[i], len(status.Sinks) > 0) + annotationProblem(q.found[i])
	}
	why := client.Why{Namespace: q.asked.Namespace, Name: q.asked.Name, Workloads: orEmpty(q.found), Problems: status.Problems}
	why.Answer = concludeAll(why, status.Health)
	if len(q.found) == 0 && !r.view.SeesEverything() {
		why.Answer += " It may also be outside what you may see."
	}
	return why, nil
}

// note adds a workload once, and returns it. It returns nil for one that was not asked for, or is one too many.
func (q *inquiry) note(cluster, namespace string, workload event.Ref) *client.WhyWorkload {
	if q.cluster != "" && cluster != q.cluster {
		return nil
	}
	for i, w := range q.found {
		if w.Cluster == cluster && selector.Of(namespace, workload).Matches(w.Namespace, w.Workload) {
			return &q.found[i]
		}
	}
	if len(q.found) == whyWorkloads {
		return nil
	}
	q.found = append(q.found, client.WhyWorkload{
		Cluster: cluster, Namespace: namespace, Workload: workload,
		Pods: []client.Pod{}, Verdicts: []client.Verdict{}, Incidents: []client.WhyIncident{},
	})
	return &q.found[len(q.found)-1]
}

func (q *inquiry) findInInventory(ctx context.Context) error {
	queries := []inventory.Query{{Workload: q.asked}}
	if q.mayBePod() {
		queries = append(queries, inventory.Query{Name: q.asked.Name})
	}
	for _, query := range queries {
		query.Cluster, query.Namespaces, query.Sort, query.Limit = q.cluster, only(q.asked.Namespace), "name", whyPods*whyWorkloads
		list, err := q.view.Pods(ctx, query)
		if err != nil {
			return err
		}
		for _, pod := range list.Items {
			w := q.note(pod.Cluster, pod.Namespace, pod.Workload)
			if w != nil && len(w.Pods) < whyPods && !slices.ContainsFunc(w.Pods, func(p client.Pod) bool { return p.Name == pod.Name }) {
				w.Pods = append(w.Pods, pod)
			}
		}
	}
	return nil
}

// findInHistory finds workloads and pods that are gone.
func (q *inquiry) findInHistory(ctx context.Context) error {
	page := history.Page{Limit: whyWorkloads}
	incidents, err := q.view.Incidents(ctx, history.Filter{Cluster: q.cluster, Workload: selector.Selector{q.asked}}, page)
	if err != nil {
		return err
	}
	for _, i := range incidents.Items {
		q.note(i.Cluster, i.Namespace, i.Workload)
	}
	if !q.mayBePod() {
		return nil
	}
	crashes, err := q.view.Crashes(ctx, history.Filter{Cluster: q.cluster, Namespaces: only(q.asked.Namespace), Pod: q.asked.Name}, page)
	for _, c := range crashes.Items {
		q.note(c.Cluster, c.Namespace, c.Workload)
	}
	return err
}

// findInVerdicts also finds a pod that left in silence: controllers name a pod after its workload, with one or two suffixes.
func (q *inquiry) findInVerdicts(ctx context.Context) error {
	name := q.asked.Name
	for range 3 {
		records, err := q.view.Verdicts(ctx, q.asked.Namespace, name)
		if err != nil {
			return err
		}
		for _, r := range records {
			hadPod := slices.ContainsFunc(r.Recent, func(v record.Verdict) bool { return v.Pod == q.asked.Name })
			if q.asked.Matches(r.Namespace, r.Workload) || q.mayBePod() && hadPod {
				q.note(r.Cluster, r.Namespace, r.Workload)
			}
		}
		name = name[:max(strings.LastIndex(name, "-"), 0)]
		if name == "" || len(q.found) > 0 {
			break
		}
	}
	return nil
}

// complete adds a workload's verdicts, incidents and deliveries.
func (q *inquiry) complete(ctx context.Context, w *client.WhyWorkload, silences view.Mutes) error {
	records, err := q.view.Verdicts(ctx, w.Namespace, w.Workload.Name)
	if err != nil {
		return err
	}
	for _, r := range records {
		if r.Cluster == w.Cluster && r.Workload.Kind == w.Workload.Kind {
			for _, a := range r.Annotations {
				w.Annotations = append(w.Annotations, client.Annotation(a))
			}
		}
		for _, v := range r.Recent {
			concerned := w.Workload.Name == q.asked.Name || cmp.Or(v.Pod, q.asked.Name) == q.asked.Name
			if concerned && r.Cluster == w.Cluster && r.Workload.Kind == w.Workload.Kind {
				w.Verdicts = append(w.Verdicts, client.Verdict(v))
			}
		}
	}
	slices.SortStableFunc(w.Verdicts, func(a, b client.Verdict) int { return a.At.Compare(b.At) })

	filter := history.Filter{Cluster: w.Cluster, Workload: selector.Selector{selector.Of(w.Namespace, w.Workload)}}
	incidents, err := q.view.Incidents(ctx, filter, history.Page{Limit: whyIncidents})
	if err != nil {
		return err
	}
	outages, err := q.view.Grouping(ctx, nil)
	if err != nil {
		return err
	}
	acks, err := q.view.Acks(ctx)
	if err != nil {
		return err
	}
	for _, incident := range incidents.Items {
		deliveries, err := q.view.Deliveries(ctx, &incident)
		if err != nil {
			return err
		}
		// A silence that began after an incident's end explains nothing about it.
		touching := slices.DeleteFunc(silences.Touching(&incident), func(s client.Silence) bool {
			return incident.State != event.Open && s.StartsAt.After(incident.ResolvedAt)
		})
		w.Incidents = append(w.Incidents, client.WhyIncident{
			Incident: incident, Outage: outages.Link(incident.ID), Ack: acks.Of(&incident), Deliveries: orEmpty(deliveries),
			Silenced: len(silences.Muting(&incident)) > 0, Silences: touching,
		})
	}
	return nil
}
