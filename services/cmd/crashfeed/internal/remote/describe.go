package remote

import (
	"fmt"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
)

// describeIncident says what, where and how bad; then why; then what to do.
func describeIncident(p *render.Printer, detail client.IncidentDetail) {
	incident, evidence := detail.Incident, detail.Evidence
	p.Line(render.Cell{Text: incident.Path(), Colour: render.Bold}, render.Cell{Text: string(incident.Cause), Colour: incidentColour(incident)},
		render.Cell{Text: fmt.Sprintf("· %s · %d/%d ready", incident.Cluster, incident.Pods.Ready, incident.Pods.Total)})
	p.Line(render.Cell{Text: incident.Summary})
	p.Heading("Incident " + incident.ID)
	p.Fields(incidentFields(incident)...)

	if change := evidence.Change; change != nil {
		title := fmt.Sprintf("Change from revision %s to %s", change.PreviousRevision, change.Revision)
		if change.OnlyNewRevisionFailing {
			title += " (only the new one fails)"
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

func incidentFields(i event.Incident) []render.Field {
	fields := []render.Field{
		{Name: "Workload", Value: refName(i.Workload)},
		{Name: "State", Value: incidentState(i) + ", " + string(i.Severity)},
		{Name: "Opened", Value: moment(i.OpenedAt)},
		{Name: "Resolved", Value: moment(i.ResolvedAt)},
		{Name: "Causes", Value: joinCauses(i.Causes)},
		{Name: "Crashes", Value: fmt.Sprint(i.CrashCount)},
		{Name: "Pods", Value: strings.Join(i.Pods.Examples, ", ")},
		{Name: "Affected", Value: strings.Join(i.Affected, ", ")},
		{Name: "Fingerprint", Value: i.Evidence.Fingerprint},
		{Name: "Hint", Value: i.Evidence.Hint},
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
