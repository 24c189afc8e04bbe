package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/watcher"
)

const forgetTimeout = 15 * time.Second

func clusterCommand() *cobra.Command {
	forget := &cobra.Command{
		Use: "forget NAME", Args: cobra.ExactArgs(1),
		Short: "Resolve a retired cluster's incidents and remove its records",
		Long: "Stop the cluster's watchers first: one that still runs brings it back. Its past events stay in the stream.\n" +
			"It reaches NATS by CRASHFEED_NATS_URL and the other CRASHFEED_NATS_* variables.",
	}
	source := forget.Flags().String("source", "", "forget only this set of namespaces, and keep the cluster")
	forget.RunE = func(cmd *cobra.Command, args []string) error {
		var config bus.Config
		names := watcher.Config{Cluster: args[0], Source: *source}
		if names.Cluster == "" || names.Validate() != nil {
			return errors.New("the name of a cluster or source is at most 63 letters, digits, - and _")
		}
		if err := service.Load(&config); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), forgetTimeout)
		defer cancel()
		b, err := bus.Connect(ctx, config, bus.Options{Name: "crashfeed cluster forget"})
		if err != nil {
			return fmt.Errorf("reach NATS (CRASHFEED_NATS_URL): %w", err)
		}
		defer b.Close()
		if err := b.Ensure(ctx); err != nil {
			return err
		}
		if err := classifier.Forget(ctx, b, names.Cluster, *source); err != nil {
			return err
		}
		if *source == "" {
			if err := watcher.Forget(ctx, b, names.Cluster); err != nil {
				return err
			}
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "The classifiers will resolve and remove what they hold of %s.\n", names.Cluster)
		return err
	}
	cluster := &cobra.Command{
		Use: "cluster", Short: "Retire a cluster", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cluster.AddCommand(forget)
	return cluster
}
