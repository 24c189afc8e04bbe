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
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/allinone"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/remote"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// exitStatus ends the program with that status and no message.
type exitStatus int //nolint:errname // It is an outcome that travels as an error.

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

const (
	errorStatus = 2
	// killedStatus is what a shell reports for a program that Ctrl-C ended.
	killedStatus = 130
)

func main() {
	root := rootCommand()
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) { boundStop(cmd) }
	err := root.ExecuteContext(untilSignal())
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		stderr, flush := service.NeverHang(os.Stderr)
		_, _ = fmt.Fprintln(stderr, "crashfeed:", strings.TrimSpace(text.Block(err.Error())))
		flush()
		os.Exit(errorStatus)
	}
}

// boundStop ends the process if a command does not return after a signal, as when it writes to a pipe that nobody reads.
func boundStop(cmd *cobra.Command) {
	var grace time.Duration
	if notify, _ := cmd.Flags().GetBool("notify"); notify { // Most commands have no such flag.
		grace = allinone.ResolveWithin
	}
	overdue, expire := context.WithCancel(context.Background())
	context.AfterFunc(cmd.Context(), func() { time.AfterFunc(grace, expire) })
	service.ExitSoonAfter(overdue)
}

// untilSignal returns a context that ends at the first signal to stop. The second ends the process at once.
func untilSignal() context.Context {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	// Closing the terminal is a request to stop too, except under nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		<-signals
		stop()
		// The terminal and the shell each send a SIGHUP, so two of those are one request.
		for <-signals == syscall.SIGHUP { //nolint:revive // The condition does the work.
		}
		os.Exit(killedStatus)
	}()
	return ctx
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "crashfeed",
		Short:         "Tells you that a Kubernetes workload crashed, why, and when it recovered",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(runCommand(), demoCommand(), scanCommand(), gateCommand(), replayCommand(), clusterCommand())
	root.AddCommand(configCommand(), sinkCommand())
	root.AddCommand(remote.Incidents(), remote.Outages(), remote.Pods(), remote.Tail(), remote.Why(), remote.Silence(), remote.DeadLetters(exitStatus(1)))
	root.AddCommand(remote.Ack(), remote.Snooze(), remote.Unack())
	root.AddCommand(probeCommand(), doctorCommand(), versionCommand())
	root.AddCommand(recordCommand())
	root.AddCommand(mcpCommand(), remote.Report())
	root.AddCommand(remote.Status(exitStatus(1)), remote.Token(), createSecretCommand())
	present(root, os.Args[0])
	return root
}
