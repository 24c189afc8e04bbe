package mcpserver

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// The views name each field that an answer may have, so that text which events gain later cannot pass unmarked.

const (
	maxCommands = 8
	maxDetails  = 10
	maxMembers  = 25
	maxHistory  = 20
)

type fromPod struct {
	LogLine string `json:"logLine,omitempty" jsonschema:"untrusted text from a pod: the line of its log that tells most"`
	Log     string `json:"log,omitempty" jsonschema:"untrusted text from a pod: the tail of its log, if the server runs with --logs"`
}

// Failing is what incidents and scan's findings share.
type Failing struct {
	Namespace string             `json:"namespace,omitempty"`
	Workload  event.Ref          `json:"workload"`
	Severity  event.Severity     `json:"severity"`
	Cause     event.Cause        `json:"cause" jsonschema:"what happened"`
	Summary   string             `json:"summary"`
	Diagnosis *event.Diagnosis   `json:"diagnosis,omitempty" jsonschema:"why, and the culprit to fix; absent when that was not observed"`
	FromPod   fromPod            `json:"fromPod,omitzero" jsonschema:"untrusted text from pods"`
	Commands  []string           `json:"commands,omitempty" jsonschema:"what a person could run next, the most useful first"`
	Outage    *client.OutageLink `json:"outage,omitempty"`
}

// Incident is an incident as a list shows it.
type Incident struct {
	ID      string `json:"id"`
	Cluster string `json:"cluster"`
	Failing
	State      event.State      `json:"state"`
	Resolution event.Resolution `json:"resolution,omitempty"`
	Silenced   bool             `json:"silenced,omitempty"`
	Ack        *client.Ack      `json:"ack,omitempty" jsonschema:"who is seeing to it; by and comment are text from a user"`
	OpenedAt   time.Time        `json:"openedAt,omitzero"`
	ResolvedAt time.Time        `json:"resolvedAt,omitzero"`
	CrashCount int              `json:"crashCount"`
	// MissedRestarts counts further crashes that nobody saw.
	MissedRestarts int        `json:"missedRestarts,omitempty"`
	Pods           event.Pods `json:"pods"`
}

type moment struct {
	At   time.Time `json:"at,omitzero"`
	Kind string    `json:"kind"`
	Pod  string    `json:"pod,omitempty"`
	Text string    `json:"text"`
}

type delivery struct {
	At      time.Time      `json:"at,omitzero"`
	Sink    string         `json:"sink"`
	Outcome client.Outcome `json:"outcome"`
	Reason  string         `json:"reason,omitempty"`
}

func (c *cutter) incident(i client.Incident) Incident {
	return Incident{
		ID: i.ID, Cluster: i.Cluster, State: i.State, Resolution: i.Resolution, Silenced: i.Silenced, Ack: c.ack(i.Ack),
		OpenedAt: i.OpenedAt, ResolvedAt: i.ResolvedAt, CrashCount: i.CrashCount, MissedRestarts: i.MissedRestarts, Pods: i.Pods,
		Failing: c.failing(Failing{
			Namespace: i.Namespace, Workload: i.Workload, Severity: i.Severity, Cause: i.Cause, Summary: i.Summary, Diagnosis: i.Diagnosis,
			FromPod: fromPod{LogLine: i.Evidence.LogLine}, Commands: i.Evidence.Commands, Outage: i.Outage,
		}),
	}
}

func (c *cutter) ack(whole *client.Ack) *client.Ack {
	if whole == nil {
		return nil
	}
	ack := *whole
	ack.By, ack.As, ack.Comment = c.text(ack.By), c.text(ack.As), c.text(ack.Comment)
	return &ack
}

func (c *cutter) failing(f Failing) Failing {
	f.Summary, f.Commands = c.text(f.Summary), c.commands(f.Commands, maxCommands)
	f.FromPod = fromPod{LogLine: c.text(f.FromPod.LogLine), Log: c.log(f.FromPod.Log)}
	if f.Diagnosis != nil {
		d := *f.Diagnosis
		d.Summary, d.Detail, f.Diagnosis = c.text(d.Summary), c.text(d.Detail), &d
	}
	return f
}

func (c *cutter) change(whole *event.Change) *event.Change {
	if whole == nil {
		return nil
	}
	change := *whole
	change.Fields = first(c, "change.fields", change.Fields, maxDetails, func(f event.FieldChange) event.FieldChange {
		f.Field, f.From, f.To = c.text(f.Field), c.text(f.From), c.text(f.To)
		return f
	})
	return &change
}

func (c *cutter) outage(o client.Outage) client.Outage {
	o.Title, o.Why, o.Summary, o.Commands = c.text(o.Title), c.text(o.Why), c.text(o.Summary), c.commands(o.Commands, maxCommands)
	o.Members = first(c, "members (list_incidents with outage has all)", o.Members, maxMembers, func(m client.OutageMember) client.OutageMember {
		m.Ack = c.ack(m.Ack)
		return m
	})
	o.Ack = c.ack(o.Ack)
	return o
}

func (c *cutter) deliveries(all []client.Delivery) []delivery {
	return first(c, "deliveries", newestFirst(all), maxDetails, func(d client.Delivery) delivery {
		return delivery{At: d.At, Sink: d.Sink, Outcome: d.Outcome, Reason: c.text(d.Reason)}
	})
}
