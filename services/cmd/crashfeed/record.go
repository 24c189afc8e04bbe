package main

import (
	"compress/gzip"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/watcher"
)

func recordCommand() *cobra.Command {
	var (
		options             watcher.Recording
		kubeconfig, context string
	)
	cmd := &cobra.Command{
		Use:   "record [FILE]",
		Short: "Save what happens in a cluster, redacted, for crashfeed replay",
		Long: "Saves pods, their owners, nodes and Events as they change, until --duration or an interrupt.\n" +
			"The values of variables, arguments and probes become serial numbers, and messages are redacted.\n" +
			"A FILE that ends in .gz is compressed. With none, or -, it writes to standard output.",
		Example: "  crashfeed record -n shop --duration 10m shop.jsonl.gz",
		Args:    cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG)")
	flags.StringVar(&context, "context", os.Getenv("CRASHFEED_CONTEXT"), "kubeconfig context")
	flags.StringSliceVarP(&options.Namespaces, "namespace", "n", nil, "namespaces to record (default all)")
	flags.BoolP("all-namespaces", "A", false, "record every namespace, as without -n")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	flags.DurationVar(&options.Duration, "duration", 0, "stop after this long")
	flags.BoolVar(&options.Logs, "logs", false, "also save the redacted end of the log of each container that crashes")
	policyPath := policyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if options.Duration < 0 {
			return errors.New("--duration must not be negative")
		}
		if options.Policy, err = loadPolicy(policyPath()); err != nil {
			return err
		}
		target, err := kube.Load(kubeconfig, context)
		if err != nil {
			return err
		}
		options.Kube, options.Log = target.Config, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		record := func(w io.Writer) error { return watcher.Record(cmd.Context(), w, options) }
		if len(args) == 0 || args[0] == "-" {
			return record(cmd.OutOrStdout())
		}
		return recordToFile(args[0], record)
	}
	return cmd
}

// recordToFile never overwrites a recording, which cannot be made again, and leaves no empty file behind.
func recordToFile(path string, record func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	var w io.Writer = file
	finish := func() error { return nil }
	if strings.HasSuffix(path, ".gz") {
		compressed := gzip.NewWriter(file)
		w, finish = compressed, compressed.Close
	}
	err = record(w)
	if written, _ := file.Seek(0, io.SeekCurrent); err != nil && written == 0 {
		return errors.Join(err, file.Close(), os.Remove(path))
	}
	return errors.Join(err, finish(), file.Close())
}
