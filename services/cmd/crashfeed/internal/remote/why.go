package remote

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Why is "crashfeed why".
func Why() *cobra.Command {
	cmd := &cobra.Command{
		Use: "why [NAMESPACE/][KIND/]NAME", Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		Short: "Explain why you were, or were not, told about a pod, workload or node",
		Example: `  crashfeed why shop/checkout
  crashfeed why shop/deploy/checkout
  crashfeed why -n shop checkout-7d9f-x2k
  crashfeed why node-3`,
	}
	server, format := serverFlags(cmd), render.Flag(cmd)
	namespace := cmd.Flags().StringP("namespace", "n", "", "only this namespace (default all)")
	cluster := cmd.Flags().String("cluster", "", "only this cluster")
	cmd.RunE = server.read(func(cmd *cobra.Command, api *client.Client, args []string) error {
		why, err := api.Why(cmd.Context(), *cluster, *namespace, args[0])
		if err != nil {
			return err
		}
		return render.Print(cmd.OutOrStdout(), *format, why, func(p *render.Printer) {
			p.Line(render.Cell{Text: why.Answer})
			render.Section(p, "crashfeed itself", why.Problems, problemColumns)
			for _, workload := range why.Workloads {
				explainWorkload(p, workload, len(why.Workloads) > 1)
			}
		})
	})
	return cmd
}

func explainWorkload(p *render.Printer, w client.WhyWorkload, oneOfSeveral bool) {
	if oneOfSeveral {
		p.Heading(selector.Of(w.Namespace, w.Workload).String() + " in " + w.Cluster)
		p.Block(w.Answer)
	}
	ignored := func(pod client.Pod) string { return render.OrNone(pod.Ignored) }
	render.Section(p, "Pods", w.Pods, append(podColumns(w.Pods, true, p.Wide), render.Column[client.Pod]{
		Title: "IGNORED BY", Text: ignored, Hidden: !slices.ContainsFunc(w.Pods, func(pod client.Pod) bool { return pod.Ignored != "" }),
	}))
	render.Section(p, "Annotations", w.Annotations, []render.Column[client.Annotation]{
		{Title: "KEY", Text: func(a client.Annotation) string { return a.Key }},
		{Title: "VALUE", Text: func(a client.Annotation) string { return render.OrNone(a.Value) }},
		{Title: "ON", Text: func(a client.Annotation) string { return a.On }},
		{Title: "PROBLEM", Text: func(a client.Annotation) string { return render.OrNone(a.Problem) }},
	})
	render.Section(p, "Seen", w.Verdicts, []render.Column[client.Verdict]{
		{Title: "TIME", Text: func(v client.Verdict) string { return render.Time(v.At) }},
		{Title: "WHERE", Text: func(v client.Verdict) string { return render.OrNone(strings.Trim(v.Pod+"/"+v.Container, "/")) }},
		{Title: "CAUSE", Text: func(v client.Verdict) string { return render.OrNone(string(v.Cause)) }},
		{Title: "SEEN", Text: func(v client.Verdict) string { return v.Seen }},
		{Title: "RULE", Text: func(v client.Verdict) string { return v.Rule }},
	})
	for _, incident := range w.Incidents {
		p.Heading(fmt.Sprintf("Incident %s: %s, %s, %s", incident.ID, render.Headline(incident.LatestCause(), incident.Diagnosis), incident.Severity,
			stateOf(incident.Incident, incident.Silenced)))
		p.Block(diagnosisOf(incident.Incident).Summary)
		p.Block(incident.Summary)
		if incident.Outage != nil {
			p.Block(memberOf(incident.Outage))
		}
		if incident.Ack != nil {
			p.Block(text.Line("It is " + render.Ack(incident.Ack)))
		}
		render.Section(p, "Silences on it", incident.Silences, silenceColumns(p.Wide))
		render.Section(p, "Its deliveries", incident.Deliveries, []render.Column[client.Delivery]{
			{Title: "TIME", Text: func(d client.Delivery) string { return render.Time(d.At) }},
			{Title: "SINK", Text: func(d client.Delivery) string { return d.Sink + " " + d.Channel }},
			{Title: "EVENT", Text: func(d client.Delivery) string { return render.OrNone(d.EventType.Kind()) }},
			{Title: "OUTCOME", Text: func(d client.Delivery) string { return string(d.Outcome) }},
			{Title: "REASON", Text: func(d client.Delivery) string {
				if d.FoldedInto != "" {
					return "(into " + d.FoldedInto + ") " + d.Reason
				}
				if d.MayHaveArrived {
					return "(it may have arrived) " + d.Reason
				}
				return d.Reason
			}},
		})
	}
}
