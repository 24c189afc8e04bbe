package server

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func concludeAll(why client.Why, health client.Health) string {
	var answer string
	switch len(why.Workloads) {
	case 0:
		answer = "Nothing is known of a pod or workload by that name. It may be misspelt, long gone, or in a namespace that is not watched."
		if why.Namespace == "" {
			answer += " A node is known only once it has had an incident."
		}
	case 1:
		answer = why.Workloads[0].Answer
	default:
		answer = fmt.Sprintf("%d workloads go by that name, each with its own answer.", len(why.Workloads))
	}
	if health != client.Healthy {
		answer += fmt.Sprintf(" crashfeed is %s, so this may be out of date.", health)
	}
	return answer
}

// conclude speaks of what matters most now: an open incident, an ignore rule, or whatever happened last.
func conclude(w client.WhyWorkload, anySink bool) string {
	var incident *client.WhyIncident
	var verdict *client.Verdict
	if len(w.Incidents) > 0 {
		incident = &w.Incidents[0]
	}
	if len(w.Verdicts) > 0 {
		verdict = &w.Verdicts[len(w.Verdicts)-1]
	}
	ignored := slices.IndexFunc(w.Pods, func(pod client.Pod) bool { return pod.Ignored != "" })
	switch {
	case incident != nil && incident.State == event.Open && !incident.RecoveringSince.IsZero():
		return fmt.Sprintf("It is well again, and its incident for %s ends if it stays so. %s%s", failure(incident), whoWasTold(incident, anySink), whatMutes(incident))
	case incident != nil && incident.State == event.Open:
		return fmt.Sprintf("An incident is open for %s. %s%s", failure(incident), whoWasTold(incident, anySink), whatMutes(incident)+whatAckHolds(incident))
	case ignored >= 0:
		return fmt.Sprintf("Nobody is told, because it is ignored by %s.", w.Pods[ignored].Ignored)
	case incident != nil && incident.Resolution == event.Ignored && verdict != nil && strings.HasPrefix(verdict.Rule, "ignored by "):
		return fmt.Sprintf("Its last incident, for %s, ended as ignored. What was last seen is %s.", failure(incident), verdict.Rule)
	case incident != nil && (verdict == nil || !verdict.At.After(incident.ResolvedAt)):
		return fmt.Sprintf("Its last incident, for %s, ended as %s. %s", failure(incident), incident.Resolution, whoWasTold(incident, anySink)+whatAckHolds(incident))
	case verdict != nil:
		return fmt.Sprintf("No incident is open. Last seen: %s. Rule: %s.", strings.TrimSuffix(verdict.Seen, "."), strings.TrimSuffix(verdict.Rule, "."))
	case len(w.Pods) == 0:
		return "It is watched, and has no pod now. Nothing has happened to it that counts as a failure."
	}
	return "Nothing has happened to it that counts as a failure."
}

// annotationProblem goes after the conclusion, since whoever asks may have counted on that annotation.
func annotationProblem(w client.WhyWorkload) string {
	for _, a := range w.Annotations {
		if a.Problem != "" {
			return " " + a.Problem
		}
	}
	return ""
}

// failure leads with the diagnosis, and names the culprit if that is not the workload itself.
func failure(incident *client.WhyIncident) string {
	d := incident.Diagnosis
	if d == nil {
		return string(incident.Cause)
	}
	if d.Culprit == incident.AsCulprit() {
		return fmt.Sprintf("%s (%s)", d.Reason, incident.Cause)
	}
	return fmt.Sprintf("%s of %s (%s)", d.Reason, d.Culprit, incident.Cause)
}

func whatMutes(incident *client.WhyIncident) string {
	switch {
	case incident.Silenced:
		return " It is silenced."
	case len(incident.Silences) > 0:
		return " Silences cover only some of its causes, containers or pods, so it is not silenced."
	}
	return ""
}

