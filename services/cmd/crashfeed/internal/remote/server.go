// Package remote holds the commands that ask a running crashfeed through its HTTP API.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const defaultServer = "http://127.0.0.1:8080"

// server holds the flags that say how to reach the api.
type server struct{ url, context, kubeconfig, dataDir, token, tokenFile string }

// serverFlags adds them to a command and its subcommands. The variables are read late, so that --help shows no token.
func serverFlags(cmd *cobra.Command) *server {
	s, flags := placeFlags(cmd), cmd.PersistentFlags()
	flags.StringVar(&s.token, "token", "", "the api's read or write `token` (default that of your crashfeed run, else $CRASHFEED_TOKEN)")
	flags.StringVar(&s.tokenFile, "token-file", "", "`file` that holds the token")
	cmd.MarkFlagsMutuallyExclusive("token", "token-file")
	return s
}

func placeFlags(cmd *cobra.Command) *server {
	s, flags := new(server), cmd.PersistentFlags()
	flags.StringVarP(&s.url, "server", "s", "", "`URL` of the api (default $CRASHFEED_SERVER, else your crashfeed run, else "+defaultServer+")")
	flags.StringVar(&s.context, "context", "", "use the crashfeed run of this kubeconfig context (default the current one)")
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "kubeconfig `file` that holds the context")
	flags.StringVar(&s.dataDir, "data-dir", "", "use the crashfeed run that keeps its data in this `directory`")
	cmd.MarkFlagsMutuallyExclusive("server", "context", "data-dir")
	return s
}

func (s *server) client(at place) (*client.Client, error) {
	options := client.Options{Token: cmp.Or(s.token, at.own.Token, os.Getenv("CRASHFEED_TOKEN"))}
	if s.tokenFile != "" {
		content, err := os.ReadFile(s.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		options.Token = text.Decode(content)
	}
	options.Token = strings.TrimSpace(options.Token)
	if at.own.Address != "" {
		// The token of a run goes only to that process: through no proxy, and only over a connection that Dial has checked.
		options.Transport = &http.Transport{
			DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return at.own.Dial(ctx) },
			IdleConnTimeout: 10 * time.Second,
		}
	}
	api, err := client.New(at.url, options)
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	return api, nil
}

// action is the work of a command.
type action func(cmd *cobra.Command, api *client.Client, args []string) error

type runE = func(*cobra.Command, []string) error

// read makes a RunE of an action that changes nothing.
func (s *server) read(act action) runE { return s.run(reading, act) }

// change wraps a command that writes. It refuses to guess which crashfeed the user means.
func (s *server) change(act action) runE { return s.run(changing, act) }

// run adds to an action's errors what to do about them.
func (s *server) run(purpose purpose, act action) runE {
	var said string
	return func(cmd *cobra.Command, args []string) error {
		at, err := s.locate(purpose)
		if err != nil {
			return err
		}
		api, err := s.client(at)
		if err != nil {
			return err
		}
		if at.assumed && isDemo(cmd.Context(), api) {
			if purpose == changing {
				return fmt.Errorf("nothing was changed, because %[1]s is a demo: if you mean it, give --server %[1]s", at.url)
			}
			at.remark = "Using the demo at " + at.url + "."
		}
		if at.remark != "" && at.remark != said {
			said = at.remark
			cmd.PrintErrln(text.Line(at.remark))
		}
		return advise(act(cmd, api, args))
	}
}

// isDemo recognises a demo that is not registered, such as another user's. An api that does not answer fails the command itself.
func isDemo(ctx context.Context, api *client.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	answer, err := api.Instance(ctx)
	return err == nil && answer.Demo
}

func advise(err error) error {
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusUnauthorized {
		return fmt.Errorf("%w (set --token, --token-file or CRASHFEED_TOKEN)", err)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the api: %w (start `crashfeed run` or `crashfeed demo`, or set --server)", failure.Err)
	}
	return err
}

// completeIDs has the shell offer the ids of what the api lists. A failure offers nothing.
func completeIDs[T any](s *server, list func(*cobra.Command, *client.Client) (client.List[T], error), id func(T) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		at, err := s.locate(reading)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if api, err := s.client(at); err == nil {
			page, _ := list(cmd, api)
			for _, item := range page.Items {
				ids = append(ids, id(item))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
