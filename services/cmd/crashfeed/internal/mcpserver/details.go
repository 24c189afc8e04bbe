package mcpserver

import (
	"context"
	"errors"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

type incidentQuery struct {
	ID       string `json:"id" jsonschema:"from list_incidents, or an incidentID from list_outages"`
	Selector string `json:"selector,omitempty" jsonschema:"a label selector: only what came from those pods"`
}

type incidentDetail struct {
	Incident
	Hint        string        `json:"hint,omitempty"`
	Fingerprint string        `json:"fingerprint,omitempty" jsonschema:"the same for the same bug in any pod"`
	SeenBefore  string        `json:"seenBefore,omitempty" jsonschema:"when an earlier incident had the same bug, and how it ended"`
	Change      *event.Change `json:"change,omitempty" jsonschema:"what the latest rollout changed; it is to blame only if it has undo or advice"`
	Failures    []moment      `json:"failures"`
	Events      []moment      `json:"events" jsonschema:"Kubernetes Events"`
	Timeline    []moment      `json:"timeline" jsonschema:"newest first"`
	Answer
}

func (t *tools) getIncident(ctx context.Context, q incidentQuery) (incidentDetail, error) {
	if q.ID == "" {
		return incidentDetail{}, errors.New("id: is empty")
	}
	var found client.IncidentDetail
	remarks, err := t.Ask(ctx, func(api *client.Client) (err error) {
		found, err = api.IncidentWhere(ctx, q.ID, q.Selector)
		return err
	})
	if err != nil {
		return incidentDetail{}, err
	}
	return bounded(func(c *cutter) incidentDetail {
		evidence := found.Evidence
		d := incidentDetail{
			Incident: c.incident(client.Incident{Incident: found.Incident, Outage: found.Outage, Ack: found.Ack, Silenced: found.Silenced}),
			Hint:     c.text(evidence.Hint), Fingerprint: evidence.Fingerprint, Change: c.change(evidence.Change),
			Failures: first(c, "failures", found.Failures, maxDetails, func(f event.Failure) moment {
				return moment{At: f.At, Kind: string(f.Cause), Pod: f.Pod, Text: c.text(f.Summary)}
			}),
			Events: first(c, "events", evidence.Events, maxDetails, func(e event.KubeEvent) moment {
				return moment{At: e.At, Kind: c.text(e.Reason), Text: c.text(e.Message)}
			}),
			Timeline: first(c, "timeline", newestFirst(found.Timeline), maxHistory, func(e client.TimelineEntry) moment {
				return moment{At: e.At, Kind: string(e.Kind), Text: c.text(e.Text)}
			}),
		}
		if found.SeenBefore != nil {
			d.SeenBefore = c.text(found.SeenBefore.Summary)
		}
		if t.Logs {
			d.FromPod.Log = c.log(evidence.Log)
		}
		if found.OmittedCrashes > 0 {
			c.note("timeline: %d earlier crashes are left out", found.OmittedCrashes)
		}
		d.Answer = c.answer(remarks)
		return d
	})
}

type whyQuery struct {
	Name      string `json:"name" jsonschema:"a pod, workload or node, as [NAMESPACE/][KIND/]NAME"`
	Namespace string `json:"namespace,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
}

type whyAnswer struct {
	Conclusion string        `json:"answer"`
	Workloads  []whyWorkload `json:"workloads"`
	Answer
}

type whyWorkload struct {
	Cluster   string           `json:"cluster"`
	Namespace string           `json:"namespace,omitempty"`
	Workload  event.Ref        `json:"workload"`
	Answer    string           `json:"answer"`
	Pods      []whyPod         `json:"pods"`
	Verdicts  []client.Verdict `json:"verdicts" jsonschema:"what was seen and the rule that judged it, newest first"`
	Incidents []whyIncident    `json:"incidents"`
}

type whyPod struct {
	Name    string `json:"name"`
	Status  string `json:"status"`
	Ready   string `json:"ready"`
	Ignored string `json:"ignoredBy,omitempty"`
}

type whyIncident struct {
	Incident
	Deliveries []delivery `json:"deliveries" jsonschema:"what each sink did about it"`
}

func (t *tools) why(ctx context.Context, q whyQuery) (whyAnswer, error) {
	var found client.Why
	remarks, err := t.Ask(ctx, func(api *client.Client) (err error) {
		found, err = api.Why(ctx, q.Cluster, q.Namespace, q.Name)
		return err
	})
	if err != nil {
		return whyAnswer{}, err
	}
	remarks = append(remarks, messages(found.Problems)...)
	return bounded(func(c *cutter) whyAnswer {
		why := whyAnswer{Conclusion: c.text(found.Answer), Workloads: first(c, "workloads", found.Workloads, maxDetails, c.whyWorkload)}
		why.Answer = c.answer(remarks)
		return why
	})
}

func (c *cutter) whyWorkload(w client.WhyWorkload) whyWorkload {
	return whyWorkload{
		Cluster: w.Cluster, Namespace: w.Namespace, Workload: w.Workload, Answer: c.text(w.Answer),
		Pods: first(c, "pods", w.Pods, maxDetails, func(p client.Pod) whyPod {
			return whyPod{Name: p.Name, Status: c.text(p.Status), Ready: p.Ready, Ignored: c.text(p.Ignored)}
		}),
		Verdicts: first(c, "verdicts", newestFirst(w.Verdicts), maxHistory, func(v client.Verdict) client.Verdict {
			v.Seen, v.Rule = c.text(v.Seen), c.text(v.Rule)
			return v
		}),
		Incidents: first(c, "incidents", w.Incidents, maxDetails, func(i client.WhyIncident) whyIncident {
			return whyIncident{c.incident(client.Incident{Incident: i.Incident, Outage: i.Outage, Ack: i.Ack, Silenced: i.Silenced}), c.deliveries(i.Deliveries)}
		}),
	}
}
