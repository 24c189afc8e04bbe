package main

import (
	"context"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/mcpserver"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/remote"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

func mcpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "mcp", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Short: "Answer a coding agent, as a Model Context Protocol server on standard input and output",
		Long: "Its tools only read. list_incidents, get_incident, list_outages and why ask the api, which is found as for the other commands.\n" +
			"scan reads the kubeconfig's cluster, and needs no server.",
		Example: `  crashfeed mcp
  crashfeed mcp --server https://crashfeed.example.com --token-file ~/.crashfeed-token`,
	}
	ask, policyPath := remote.Asker(cmd), policyFlag(cmd)
	options := mcpserver.Options{Version: service.Version()}
	cmd.Flags().BoolVar(&options.Logs, "logs", false, "give the agent log tails, and not only the line that tells most")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := loadPolicy(policyPath())
		if err != nil {
			return err
		}
		kubeconfig, kubeContext := cmd.Flag("kubeconfig").Value.String(), cmd.Flag("context").Value.String()
		options.Ask = func(ctx context.Context, act func(*client.Client) error) ([]string, error) {
			return withRemarks(ctx, func(call *cobra.Command) error { return ask(call, act) })
		}
		options.Scan = func(ctx context.Context, namespaces []string, survey classifier.SurveyOptions) (found []classifier.Finding, remarks []string, err error) {
			o := scanOptions{namespaces: namespaces, kubeconfig: kubeconfig, context: kubeContext, SurveyOptions: survey}
			remarks, err = withRemarks(ctx, func(call *cobra.Command) (err error) {
				var ifNone string
				if found, ifNone, err = o.survey(call, p); len(found) == 0 {
					call.PrintErrln(ifNone)
				}
				return err
			})
			return found, remarks, err
		}
		if err := mcpserver.New(options).Run(cmd.Context(), &mcp.StdioTransport{}); cmd.Context().Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}

// withRemarks runs a command's work for one call of a tool, and returns the lines that it would have printed.
func withRemarks(ctx context.Context, work func(call *cobra.Command) error) ([]string, error) {
	var call cobra.Command
	var printed strings.Builder
	call.SetContext(ctx)
	call.SetOut(&printed)
	call.SetErr(&printed)
	err := work(&call)
	return strings.FieldsFunc(printed.String(), func(r rune) bool { return r == '\n' }), err
}
