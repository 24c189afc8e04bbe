package remote

import (
	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// Asker adds the flags that say how to reach the api to a command that lasts and only reads. The function that it returns looks
// for the api anew at each call, which gives it the context and the standard error for remarks.
func Asker(cmd *cobra.Command) func(call *cobra.Command, ask func(*client.Client) error) error {
	server := serverFlags(cmd)
	return func(call *cobra.Command, ask func(*client.Client) error) error {
		return server.read(func(_ *cobra.Command, api *client.Client, _ []string) error { return ask(api) })(call, nil)
	}
}
