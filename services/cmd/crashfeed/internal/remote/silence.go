package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Silence is "crashfeed silence".
func Silence() *cobra.Command {
	cmd := group("silence", "Mute notifications for a while", "silences")
	server := serverFlags(cmd)
	cmd.AddCommand(addSilence(server), listSilences(server), expireSilence(server))
	return cmd
}

func addSilence(server *server) *cobra.Command {
	cmd := &cobra.Command{
		Use: "add [[NAMESPACE/][KIND/]NAME | INCIDENT]", Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		Short: "Start a silence",
		Long:  "Start a silence. It mutes what matches all of its flags. Names may be globs, and a flag may hold several.",
		Example: `  crashfeed silence add shop/checkout --for 2h --comment "load test"
  crashfeed silence add shop/sts/search --for 30m --comment "reindexing"
  crashfeed silence add -n 'ci-*' --cause OOMKilled --for 7d --comment "runners get more memory on Monday"`,
	}
	var request client.SilenceRequest
	match, flags, format := &request.Match, cmd.Flags(), render.Flag(cmd)
	flags.StringSliceVarP(&match.Namespaces, "namespace", "n", nil, "namespaces to mute")
	all := flags.BoolP("all-namespaces", "A", false, "with no other matcher, mute everything")
	flags.StringVarP(&match.Labels, "selector", "l", "", "label selector, such as team=shop")
	flags.StringSliceVar(&match.Clusters, "cluster", nil, "clusters to mute")
	flags.StringSliceVar(&match.Workloads, "workload", nil, "workloads or nodes to mute, as [NAMESPACE/][KIND/]NAME")
	flags.StringSliceVar(&match.Containers, "container", nil, "containers to mute")
	causes := flags.StringSlice("cause", nil, "causes to mute")
	flags.StringVar(&request.Duration, "for", "1h", "how long it lasts, a `duration` such as 90m or 7d")
	flags.StringVar(&request.Comment, "comment", "", "why, for whoever finds it")
	flags.StringVar(&request.Author, "author", "", "who asks (default your user name)")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	render.Complete(cmd, "cause", event.Causes()...)

	cmd.RunE = server.change(func(cmd *cobra.Command, api *client.Client, args []string) error {
		for _, cause := range *causes {
			match.Causes = append(match.Causes, event.Cause(cause))
		}
		if len(args) == 1 {
			// A matcher's lists hold alternatives, so adding to one would mute more than either says.
			if len(match.Workloads) > 0 {
				return errors.New("name the workload in the argument or with --workload, not in both")
			}
			if err := narrowToOne(cmd.Context(), api, match, args[0]); err != nil {
				return err
			}
		}
		if describeMatch(*match) == "" {
			if !*all {
				return errors.New("say what to mute: NAMESPACE/WORKLOAD, -n, -l, --workload, --cause, --cluster or --container, or -A for everything")
			}
			match.Clusters = []string{"*"}
		}
		if request.Author == "" {
			if me, err := user.Current(); err == nil {
				request.Author = me.Username
			}
		}
		silence, err := api.AddSilence(cmd.Context(), request)
		if err != nil {
			return err
		}
		for _, warning := range silence.Warnings {
			cmd.PrintErrln("Warning:", text.Line(warning))
		}
		return render.Print(cmd.OutOrStdout(), *format, silence, func(p *render.Printer) {
			p.Line(render.Cell{Text: "silence " + silence.ID + " mutes " + describeMatch(silence.Match) + " until " + render.Time(silence.ExpiresAt)})
			if silence.Matches != nil {
				p.Line(render.Cell{Text: "Open incidents that it matches now: " + describeMatches(silence.Matches)})
			}
		})
	})
	return cmd
}

// narrowToOne makes the match select the one workload that the argument names, by an incident's id or by a selector.
// A name alone could mute several, since a Deployment and a StatefulSet can share one.
func narrowToOne(ctx context.Context, api *client.Client, match *client.Matcher, argument string) error {
	readings, err := selector.Parse(argument)
	if err != nil {
		return err
	}
	match.Workloads = []string{argument}
	namespace := strings.Join(match.Namespaces, ",")
	if readings[0].HasGlob() || selector.IsGlob(namespace) || len(match.Namespaces) > 1 {
		return nil
	}
	// If the api cannot say, or has not seen the workload yet, the argument must do as it is. A silence is often urgent.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if !strings.Contains(argument, "/") {
		if incident, err := api.Incident(ctx, argument); err == nil {
			return narrowToIncident(match, incident.About)
		}
	}
	why, _ := api.Why(ctx, "", namespace, argument)
	var found, owners []string
	for _, w := range why.Workloads {
		switch name := selector.Of(w.Namespace, w.Workload).String(); {
		case len(match.Clusters) > 0 && !policy.Globs(match.Clusters).Match(w.Cluster), slices.Contains(found, name):
		case readings.Matches(w.Namespace, w.Workload):
			found = append(found, name)
		default:
			owners = append(owners, name)
		}
	}
	switch {
	case len(found) > 1:
		return fmt.Errorf("more than one workload has that name: give %s", strings.Join(slices.Sorted(slices.Values(found)), ", or "))
	case len(found) == 1:
		match.Workloads = found
	case len(owners) > 0:
		return fmt.Errorf("%s is a pod, and a silence mutes a workload: give %s", argument, owners[0])
	}
	return nil
}

