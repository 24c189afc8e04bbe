package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

func sinkCommand() *cobra.Command {
	var path, channel string
	test := &cobra.Command{
		Use:   "test NAME",
		Short: "Send a sample incident to a sink",
		Long: "Sends one sample incident from this machine to the named sink, whatever its match says.\n" +
			"On pagerduty, opsgenie, jsm and alertmanager it resolves the sample again at once.\n" +
			"The sinks that CRASHFEED_WEBHOOK_URL and CRASHFEED_SLACK_WEBHOOK_URL make are named webhook and slack.",
		Example: "  SLACK_TOKEN=... crashfeed sink test ops --config crashfeed.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var settings emitter.Config
			if err := service.Load(&settings); err != nil {
				return err
			}
			p, err := policy.Load(cmp.Or(path, os.Getenv("CRASHFEED_CONFIG")))
			if err != nil {
				return err
			}
			sink, err := sinkNamed(settings.AllSinks(p), args[0])
			if err != nil {
				return err
			}
			if channel != "" && !choosesChannel(sink) {
				return fmt.Errorf("--channel: sink %s cannot choose a channel", sink.Name)
			}
			for _, warning := range sink.Warnings() {
				cmd.PrintErrln("Warning:", warning)
			}
			resolved, err := emitter.SendSample(cmd.Context(), sink, settings.Cluster, channel)
			if err != nil {
				return err
			}
			outcome := "accepted a sample incident"
			if resolved {
				outcome += " and its resolve"
			}
			// Not on standard output, where a stdout sink has just written the sample.
			_, err = fmt.Fprintf(cmd.ErrOrStderr(), "Sink %s (%s) %s.\n", sink.Name, sink.Type, outcome)
			return err
		},
	}
	test.Flags().StringVar(&path, "config", "", "policy file (default $CRASHFEED_CONFIG)")
	test.Flags().StringVar(&channel, "channel", "", "send to this channel in place of the sink's own")
	sink := &cobra.Command{
		Use: "sink", Short: "Try out a sink", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	sink.AddCommand(test)
	return sink
}

func choosesChannel(sink policy.Sink) bool {
	return sink.Type == policy.SinkMattermost || sink.Type == policy.SinkTelegram || sink.Type == policy.SinkSlack && !sink.Token.IsZero()
}

func sinkNamed(sinks []policy.Sink, name string) (policy.Sink, error) {
	var names []string
	for _, sink := range sinks {
		if sink.Name == name {
			return sink, nil
		}
		names = append(names, sink.Name)
	}
	if len(names) == 0 {
		return policy.Sink{}, fmt.Errorf("no sink is named %q: none is set up; name a policy file with --config", name)
	}
	return policy.Sink{}, fmt.Errorf("no sink is named %q; there are: %s", name, strings.Join(names, ", "))
}
