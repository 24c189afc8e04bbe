package remote

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/await"
)

const statusPoll = time.Second

// Status is "crashfeed status". It returns unwell if the pipeline is behind or blind.
func Status(unwell error) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Args: cobra.NoArgs,
		Short: "Say whether the pipeline is ok, behind or blind, and exit 1 unless it is ok",
	}
	server, format := serverFlags(cmd), render.Flag(cmd)
	wait := cmd.Flags().Duration("wait", 0, "keep asking for this long until it is ok")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var status client.Status
		// Each try looks for the api anew, since the run that is waited for may not have started yet.
		ask := server.read(func(cmd *cobra.Command, api *client.Client, _ []string) (err error) {
			status, err = api.Status(cmd.Context())
			return err
		})
		deadline := time.Now().Add(*wait)
		err := ask(cmd, args)
		for (err != nil || status.Health != client.Healthy) && time.Now().Before(deadline) {
			if !await.Sleep(cmd.Context(), statusPoll) {
				return cmd.Context().Err()
			}
			err = ask(cmd, args)
		}
		if err != nil {
			return err
		}
		err = render.Print(cmd.OutOrStdout(), *format, status, func(p *render.Printer) { describeStatus(p, status) })
		if err == nil && status.Health != client.Healthy {
			return unwell
		}
		return err
	}
	return cmd
}

func describeStatus(p *render.Printer, status client.Status) {
	headline := string(status.Health)
	// Without NATS the api has no counts, and a zero would pass for good news.
	if !slices.ContainsFunc(status.Problems, func(p client.Problem) bool { return p.Stage == client.API && p.Reason == client.NATSUnavailable }) {
		headline += fmt.Sprintf(" (sources: %d, open incidents: %d, dead letters: %d)", len(status.Sources), status.OpenIncidents, status.DeadLetters)
	}
	p.Line(render.Cell{Text: headline})
	render.Section(p, "Problems", status.Problems, problemColumns)
	failing := slices.DeleteFunc(slices.Clone(status.Sinks), func(s client.SinkStatus) bool { return s.FailingSince.IsZero() })
	render.Section(p, "Failing sinks", failing, []render.Column[client.SinkStatus]{
		{Title: "SINK", Text: func(s client.SinkStatus) string { return s.Name }},
		{Title: "FOR", Text: func(s client.SinkStatus) string { return render.Age(s.FailingSince) }},
		{Title: "WAITING", Text: func(s client.SinkStatus) string { return strconv.FormatUint(s.Pending, 10) }},
		{Title: "ERROR", Text: func(s client.SinkStatus) string { return s.Error }},
	})
	render.Section(p, "Subscribers", status.Subscribers, []render.Column[client.SubscriberStatus]{
		{Title: "CONSUMER", Text: func(s client.SubscriberStatus) string { return s.Name }},
		{Title: "WAITING", Text: func(s client.SubscriberStatus) string { return strconv.FormatUint(s.Pending, 10) }},
		{Title: "OLDEST", Text: func(s client.SubscriberStatus) string { return (time.Duration(s.LagSeconds) * time.Second).String() }},
	})
	limited := slices.DeleteFunc(slices.Clone(status.Sources), func(s client.SourceStatus) bool { return len(s.Unseen) == 0 })
	render.Section(p, "What the watchers cannot see", limited, []render.Column[client.SourceStatus]{
		{Text: func(s client.SourceStatus) string { return s.Cluster + "/" + s.Name }},
		{Text: func(s client.SourceStatus) string { return strings.Join(s.Unseen, ", ") }},
	})
}

var problemColumns = []render.Column[client.Problem]{
	{Title: "STAGE", Text: func(p client.Problem) string { return render.OrNone(string(p.Stage)) }},
	{Title: "REASON", Text: func(p client.Problem) string { return render.OrNone(string(p.Reason)) }},
	{Title: "MESSAGE", Text: func(p client.Problem) string { return p.Message }},
}
