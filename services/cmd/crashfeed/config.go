package main

import (
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func configCommand() *cobra.Command {
	var needSecrets bool
	check := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check a policy file",
		Long: "Checks FILE, or the file that CRASHFEED_CONFIG names, and lists its sinks. It contacts nobody.\n" +
			"It warns of settings that are valid but will not do what they seem to.\n" +
			"A secret that cannot be read here is only noted, so that the check can run where the secrets are not.",
		Example: "  crashfeed config check crashfeed.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := os.Getenv("CRASHFEED_CONFIG")
			if len(args) > 0 {
				path = args[0]
			}
			return checkConfig(cmd, path, needSecrets)
		},
	}
	check.Flags().BoolVar(&needSecrets, "secrets", false, "fail if a variable or file of a sink or the heartbeat cannot be read here")
	config := &cobra.Command{
		Use: "config", Short: "Check the policy file", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	config.AddCommand(check)
	return config
}

func checkConfig(cmd *cobra.Command, path string, needSecrets bool) error {
	if path == "" {
		return errors.New("name a policy file, or set CRASHFEED_CONFIG")
	}
	p, err := policy.Load(path)
	if err != nil {
		return err
	}
	if _, err := emitter.HeartbeatURL(p); err != nil && needSecrets {
		return fmt.Errorf("%s: %w", path, err)
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
	var rows, warnings string
	for i := range p.Sinks {
		state := "ok"
		for _, warning := range p.Sinks[i].Warnings() {
			state = "see the warning below"
			warnings += fmt.Sprintf("Warning: sink %s: %s\n", p.Sinks[i].Name, warning)
		}
		if err := emitter.CheckSink(p.Sinks[i]); err != nil {
			// Loading a policy checks only the scheme of a shoutrrr URL.
			if needSecrets || p.Sinks[i].Type == policy.SinkShoutrrr && p.Sinks[i].URL.IsLiteral() {
				return fmt.Errorf("%s: %w", path, err)
			}
			state = fmt.Sprint("cannot send from here: ", errors.Unwrap(err))
		}
		rows += fmt.Sprintf("%s\t%s\t%s\n", p.Sinks[i].Name, p.Sinks[i].Type, state)
	}
	for _, warning := range p.AccessWarnings() {
		warnings += "Warning: " + warning + "\n"
	}
	if rows == "" {
		fmt.Fprintf(table, "%s is valid. It has no sinks.\n%s", path, warnings)
	} else {
		fmt.Fprintf(table, "%s is valid.\nSINK\tTYPE\tSTATE\n%s%s", path, rows, warnings)
	}
	return table.Flush()
}
