package view

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

var (
	// A reason for not routing quotes the sink's route. These kinds of reason quote no name.
	namelessRoute = regexp.MustCompile(`^(severity |cause |reason |it has no reason|it was failing before )`)
	namedSilence  = regexp.MustCompile(`\bsilence (\S+) by `)
)

// Deliveries returns what each sink did about an incident that came from this view.
func (v *View) Deliveries(ctx context.Context, incident *event.Incident) ([]client.Delivery, error) {
	if !v.sees(incident.Cluster, incident.Namespace) {
		return nil, nil
	}
	all, err := v.from.Ledger.History(ctx, incident)
	if err != nil || len(all) == 0 || v.SeesEverything() {
		return all, err
	}
	var silences []client.Silence
	if slices.ContainsFunc(all, func(d client.Delivery) bool { return d.Outcome == client.Silenced }) {
		if silences, err = v.Silences(ctx); err != nil {
			return nil, err
		}
	}
	var seen []client.Delivery
	for _, d := range all {
		if d, ok := v.concealDelivery(d, silences); ok {
			seen = append(seen, d)
		}
	}
	if len(seen) == 0 {
		// An empty list would read as if the emitter had yet to decide.
		seen = []client.Delivery{{
			At: incident.OpenedAt, Sink: "any sink", IncidentID: incident.ID, EventType: event.TypeOpened,
			Outcome: client.Unrouted, Reason: "no route selects it",
		}}
	}
	return seen, nil
}

// concealDelivery takes out what tells of others' routes, incidents and silences. It is false for a sink that serves only others.
func (v *View) concealDelivery(d client.Delivery, seen []client.Silence) (client.Delivery, bool) {
	switch d.Outcome {
	case client.Unrouted:
		if strings.HasPrefix(d.Reason, "exclude:") {
			d.Reason = "the sink excludes it"
			return d, true
		}
		return d, namelessRoute.MatchString(d.Reason)
	case client.Folded:
		if !v.from.History.Has(d.FoldedInto, v.caller.Sees()) {
			d.FoldedInto, d.Reason = "", "on the page of an outage"
		}
	case client.Digested:
		d.Reason = "" // It counts the others.
	case client.Silenced:
		for _, named := range namedSilence.FindAllStringSubmatch(d.Reason, -1) {
			if !slices.ContainsFunc(seen, func(s client.Silence) bool { return s.ID == named[1] }) {
				d.Reason = widerSilence
			}
		}
	}
	return d, true
}
