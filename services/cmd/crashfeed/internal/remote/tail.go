package remote

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Tail is "crashfeed tail".
func Tail() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tail", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Short: "Follow crashes and incidents as they happen",
		Example: `  crashfeed tail -n shop --since 1h
  crashfeed tail --kind opened,resolved -o json`,
	}
	var query client.StreamQuery
	server, format := serverFlags(cmd), render.Flag(cmd)
	filterFlags(cmd, &query.Filter)
	cmd.Flags().StringSliceVar(&query.Kinds, "kind", nil, "only these kinds of event: crash, opened, updated, resolved")
	cmd.Flags().BoolVar(&query.OpenFirst, "open", false, "start with the latest event of each open incident")
	cmd.MarkFlagsMutuallyExclusive("open", "since")
	render.Complete(cmd, "kind", "crash", "opened", "updated", "resolved")
	cmd.RunE = server.read(func(cmd *cobra.Command, api *client.Client, _ []string) error {
		query.Interrupted = func(err error) { cmd.PrintErrln("Lost the api, reconnecting:", text.Line(err.Error())) }
		return api.Stream(cmd.Context(), query, func(_ context.Context, e event.Event) error {
			return render.PrintNext(cmd.OutOrStdout(), *format, e, func(p *render.Printer) { printEvent(p, e) })
		})
	})
	return cmd
}

func printEvent(p *render.Printer, e event.Event) {
	about, kind := e.About(), render.Cell{Text: e.Type.Kind()}
	var diagnosis *event.Diagnosis
	if e.Incident != nil {
		kind.Colour, diagnosis = incidentColour(*e.Incident), e.Incident.Diagnosis
		about.Cause = e.Incident.LatestCause()
	}
	what := render.Headline(about.Cause, diagnosis) + ": " + render.Explanation(about.Summary, diagnosis)
	if e.Type == event.TypeResolved {
		what = incidentState(*e.Incident) + ", was " + render.Headline(about.Cause, diagnosis)
		if e.Incident.Resolution == event.Unwatched {
			what += ", and may still be failing"
		}
	}
	cells := []render.Cell{{Text: render.Time(e.Time)}, kind, {Text: about.Path(), Colour: render.Bold}, {Text: what}}
	if p.Wide {
		cells = slices.Insert(cells, 2, render.Cell{Text: about.Cluster})
	}
	if id := e.IncidentID(); p.Wide && id != "" {
		cells = append(cells, render.Cell{Text: "[" + id + "]"})
	}
	p.Line(cells...)
}
