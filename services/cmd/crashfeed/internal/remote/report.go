package remote

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/report"
)

var reportFormats = []string{"table", "json", "yaml", "markdown", "csv"}

// Report is "crashfeed report".
func Report() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report", Args: cobra.NoArgs,
		Short: "Count past incidents, with the time to acknowledge and to recover",
		Long: "Counts the incidents that opened in a period, and lists the noisiest workloads and the bugs that keep coming back.\n" +
			"An incident's team is its label or annotation team, which is the only one that --selector can name.",
		Example: `  crashfeed report --since 30d --by team
  crashfeed report -l team=shop --by workload -o csv > shop.csv`,
	}
	var query client.ReportQuery
	server, flags := serverFlags(cmd), cmd.Flags()
	scopeFlags(cmd, &query.Scope)
	flags.StringVar(&query.Since, "since", "", "start at this `time`: RFC 3339, or an age such as 7d (default 30 days before the end)")
	flags.StringVar(&query.Until, "until", "", "end at this `time`, written like --since (default now)")
	flags.StringVar((*string)(&query.By), "by", string(client.ByNamespace), "group by team, namespace, workload, cause or reason")
	flags.IntVar(&query.Limit, "limit", 0, "show no more than this many groups, up to 10000 (default 1000)")
	format := flags.StringP("output", "o", reportFormats[0], "`format`: one of "+strings.Join(reportFormats, ", "))
	render.Complete(cmd, "by", client.ReportGroupings()...)
	render.Complete(cmd, "output", reportFormats...)

	ask := server.read(func(cmd *cobra.Command, api *client.Client, _ []string) error {
		found, err := api.Report(cmd.Context(), query)
		if err != nil {
			return err
		}
		return printReport(cmd, *format, found)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !slices.Contains(reportFormats, *format) {
			return fmt.Errorf("--output: %.64q is not one of %s", *format, strings.Join(reportFormats, ", "))
		}
		return ask(cmd, args)
	}
	return cmd
}

func printReport(cmd *cobra.Command, format string, found client.Report) error {
	switch format {
	case "markdown":
		_, err := cmd.OutOrStdout().Write(report.Markdown(found, time.Local))
		return err
	case "csv":
		rows, err := report.CSV(found)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(rows)
		}
		cmd.PrintErrln(strings.Join(report.Remarks(found, time.Local), " "))
		return err
	}
	return render.Print(cmd.OutOrStdout(), render.Format(format), found, func(p *render.Printer) { describeReport(p, report.LayOut(found, time.Local)) })
}

func describeReport(p *render.Printer, d report.Document) {
	p.Heading(d.Title)
	for _, remark := range d.Remarks {
		p.Line(render.Cell{Text: remark})
	}
	p.Heading("Total")
	var fields []render.Field
	for _, fact := range d.Totals {
		fields = append(fields, render.Field(fact))
	}
	p.Fields(fields...)
	for _, table := range d.Tables {
		columns := make([]render.Column[[]string], len(table.Columns))
		for i, title := range table.Columns {
			columns[i] = render.Column[[]string]{Title: strings.ToUpper(title), Text: func(row []string) string { return row[i] }}
		}
		render.Section(p, table.Title, table.Rows, columns)
	}
}
