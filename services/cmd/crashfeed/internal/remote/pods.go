package remote

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
)

// Pods is "crashfeed pods".
func Pods() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pods [NAME | PREFIX*]", Aliases: []string{"pod", "po"}, Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		Short:   "List the pods that crashfeed sees, with kubectl's columns",
		Example: "  crashfeed pods --status CrashLoopBackOff -o wide",
	}
	var query client.PodQuery
	server, format, limit := serverFlags(cmd), render.Flag(cmd), limitFlag(cmd)
	scopeFlags(cmd, &query.Scope)
	cmd.Flags().StringVar(&query.Node, "node", "", "only pods on this node")
	cmd.Flags().StringVar(&query.Status, "status", "", "only pods with this STATUS, such as CrashLoopBackOff")
	cmd.Flags().StringVar(&query.Sort, "sort", "", "by created, name or restarts; a leading - reverses the `order` (default -created)")
	render.Complete(cmd, "sort", "created", "-created", "name", "-name", "restarts", "-restarts")
	cmd.RunE = server.read(func(cmd *cobra.Command, api *client.Client, args []string) error {
		if len(args) == 1 {
			query.Name = args[0]
		}
		pods, err := client.Collect(limit(), func(page client.Page) (client.List[client.Pod], error) {
			return api.Pods(cmd.Context(), query, page)
		})
		if err != nil {
			return err
		}
		warnIfUnwell(cmd, api)
		return printList(cmd, *format, pods, "No pods found.", podColumns(pods.Items, isOne(query.Namespace), *format == render.Wide))
	})
	return cmd
}

func podColumns(items []client.Pod, oneNamespace, wide bool) []render.Column[client.Pod] {
	type row = client.Pod
	cluster := func(p row) string { return p.Cluster }
	return []render.Column[row]{
		{Title: "CLUSTER", Text: cluster, Hidden: allSame(items, cluster)},
		{Title: "NAMESPACE", Text: func(p row) string { return p.Namespace }, Hidden: oneNamespace},
		{Title: "NAME", Text: func(p row) string { return p.Name }},
		{Title: "READY", Text: func(p row) string { return p.Ready }},
		{Title: "STATUS", Text: func(p row) string { return p.Status }, Colour: podColour},
		{Title: "RESTARTS", Text: restarts},
		{Title: "AGE", Text: func(p row) string { return render.Age(p.CreatedAt) }},
		{Title: "IP", Text: func(p row) string { return render.OrNone(p.PodIP) }, Hidden: !wide},
		{Title: "NODE", Text: func(p row) string { return render.OrNone(p.Node) }, Hidden: !wide},
		{Title: "WORKLOAD", Text: func(p row) string { return refName(p.Workload) }, Hidden: !wide},
	}
}

func restarts(p client.Pod) string {
	if p.Restarts == 0 || p.LastRestartAt.IsZero() {
		return strconv.Itoa(p.Restarts)
	}
	return fmt.Sprintf("%d (%s ago)", p.Restarts, render.Age(p.LastRestartAt))
}

func podColour(p client.Pod) render.Colour {
	switch p.Status {
	case "Running", "Completed", "Succeeded":
		return ""
	}
	return render.Yellow
}
