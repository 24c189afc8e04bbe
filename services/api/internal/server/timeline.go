package server

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
)

func detail(story history.Story, deliveries []client.Delivery, acks []client.TimelineEntry) client.IncidentDetail {
	incident := story.Incident
	var timeline []client.TimelineEntry
	var previous *event.Incident
	crashes := 0
	for _, e := range story.Events {
		entry := client.TimelineEntry{At: e.Time, Kind: client.TimelineKind(e.Type.Kind()), EventID: e.ID, Crash: e.Crash}
		if e.Crash != nil {
			entry.At, entry.Text = e.Crash.EndedAt(e.Time), crashText(e.Crash)
			crashes++
		} else {
			entry.Text = incidentText(e, previous) + diagnosisText(e.Incident, previous)
			previous = e.Incident
		}
		timeline = append(timeline, entry)
	}
	if !slices.ContainsFunc(story.Events, func(e event.Event) bool { return e.Type == event.TypeOpened }) {
		timeline = slices.Insert(timeline, 0, client.TimelineEntry{At: incident.OpenedAt, Kind: client.TimelineOpened, Text: "Opened."})
	}
	for _, note := range allNotes(story) {
		timeline = append(timeline, client.TimelineEntry{At: note.At, Kind: client.TimelineNote, Text: note.Text})
	}
	timeline = append(timeline, acks...)
	for _, d := range deliveries {
		timeline = append(timeline, client.TimelineEntry{
			At: d.At, Kind: client.TimelineDelivery, Text: deliveryText(d), EventID: d.EventID, Delivery: &d,
		})
	}
	slices.SortStableFunc(timeline, func(a, b client.TimelineEntry) int { return a.At.Compare(b.At) })
	return client.IncidentDetail{
		Incident: incident, Partial: story.Partial,
		Timeline: timeline, OmittedCrashes: max(incident.CrashCount-crashes, 0), Deliveries: orEmpty(deliveries),
	}
}

// allNotes joins the notes of every version, since each holds only the latest.
func allNotes(story history.Story) []event.Note {
	notes := slices.Clone(story.Incident.Notes)
	for _, e := range story.Events {
		if e.Incident != nil {
			notes = append(notes, e.Incident.Notes...)
		}
	}
	slices.SortFunc(notes, func(a, b event.Note) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Text, b.Text)) })
	return slices.CompactFunc(notes, func(a, b event.Note) bool { return a.At.Equal(b.At) && a.Text == b.Text })
}

func crashText(c *event.Crash) string {
	facts := []string{string(c.Cause)}
	if c.ExitCode != nil {
		facts = append(facts, fmt.Sprint("exit ", *c.ExitCode))
	}
	if c.Signal != "" {
		facts = append(facts, c.Signal)
	}
	if c.MissedRestarts > 0 {
		facts = append(facts, fmt.Sprintf("%d more unseen", c.MissedRestarts))
	}
	return fmt.Sprintf("Container %s of %s crashed: %s.", c.Container, c.Pod, strings.Join(facts, ", "))
}

func incidentText(e event.Event, previous *event.Incident) string {
	now := e.Incident
	switch {
	case e.Type == event.TypeOpened:
		return fmt.Sprintf("Opened as %s. %s", now.Severity, now.Summary)
	case now.Resolution == event.Unwatched:
		return "Ended, because it is no longer watched. It may still be failing."
	case e.Type == event.TypeResolved:
		return fmt.Sprintf("Resolved: %s.", now.Resolution)
	case previous != nil && now.DownAgain > previous.DownAgain:
		return "Down again, with no ready pod. " + now.Summary
	case previous != nil && now.Severity != previous.Severity:
		return fmt.Sprintf("Raised to %s. %s", now.Severity, now.Summary)
	}
	return "Updated. " + now.Summary
}

// diagnosisText is empty unless the reason or the culprit is new.
func diagnosisText(now, previous *event.Incident) string {
	d := now.Diagnosis
	if d == nil || previous != nil && previous.Diagnosis != nil && previous.Diagnosis.Reason == d.Reason && previous.Diagnosis.Culprit == d.Culprit {
		return ""
	}
	return fmt.Sprintf(" Diagnosed as %s of %s.", d.Reason, d.Culprit)
}

var deliveryPhrases = map[client.Outcome]string{
	client.Delivered: "Sent %s to %s",
	client.Digested:  "Sent %s to %s in a digest",
	client.Folded:    "Folded %s into its outage at %s",
	client.Retrying:  "Could not yet send %s to %s",
	client.Held:      "Held %s back from %s",
	client.Silenced:  "Silenced %s for %s",
	client.Unrouted:  "Did not route %s to %s",
	client.Dead:      "Gave up sending %s to %s",
}

var eventNouns = map[event.Type]string{
	event.TypeCrash: "a crash", event.TypeOpened: "the opening", event.TypeUpdated: "an update", event.TypeResolved: "the resolution",
}

func deliveryText(d client.Delivery) string {
	where := strings.TrimSpace(d.Sink + " " + d.Channel)
	switch {
	case d.Outcome == client.Acknowledged:
		return asSentence("Held an update or reminder back from " + where + ", as it was " + d.Reason)
	case d.Outcome == client.Dropped:
		return asSentence("A dead letter for " + where + " was dropped " + d.Reason)
	case d.Outcome == client.Delivered && d.EventType == "" && d.Reason != "":
		return "Passed " + d.Reason + " on to " + where + "."
	}
	phrase := cmp.Or(deliveryPhrases[d.Outcome], "Did not send %s to %s")
	sentence := fmt.Sprintf(phrase, cmp.Or(eventNouns[d.EventType], "a notice"), where)
	if d.Reason != "" {
		sentence += ": " + strings.TrimSuffix(d.Reason, ".")
	}
	if d.MayHaveArrived {
		sentence += ". It may have arrived all the same"
	}
	return sentence + "."
}
