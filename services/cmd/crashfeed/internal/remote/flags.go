package remote

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
)

// scopeFlags does not default to the kubeconfig's namespace: the api may serve other clusters than
// the current context's, and a list that hid the other namespaces would pass for "all is well".
func scopeFlags(cmd *cobra.Command, scope *client.Scope) {
	flags := cmd.Flags()
	namespaces := flags.StringSliceP("namespace", "n", nil, "only these namespaces (default all)")
	all := flags.BoolP("all-namespaces", "A", false, "every namespace, even with -n")
	flags.StringVarP(&scope.LabelSelector, "selector", "l", "", "label selector, such as team=shop")
	flags.StringVar(&scope.Cluster, "cluster", "", "only this cluster")
	flags.StringVar(&scope.Workload, "workload", "", "only this workload, as `[NAMESPACE/][KIND/]NAME`")
	cmd.PreRun = func(*cobra.Command, []string) {
		if !*all {
			scope.Namespace = strings.Join(*namespaces, ",")
		}
	}
}

func filterFlags(cmd *cobra.Command, filter *client.Filter) {
	scopeFlags(cmd, &filter.Scope)
	flags := cmd.Flags()
	flags.StringVar((*string)(&filter.Cause), "cause", "", "only this cause, such as OOMKilled")
	flags.StringVar((*string)(&filter.Reason), "reason", "", "only this reason of a diagnosis, such as DependencyDown")
	flags.StringVar((*string)(&filter.MinSeverity), "severity", "", "at least this severity: info, warning or critical")
	flags.StringVar(&filter.Since, "since", "", "start at this `time`: RFC 3339, or an age such as 1h or 7d")
	render.Complete(cmd, "cause", event.Causes()...)
	render.Complete(cmd, "reason", event.Reasons()...)
	render.Complete(cmd, "severity", event.Info, event.Warning, event.Critical)
}

// historyFlags returns a function that applies --state to the query, and returns what to say if that finds nothing.
func historyFlags(cmd *cobra.Command, query *client.HistoryQuery, plural string) func() (none string) {
	const anyState = "all"
	filterFlags(cmd, &query.Filter)
	state := cmd.Flags().String("state", string(event.Open), "open, resolved or all")
	cmd.Flags().StringVar(&query.Until, "until", "", "end at this `time`, written like --since")
	cmd.Flags().StringVar(&query.Fingerprint, "fingerprint", "", "only "+plural+" with this bug")
	render.Complete(cmd, "state", event.Open, event.Resolved, anyState)
	return func() string {
		if *state == anyState {
			return "No " + plural + " found."
		}
		query.State = event.State(*state)
		return fmt.Sprintf("No %s %s found. See the others with --state all.", *state, plural)
	}
}

func limitFlag(cmd *cobra.Command) func() int {
	limit := cmd.Flags().Uint32("limit", 0, "show no more than this many (default all)")
	return func() int { return int(*limit) }
}

// printList keeps its remarks to standard error, as kubectl does, so that a pipe gets only rows.
func printList[T any](cmd *cobra.Command, format render.Format, list client.List[T], none string, columns []render.Column[T]) error {
	var remark string
	err := render.Print(cmd.OutOrStdout(), format, list, func(p *render.Printer) {
		render.List(p, list.Items, columns)
		if len(list.Items) == 0 {
			remark = none
		} else if list.Continue != "" {
			remark = fmt.Sprintf("Showing %d of %d.", len(list.Items), list.Total)
		}
	})
	if remark != "" {
		cmd.PrintErrln(remark)
	}
	return err
}

// isOne is true of a list of namespaces whose column would tell the rows nothing apart.
func isOne(namespaces string) bool { return namespaces != "" && !strings.Contains(namespaces, ",") }

// allSame is true of a column that tells the rows nothing apart.
func allSame[T any](items []T, value func(T) string) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return value(item) != value(items[0]) })
}

// group is a command that only holds others. Without a RunE, cobra would answer a mistyped one with help and status 0.
func group(use, short string, aliases ...string) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Aliases: aliases, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
}
