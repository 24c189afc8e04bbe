package main

import (
	"bufio"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/outage"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher"
)

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay FILE", Args: cobra.ExactArgs(1),
		Short: "Print the events that a recording yields",
		Long: "Reads the output of `crashfeed record`, or of `kubectl get -w -o json --output-watch-events`, plain or gzipped.\n" +
			"FILE may be - for standard input. Nothing is sent or written.",
		Example: `  crashfeed replay night.jsonl.gz -o json
  crashfeed replay night.jsonl.gz --outages
  crashfeed replay night.jsonl.gz --config new.yaml --notifications`,
	}
	policyPath, format := policyFlag(cmd), render.Flag(cmd)
	notifications := cmd.Flags().Bool("notifications", false, "show who would have been told what, in place of the events")
	outages := cmd.Flags().Bool("outages", false, "show the outages as each last stood, in place of the events")
	cmd.MarkFlagsMutuallyExclusive("notifications", "outages")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := loadPolicy(policyPath())
		if err != nil {
			return err
		}
		file, name, err := openInput(cmd, args[0])
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		feed := func(step func(*snapshot.Snapshot) error) error {
			return watcher.Replay(file, name, clusterName(), p, func(s *snapshot.Snapshot) error {
				if err := cmd.Context().Err(); err != nil {
					return err
				}
				return step(s)
			})
		}
		if *notifications {
			return printNotifications(cmd, *format, p, feed)
		}
		if *outages {
			return printOutages(cmd, *format, p, feed)
		}
		out, count := bufio.NewWriter(cmd.OutOrStdout()), 0
		err = classifier.Replay(p, feed, func(e event.Event) error {
			count++
			return printEvent(out, *format, e)
		})
		if flushErr := out.Flush(); err == nil {
			err = flushErr
		}
		if err == nil && count == 0 {
			cmd.PrintErrln("Nothing crashed or failed in " + name + ".")
		}
		return err
	}
	return cmd
}

func printEvent(w io.Writer, format render.Format, e event.Event) error {
	return render.PrintNext(w, format, e, func(p *render.Printer) {
		p.Line(render.Cell{Text: e.Time.Local().Format(time.TimeOnly)}, render.Cell{Text: emitter.Line(e)})
	})
}

func printOutages(cmd *cobra.Command, format render.Format, p *policy.Policy, feed classifier.Feed) error {
	var index outage.Index
	err := classifier.Replay(p, feed, func(e event.Event) error {
		if e.Incident != nil {
			index.Put(e.Incident)
		}
		return nil
	})
	if err != nil {
		return err
	}
	outages := index.All()
	if len(outages) == 0 {
		cmd.PrintErrln("No incidents had a root in common.")
	}
	for i, o := range outages {
		public := o.Public()
		err := render.PrintNext(cmd.OutOrStdout(), format, public, func(p *render.Printer) {
			if i > 0 {
				p.Line()
			}
			render.Outage(p, public)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func printNotifications(cmd *cobra.Command, format render.Format, p *policy.Policy, feed classifier.Feed) error {
	if len(p.Sinks) == 0 {
		cmd.PrintErrln("The policy has no sinks, so nobody would have been told. Name one that has with --config.")
	}
	events, end, err := classifier.History(p, feed)
	if err != nil {
		return err
	}
	notifications, err := emitter.Preview(p, events, end)
	if err != nil {
		return err
	}
	for _, n := range notifications {
		err := render.PrintNext(cmd.OutOrStdout(), format, n, func(p *render.Printer) {
			to, outcome := n.Sink, string(n.Outcome)
			if n.Channel != "" {
				to += " " + n.Channel
			}
			if n.Reason != "" {
				outcome += " (" + n.Reason + ")"
			}
			p.Line(render.Cell{Text: n.At.Local().Format(time.TimeOnly)}, render.Cell{Text: to + ":", Colour: render.Bold},
				render.Cell{Text: n.Kind + " " + outcome + ":"}, render.Cell{Text: n.Title})
			if p.Wide && n.Sent() {
				p.Block(n.Text)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
