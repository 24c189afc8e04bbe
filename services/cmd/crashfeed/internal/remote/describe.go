package remote

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
)

// describeIncident says what, where and how bad; then why; then what to do.
func describeIncident(p *render.Printer, detail client.IncidentDetail) {
	incident, evidence := detail.Incident, detail.Evidence
	p.Line(render.Cell{Text: incident.Path(), Colour: render.Bold}, render.Cell{Text: render.Headline(incident.LatestCause(), incident.Diagnosis), Colour: incidentColour(incident)},
		render.Cell{Text: fmt.Sprintf("· %s · %d/%d ready", incident.Cluster, incident.Pods.Ready, incident.Pods.Total)})
	if why := diagnosisOf(incident).Summary; why != "" {
		p.Line(render.Cell{Text: why})
	}
	p.Line(render.Cell{Text: incident.Summary})
	if detail.Outage != nil {
		p.Line(render.Cell{Text: memberOf(detail.Outage)})
	}
	if detail.SeenBefore != nil {
		p.Line(render.Cell{Text: detail.SeenBefore.Summary})
	}
	p.Heading("Incident " + incident.ID)
	p.Fields(append(incidentFields(incident), render.Field{Name: "Ack", Value: render.Ack(detail.Ack)})...)
	render.Section(p, "Silenced by", detail.Silences, silenceColumns(p.Wide))
	render.Section(p, "Failing pods, by their labels", incident.Parts, []render.Column[event.Part]{
		{Title: "LABELS", Text: func(part event.Part) string { return render.OrNone(ownLabels(part, incident.Labels)) }},
		{Title: "PODS", Text: func(part event.Part) string { return render.OrNone(strings.Join(part.Examples, ",")) }},
		{Title: "CAUSE", Text: func(part event.Part) string { return render.Headline(part.Cause, part.Diagnosis) }},
		{Title: "CRASHES", Text: func(part event.Part) string { return crashes(part.CrashCount, part.MissedRestarts) }},
		{Title: "SUMMARY", Text: func(part event.Part) string { return render.Explanation(part.Summary, part.Diagnosis) }},
	})

	if change := evidence.Change; change != nil {
		title := fmt.Sprintf("Change from revision %s to %s", change.PreviousRevision, change.Revision)
		if change.OnlyNewRevisionFailing {
			title += " (which is to blame)"
		}
		render.Section(p, title, change.Fields, []render.Column[event.FieldChange]{
			{Title: "CONTAINER", Text: func(f event.FieldChange) string { return render.OrNone(f.Container) }},
			{Title: "FIELD", Text: func(f event.FieldChange) string { return f.Field }},
			{Title: "FROM", Text: func(f event.FieldChange) string { return render.OrNone(f.From) }},
			{Title: "TO", Text: func(f event.FieldChange) string { return render.OrNone(f.To) }},
		})
	}
	render.Section(p, "Kubernetes Events", evidence.Events, []render.Column[event.KubeEvent]{
		{Text: func(e event.KubeEvent) string { return e.Reason }},
		{Text: func(e event.KubeEvent) string { return fmt.Sprintf("x%d", e.Count) }},
		{Text: func(e event.KubeEvent) string { return e.Message }},
	})
	if evidence.Log != "" {
		p.Heading("Log")
		p.Block(evidence.Log)
	}
	title := "Timeline"
	if detail.OmittedCrashes > 0 {
		title += fmt.Sprintf(" (without %d earlier crashes)", detail.OmittedCrashes)
	}
	render.Section(p, title, detail.Timeline, []render.Column[client.TimelineEntry]{
		{Text: func(e client.TimelineEntry) string { return render.Time(e.At) }},
		{Text: func(e client.TimelineEntry) string { return string(e.Kind) }},
		{Text: func(e client.TimelineEntry) string { return e.Text }},
	})
	// After the end, a rollback would undo whatever mended it.
	if incident.State != event.Resolved {
		render.Section(p, "Next", evidence.Commands, []render.Column[string]{{Text: func(command string) string { return command }}})
	}
}

func memberOf(o *client.OutageLink) string {
	return fmt.Sprintf("Part of an outage: %s. See: crashfeed outages %s", o.Title, o.ID)
}

func incidentFields(i event.Incident) []render.Field {
	severity := string(i.Severity)
	if isRecovering(i) || i.State == event.Resolved {
		severity = "was " + severity
	}
	fields := []render.Field{
		{Name: "Workload", Value: refName(i.Workload)},
		{Name: "Culprit", Value: diagnosisOf(i).Culprit.String()},
		{Name: "State", Value: incidentState(i) + ", " + severity},
		{Name: "Opened", Value: moment(i.OpenedAt)},
		{Name: "Well since", Value: moment(i.RecoveringSince)},
		{Name: "Resolved", Value: moment(i.ResolvedAt)},
		{Name: "Causes", Value: joinCauses(i.Causes)},
		{Name: "Crashes", Value: crashes(i.CrashCount, i.MissedRestarts)},
		{Name: "Pods", Value: strings.Join(i.Pods.Examples, ", ")},
		{Name: "Affected", Value: strings.Join(i.Affected, ", ")},
		{Name: "Fingerprint", Value: i.Evidence.Fingerprint},
		{Name: "Hint", Value: i.Evidence.Hint},
	}
	if change := i.Evidence.Change; change != nil {
		fields = append(fields, render.Field{Name: "Advice", Value: change.Advice})
	}
	if i.Recurring {
		fields = append(fields, render.Field{Name: "Recurring", Value: "it keeps coming back, so the incident ends only when that has stopped"})
	}
	if i.Resolution == event.Unwatched {
		fields = append(fields, render.Field{Name: "Unwatched", Value: "crashfeed stopped watching it, so it may still be failing"})
	}
	if i.DownAgain > 0 {
		fields = append(fields, render.Field{Name: "Down again", Value: times(i.DownAgain) + " with no ready pod, after it had had one"})
	}
	if i.CausedBy != nil {
		fields = append(fields, render.Field{Name: "Caused by", Value: refName(*i.CausedBy)})
	}
	if i.Flaps > 0 {
		fields = append(fields, render.Field{Name: "Flaps", Value: fmt.Sprint(i.Flaps)})
	}
	if i.Preexisting {
		fields = append(fields, render.Field{Name: "Preexisting", Value: "it was already failing when crashfeed first saw it"})
	}
	return fields
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

// ownLabels leaves out those that all parts share.
func ownLabels(part event.Part, shared map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(part.Labels)) {
		if _, ok := shared[key]; !ok {
			pairs = append(pairs, key+"="+part.Labels[key])
		}
	}
	return strings.Join(pairs, ",")
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s (%s ago)", render.Time(t), render.Age(t))
}

func joinCauses(causes []event.Cause) string {
	var names []string
	for _, cause := range causes {
		names = append(names, string(cause))
	}
	return strings.Join(names, ",")
}

// crashes counts those that nobody saw too, as kubectl's restarts do.
func crashes(seen, missed int) string {
	if missed == 0 {
		return strconv.Itoa(seen)
	}
	return fmt.Sprintf("%d (%d unseen)", seen+missed, missed)
}
