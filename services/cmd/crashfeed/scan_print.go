package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
)

func printScan(cmd *cobra.Command, format render.Format, findings []classifier.Finding, ifNone string) error {
	report := struct {
		Findings []classifier.Finding `json:"findings"`
	}{findings}
	return render.Print(cmd.OutOrStdout(), format, report, func(p *render.Printer) {
		if len(findings) == 0 {
			p.Line(render.Cell{Text: ifNone})
		}
		var outages []string
		var alone []classifier.Finding
		members := map[string][]classifier.Finding{}
		for _, f := range findings {
			if f.Outage == nil {
				alone = append(alone, f)
				continue
			}
			if members[f.Outage.ID] == nil {
				outages = append(outages, f.Outage.ID)
			}
			members[f.Outage.ID] = append(members[f.Outage.ID], f)
		}
		for _, id := range outages {
			p.Heading("Outage: " + members[id][0].Outage.Title)
			listFindings(p, members[id])
		}
		if len(outages) > 0 && len(alone) > 0 {
			p.Heading("Standing alone")
		}
		listFindings(p, alone)
	})
}

func listFindings(p *render.Printer, findings []classifier.Finding) {
	for _, f := range findings {
		state := render.Cell{Text: "failing", Colour: render.Red}
		if !f.Active {
			state = render.Cell{Text: "earlier", Colour: render.Yellow}
		}
		where := strings.TrimPrefix(f.Namespace+"/"+f.Workload.Name, "/")
		why := render.Explanation(f.Summary, f.Diagnosis)
		p.Line(state, render.Cell{Text: where, Colour: render.Bold}, render.Cell{Text: render.Headline(f.Cause, f.Diagnosis) + ": " + why})
		if why != f.Summary {
			p.Block(f.Summary)
		}
		if f.LogLine != "" {
			p.Block("Log: " + f.LogLine)
		}
		p.Block(f.Hint)
		if len(f.Commands) > 0 {
			p.Block("Next: " + f.Commands[0])
		}
	}
}