func narrowToIncident(match *client.Matcher, about event.About) error {
	if len(match.Clusters)+len(match.Namespaces) > 0 || selector.IsGlob(strings.Join(match.Containers, "")) {
		return errors.New("an incident's id takes no --cluster or -n beside it, and no glob in --container")
	}
	match.Exact, match.Clusters, match.Workloads = true, []string{about.Cluster}, []string{about.Workload.Kind + "/" + about.Workload.Name}
	if about.Namespace != "" {
		match.Namespaces = []string{about.Namespace}
	}
	return nil
}

func listSilences(server *server) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Args: cobra.NoArgs, Short: "List the active silences"}
	format, all := render.Flag(cmd), cmd.Flags().Bool("all", false, "the expired ones too")
	cmd.RunE = server.read(func(cmd *cobra.Command, api *client.Client, _ []string) error {
		silences, err := client.Collect(0, func(page client.Page) (client.List[client.Silence], error) {
			return api.Silences(cmd.Context(), *all, page)
		})
		if err != nil {
			return err
		}
		return printList(cmd, *format, silences, "No silences found.", silenceColumns(*format == render.Wide))
	})
	return cmd
}

func expireSilence(server *server) *cobra.Command {
	return &cobra.Command{
		Use: "expire ID...", Args: cobra.MinimumNArgs(1), Short: "End silences now",
		ValidArgsFunction: completeIDs(server, func(cmd *cobra.Command, api *client.Client) (client.List[client.Silence], error) {
			return api.Silences(cmd.Context(), false, client.Page{})
		}, func(s client.Silence) string { return s.ID + "\t" + text.Line(describeMatch(s.Match)) }),
		RunE: server.change(func(cmd *cobra.Command, api *client.Client, ids []string) error {
			return forEach(cmd, ids, "silence", func(ctx context.Context, id string) (string, error) {
				return "expired", api.ExpireSilence(ctx, id)
			})
		}),
	}
}

func silenceColumns(wide bool) []render.Column[client.Silence] {
	type row = client.Silence
	return []render.Column[row]{
		{Title: "ID", Text: func(s row) string { return s.ID }},
		{Title: "MATCH", Text: func(s row) string { return describeMatch(s.Match) }},
		{Title: "INCIDENTS", Text: func(s row) string { return render.OrNone(describeMatches(s.Matches)) }, Hidden: !wide},
		{Title: "STARTED", Text: func(s row) string { return render.Time(s.StartsAt) }, Hidden: !wide},
		{Title: "EXPIRES", Text: func(s row) string {
			if s.ExpiresAt.Before(time.Now()) {
				return "expired"
			}
			return render.Time(s.ExpiresAt)
		}},
		{Title: "AUTHOR", Text: func(s row) string { return s.Author }},
		// The author is the caller's to choose, so it never stands alone.
		{Title: "AS", Text: func(s row) string { return render.OrNone(s.As) }},
		{Title: "COMMENT", Text: func(s row) string { return s.Comment }},
	}
}

// describeMatches is empty if the api has not said.
func describeMatches(matches *client.SilenceMatches) string {
	if matches == nil {
		return ""
	}
	var names []string
	for _, one := range matches.Examples {
		names = append(names, selector.Of(one.Namespace, one.Workload).String())
	}
	if more := matches.Incidents - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func describeMatch(m client.Matcher) string {
	var parts []string
	for _, field := range []render.Field{
		{Name: "cluster", Value: strings.Join(m.Clusters, ",")},
		{Name: "namespace", Value: strings.Join(m.Namespaces, ",")},
		{Name: "workload", Value: strings.Join(m.Workloads, ",")},
		{Name: "container", Value: strings.Join(m.Containers, ",")},
		{Name: "labels", Value: m.Labels},
		{Name: "cause", Value: joinCauses(m.Causes)},
	} {
		if field.Value != "" {
			parts = append(parts, field.Name+"="+field.Value)
		}
	}
	return strings.Join(parts, " ")
}
