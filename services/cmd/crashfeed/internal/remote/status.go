package remote

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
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
	cmd.RunE = server.run(func(cmd *cobra.Command, api *client.Client, _ []string) error {
		deadline := time.Now().Add(*wait)
		status, err := api.Status(cmd.Context())
		for (err != nil || status.Health != client.Healthy) && time.Now().Before(deadline) {
			select {
			case <-cmd.Context().Done():
				return cmd.Context().Err()
			case <-time.After(statusPoll):
			}
			status, err = api.Status(cmd.Context())
		}
		if err != nil {
			return err
		}
		err = render.Print(cmd.OutOrStdout(), *format, status, func(p *render.Printer) {
			p.Line(render.Cell{Text: fmt.Sprintf("%s (sources: %d, open incidents: %d, dead letters: %d)",
				status.Health, len(status.Sources), status.OpenIncidents, status.DeadLetters)})
			for _, problem := range status.Problems {
				p.Line(render.Cell{Text: problem.Message})
			}
		})
		if err == nil && status.Health != client.Healthy {
			return unwell
		}
		return err
	})
	return cmd
}
