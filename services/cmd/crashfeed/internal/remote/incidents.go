package remote

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Incidents is "crashfeed incidents".
func Incidents() *cobra.Command {
	cmd := &cobra.Command{
		Use: "incidents [ID]", Aliases: []string{"incident"}, Args: cobra.MaximumNArgs(1),
		Short: "List incidents, or show one with its evidence and timeline",
		Example: `  crashfeed incidents -n shop
  crashfeed incidents --state all --cause OOMKilled --since 7d -o wide`,
	}
	var query client.HistoryQuery
	server, format, limit := serverFlags(cmd), render.Flag(cmd), limitFlag(cmd)
	chooseState := historyFlags(cmd, &query, "incidents")
	cmd.Flags().StringVar(&query.Outage, "outage", "", "only the members of the outage with this `id`, or with none those that stand alone")

	cmd.ValidArgsFunction = completeIDs(server, func(cmd *cobra.Command, api *client.Client) (client.List[event.Incident], error) {
		return api.Incidents(cmd.Context(), client.HistoryQuery{}, client.Page{})
	}, func(i event.Incident) string { return i.ID + "\t" + text.Line(i.Path()+" "+string(i.Cause)) })

	cmd.RunE = server.read(func(cmd *cobra.Command, api *client.Client, args []string) error {
		if len(args) == 1 {
			detail, err := api.IncidentWhere(cmd.Context(), args[0], query.LabelSelector)
			if err != nil {
				return err
			}
			return render.Print(cmd.OutOrStdout(), *format, detail, func(p *render.Printer) { describeIncident(p, detail) })
		}
		none := chooseState()
		incidents, err := client.Collect(limit(), func(page client.Page) (client.List[client.Incident], error) {
			return api.IncidentsWithSilences(cmd.Context(), query, page)
		})
		if err != nil {
			return err
		}
		warnIfUnwell(cmd, api)
		return printList(cmd, *format, incidents, none, incidentColumns(incidents.Items, query, *format == render.Wide))
	})
	return cmd
}

// warnIfUnwell keeps a short list from passing for good news while crashfeed is blind or behind.
func warnIfUnwell(cmd *cobra.Command, api *client.Client) {
	status, _ := api.Status(cmd.Context()) // The list is worth showing without it.
	for _, problem := range status.Problems {
		cmd.PrintErrln("Warning:", text.Line(problem.Message))
	}
}

func incidentColumns(items []client.Incident, query client.HistoryQuery, wide bool) []render.Column[client.Incident] {
	type row = client.Incident
	colour := func(i row) render.Colour { return incidentColour(i.Incident) }
	cluster := func(i row) string { return i.Cluster }
	diagnosed := func(i row) bool { return i.Diagnosis != nil }
	grouped := func(i row) bool { return i.Outage != nil }
	return []render.Column[row]{
		{Title: "ID", Text: func(i row) string { return i.ID }},
		{Title: "CLUSTER", Text: cluster, Hidden: !wide && allSame(items, cluster)},
		{Title: "NAMESPACE", Text: func(i row) string { return render.OrNone(i.Namespace) }, Hidden: isOne(query.Namespace)},
		{Title: "WORKLOAD", Text: func(i row) string { return refName(i.Workload) }},
		{Title: "REASON", Text: func(i row) string { return render.OrNone(string(diagnosisOf(i.Incident).Reason)) }, Hidden: !wide && !slices.ContainsFunc(items, diagnosed)},
		{Title: "CAUSE", Text: func(i row) string { return string(i.Cause) }},
		{Title: "SEVERITY", Text: func(i row) string { return string(i.Severity) }, Colour: colour},
		{Title: "STATE", Text: func(i row) string { return stateOf(i.Incident, i.Silenced) }, Colour: colour},
		{Title: "READY", Text: func(i row) string { return fmt.Sprintf("%d/%d", i.Pods.Ready, i.Pods.Total) }},
		{Title: "CRASHES", Text: func(i row) string { return crashes(i.CrashCount, i.MissedRestarts) }},
		{Title: "AGE", Text: func(i row) string { return render.Age(i.OpenedAt) }},
		{Title: "ENDED", Text: endedAgo, Hidden: !slices.ContainsFunc(items, func(i row) bool { return i.State == event.Resolved })},
		render.AckColumn(items, func(i row) *client.Ack { return i.Ack }),
		{Title: "OUTAGE", Text: func(i row) string { return render.OrNone(cmp.Or(i.Outage, &client.OutageLink{}).Root.String()) }, Hidden: !slices.ContainsFunc(items, grouped)},
		{Title: "SUMMARY", Text: func(i row) string { return render.Explanation(i.Summary, i.Diagnosis) }, Hidden: !wide},
	}
}

// diagnosisOf is zero if there is none.
func diagnosisOf(i event.Incident) *event.Diagnosis { return cmp.Or(i.Diagnosis, &event.Diagnosis{}) }

func refName(ref event.Ref) string { return strings.ToLower(ref.Kind) + "/" + ref.Name }

func isRecovering(i event.Incident) bool { return i.State == event.Open && !i.RecoveringSince.IsZero() }

func incidentState(i event.Incident) string {
	if isRecovering(i) {
		return "recovering"
	}
	return cmp.Or(string(i.Resolution), string(i.State))
}

func endedAgo(i client.Incident) string {
	if i.ResolvedAt.IsZero() {
		return render.OrNone("")
	}
	return render.Age(i.ResolvedAt) + " ago"
}

// stateOf is one word, as STATUS is in kubectl's list of nodes.
func stateOf(i event.Incident, silenced bool) string {
	if silenced {
		return incidentState(i) + ",silenced"
	}
	return incidentState(i)
}

func incidentColour(i event.Incident) render.Colour {
	switch {
	case i.Resolution == event.Recovered:
		return render.Green
	case isRecovering(i):
		return ""
	case i.State == event.Resolved: // It ended, and the workload may be no better.
		return ""
	}
	return render.SeverityColour(i.Severity)
}
