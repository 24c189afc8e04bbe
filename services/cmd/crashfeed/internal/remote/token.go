package remote

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// Token is "crashfeed token".
func Token() *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Short: "Print the token of your crashfeed run, for a script",
		Example: `  crashfeed token --link
  curl -H "Authorization: Bearer $(crashfeed token -s 127.0.0.1:8080)" http://127.0.0.1:8080/api/v1/incidents`,
	}
	server, link := placeFlags(cmd), cmd.Flags().Bool("link", false, "print the link that opens the web page signed in")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		at, err := server.locate(reading)
		switch {
		case err != nil:
			return err
		case at.own.Address == "":
			return errors.New("no `crashfeed run` of yours is running at that address")
		case at.own.Token == "":
			return fmt.Errorf("%s made no token: it needs none, or its tokens were set by variables", at.own)
		case *link:
			_, err = fmt.Fprintln(cmd.OutOrStdout(), at.own.Link())
		default:
			_, err = fmt.Fprintln(cmd.OutOrStdout(), at.own.Token)
		}
		return err
	}
	return cmd
}
