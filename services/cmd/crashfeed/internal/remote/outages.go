package remote

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Outages is "crashfeed outages".
func Outages() *cobra.Command {
	cmd := &cobra.Command{
		Use: "outages [ID]", Aliases: []string{"outage"}, Args: cobra.MaximumNArgs(1),
		Short: "List the incidents that have one root, or show one outage with all its members",
		Long:  "Lists outages: incidents of several workloads that have one root.\nThe filters select those of which any member matches. ID is the id of any member.",
		Example: `  crashfeed outages
  crashfeed outages --state all --since 7d -n shop`,
	}
	var query client.HistoryQuery
	server, format, limit := serverFlags(cmd), render.Flag(cmd), limitFlag(cmd)
	chooseState := historyFlags(cmd, &query, "outages")

	cmd.ValidArgsFunction = completeIDs(server, func(cmd *cobra.Command, api *client.Client) (client.List[client.Outage], error) {
		return api.Outages(cmd.Context(), client.HistoryQuery{}, client.Page{})
	}, func(o client.Outage) string { return o.ID + "\t" + text.Line(o.Title) })

	cmd.RunE = server.read(func(cmd *cobra.Command, api *client.Client, args []string) error {
		if len(args) == 1 {
			found, err := api.Outage(cmd.Context(), args[0], query.LabelSelector)
			if err != nil {
				return err
			}
			return render.Print(cmd.OutOrStdout(), *format, found, func(p *render.Printer) { render.Outage(p, found) })
		}
		none := chooseState()
		outages, err := client.Collect(limit(), func(page client.Page) (client.List[client.Outage], error) {
			return api.Outages(cmd.Context(), query, page)
		})
		if err != nil {
			return err
		}
		warnIfUnwell(cmd, api)
		return printList(cmd, *format, outages, none+" Incidents that stand alone are in crashfeed incidents.", outageColumns(outages.Items, *format == render.Wide))
	})
	return cmd
}

func outageColumns(items []client.Outage, wide bool) []render.Column[client.Outage] {
	type row = client.Outage
	return []render.Column[row]{
		{Title: "ID", Text: func(o row) string { return o.ID }},
		{Title: "ROOT", Text: func(o row) string { return o.Root.String() }},
		{Title: "SEVERITY", Text: func(o row) string { return string(o.Severity) }, Colour: render.OutageColour},
		{Title: "STATE", Text: func(o row) string { return string(o.State) }, Colour: render.OutageColour},
		{Title: "FAILING", Text: func(o row) string {
			failing := slices.DeleteFunc(slices.Clone(o.Members), func(m client.OutageMember) bool { return m.State != event.Open })
			return fmt.Sprintf("%d/%d", len(failing), len(o.Members))
		}},
		{Title: "AGE", Text: func(o row) string { return render.Age(o.OpenedAt) }},
		render.AckColumn(items, func(o row) *client.Ack { return o.Ack }),
		{Title: "TITLE", Text: func(o row) string { return o.Title }},
		{Title: "WHY", Text: func(o row) string { return o.Why }, Hidden: !wide},
	}
}
