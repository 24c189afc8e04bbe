// Command crashfeed runs the whole pipeline in one process, and is the client of a deployed one.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/remote"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// exitStatus ends the program with that status and no message.
type exitStatus int //nolint:errname // It is an outcome that travels as an error.

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

const errorStatus = 2

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "crashfeed:", strings.TrimSpace(text.Block(err.Error())))
		os.Exit(errorStatus)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "crashfeed",
		Short:         "Tells you that a Kubernetes workload crashed, why, and when it recovered",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(runCommand(), demoCommand(), scanCommand(), replayCommand(), clusterCommand())
	root.AddCommand(configCommand(), sinkCommand())
	root.AddCommand(remote.Incidents(), remote.Pods(), remote.Tail(), remote.Why(), remote.Silence(), remote.DeadLetters())
	root.AddCommand(probeCommand(), doctorCommand(), versionCommand())
	root.AddCommand(recordCommand())
	root.AddCommand(remote.Status(exitStatus(1)), createSecretCommand())
	present(root, os.Args[0])
	return root
}