// whoWasTold names the sinks that announced the incident, and for each other one its latest reason.
func whoWasTold(incident *client.WhyIncident, anySink bool) string {
	bySink := map[string][]client.Delivery{}
	for _, d := range incident.Deliveries {
		// Passing an ack on tells of no event, and is no message of the incident's own.
		if d.EventType != "" {
			bySink[d.Sink] = append(bySink[d.Sink], d)
		}
	}
	var told, folded, sentences []string
	var foldedInto string
	for _, sink := range slices.Sorted(maps.Keys(bySink)) {
		deliveries := bySink[sink]
		// A crash that got through does not say that the incident did.
		if news := slices.DeleteFunc(slices.Clone(deliveries), isOfCrash); len(news) > 0 {
			deliveries = news
		}
		last := deliveries[len(deliveries)-1]
		if fold := foldOf(deliveries); fold != nil {
			folded, foldedInto = append(folded, sink), fold.FoldedInto
			continue
		}
		if slices.ContainsFunc(deliveries, arrived) {
			told = append(told, sink)
			if last.EventType == event.TypeResolved && (last.Outcome == client.Retrying || last.Outcome == client.Dead) {
				ends := slices.DeleteFunc(slices.Clone(deliveries), func(d client.Delivery) bool { return d.EventType != event.TypeResolved })
				sentences = append(sentences, notTold(" of the end", last, ends))
			}
			continue
		}
		// A resolve is skipped because the incident was never announced, so the delivery before it has the real reason.
		if last.Outcome == client.Skipped && len(deliveries) > 1 {
			last = deliveries[len(deliveries)-2]
		}
		sentences = append(sentences, notTold("", last, deliveries))
	}
	if len(folded) > 0 {
		sentences = slices.Insert(sentences, 0, notPaged(folded, incident.Outage, foldedInto))
	}
	if len(told) > 0 {
		sentences = slices.Insert(sentences, 0, "Told: "+strings.Join(told, ", ")+".")
	}
	switch {
	case len(sentences) > 0:
		return strings.Join(sentences, " ")
	case anySink:
		return "No sink has recorded a decision on it."
	}
	return "Nobody was told, because no sink is set up."
}

// foldOf returns the delivery by which one sink folded the incident. It is nil if the sink announced it by itself, before or since.
func foldOf(deliveries []client.Delivery) *client.Delivery {
	var fold *client.Delivery
	for _, d := range deliveries {
		switch {
		case d.Outcome == client.Folded:
			fold = &d
		case arrived(d) && d.EventType != event.TypeResolved:
			return nil
		case (d.Outcome == client.Retrying || d.Outcome == client.Dead) && d.EventType != event.TypeResolved:
			fold = nil
		}
	}
	return fold
}

// notPaged can do without the outage, which is gone once the incident proves to have another root or the other members have expired.
func notPaged(sinks []string, outage *client.OutageLink, page string) string {
	sentence := "No page or message of its own at " + strings.Join(sinks, ", ") + ", because it "
	if outage == nil {
		sentence += "was part of an outage."
	} else {
		sentence += "is part of the outage of " + outage.Root.String() + "."
	}
	if page != "" {
		sentence += " It was folded into the one for incident " + page + "."
	}
	return sentence
}

func isOfCrash(d client.Delivery) bool { return d.EventType == event.TypeCrash }

func arrived(d client.Delivery) bool {
	return d.Outcome == client.Delivered || d.Outcome == client.Digested
}

// notTold gives the reason in d, and does not say "not" if any of the attempts timed out.
func notTold(what string, d client.Delivery, attempts []client.Delivery) string {
	reason := strings.TrimSuffix(string(d.Outcome)+": "+d.Reason, ": ")
	if slices.ContainsFunc(attempts, func(d client.Delivery) bool { return d.MayHaveArrived }) {
		return fmt.Sprintf("Perhaps told%s: %s (%s). A send got no answer in time and may have arrived; if the service is slow, raise the sink's timeout.",
			what, d.Sink, reason)
	}
	return fmt.Sprintf("Not told%s: %s (%s).", what, d.Sink, reason)
}
