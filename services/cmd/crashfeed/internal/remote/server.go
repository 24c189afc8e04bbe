// Package remote holds the commands that ask a running crashfeed through its HTTP API.
package remote

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
)

const defaultServer = "http://127.0.0.1:8080"

// server holds the flags that say how to reach the api.
type server struct{ url, token, tokenFile string }

// serverFlags adds them to a command and its subcommands. The variables are read late, so that --help shows no token.
func serverFlags(cmd *cobra.Command) *server {
	s, flags := new(server), cmd.PersistentFlags()
	flags.StringVarP(&s.url, "server", "s", "", "`URL` of the api (default $CRASHFEED_SERVER, else "+defaultServer+")")
	flags.StringVar(&s.token, "token", "", "the api's read or write `token` (default $CRASHFEED_TOKEN)")
	flags.StringVar(&s.tokenFile, "token-file", "", "`file` that holds the token")
	cmd.MarkFlagsMutuallyExclusive("token", "token-file")
	return s
}

func (s *server) client() (*client.Client, error) {
	token := cmp.Or(s.token, os.Getenv("CRASHFEED_TOKEN"))
	if s.tokenFile != "" {
		content, err := os.ReadFile(s.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		token = string(content)
	}
	address := cmp.Or(s.url, os.Getenv("CRASHFEED_SERVER"), defaultServer)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	api, err := client.New(address, client.Options{Token: strings.TrimSpace(token)})
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	return api, nil
}

// action is the work of a command.
type action func(cmd *cobra.Command, api *client.Client, args []string) error

// run makes a RunE of an action, and adds to its errors what to do about them.
func (s *server) run(act action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		api, err := s.client()
		if err != nil {
			return err
		}
		err = act(cmd, api, args)
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusUnauthorized {
			return fmt.Errorf("%w (set --token, --token-file or CRASHFEED_TOKEN)", err)
		}
		if failure, ok := errors.AsType[*url.Error](err); ok {
			return fmt.Errorf("cannot reach the api: %w (start `crashfeed run` or `crashfeed demo`, or set --server)", failure.Err)
		}
		return err
	}
}

// completeIDs has the shell offer the ids of what the api lists.
func completeIDs[T any](s *server, list func(*cobra.Command, *client.Client) (client.List[T], error), id func(T) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		if api, err := s.client(); err == nil {
			page, _ := list(cmd, api) // A failure offers nothing.
			for _, item := range page.Items {
				ids = append(ids, id(item))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
