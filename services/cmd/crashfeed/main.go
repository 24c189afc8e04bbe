// Command crashfeed runs the whole pipeline in one process, and is the client of a deployed one.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// exitStatus ends the program with that status and no message.
type exitStatus int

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
		fmt.Fprintln(os.Stderr, "crashfeed:", err)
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
	root.AddCommand(configCommand(), sinkCommand())
	return root
}
