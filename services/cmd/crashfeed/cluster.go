package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/instance"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/watcher"
)

const (
	connectTimeout = 15 * time.Second
	forgetTimeout  = 30 * time.Second
)

func clusterCommand() *cobra.Command {
	forget := &cobra.Command{
		Use: "forget NAME", Args: cobra.ExactArgs(1),
		Short: "Resolve a retired cluster's incidents and remove its records",
		Long: "It refuses while a watcher of the cluster still runs, which takes some seconds to rule out. Past events stay in the stream, and past incidents in reports.\n" +
			"It reaches NATS by CRASHFEED_NATS_URL and the other CRASHFEED_NATS_* variables, or else that of your crashfeed run.",
	}
	source := forget.Flags().String("source", "", "forget only this set of namespaces, and keep the cluster")
	kubeContext := forget.Flags().String("context", "", "use the NATS of the crashfeed run of this kubeconfig context")
	forget.RunE = func(cmd *cobra.Command, args []string) error {
		names := watcher.Config{Cluster: args[0], Source: *source}
		if names.Cluster == "" || names.Validate() != nil {
			return errors.New("the name of a cluster or source is at most 63 letters, digits, - and _")
		}
		b, err := connectToNATS(cmd.Context(), *kubeContext)
		if err != nil {
			return err
		}
		defer b.Close()
		if err := forgetCluster(cmd.Context(), b, names.Cluster, *source); err != nil {
			return err
		}
		what := "cluster " + names.Cluster
		if *source != "" {
			what = "source " + *source + " of " + what
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "The classifiers will resolve and remove what they hold of %s.\n", what)
		return err
	}
	cluster := &cobra.Command{
		Use: "cluster", Short: "Retire a cluster", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cluster.AddCommand(forget)
	return cluster
}

func forgetCluster(ctx context.Context, b *bus.Bus, cluster, source string) error {
	ctx, cancel := context.WithTimeout(ctx, forgetTimeout)
	defer cancel()
	if err := b.Ensure(ctx); err != nil {
		return err
	}
	if err := classifier.CheckRetired(ctx, b, cluster, source); err != nil {
		return err
	}
	if err := classifier.Forget(ctx, b, cluster, source); err != nil || source != "" {
		return err
	}
	return watcher.Forget(ctx, b, cluster)
}

// connectToNATS reaches the one that the variables name, or else the one inside the user's run.
func connectToNATS(ctx context.Context, kubeContext string) (*bus.Bus, error) {
	var config bus.Config
	if err := service.Load(&config); err != nil {
		return nil, err
	}
	if running := instance.List(); kubeContext != "" || config.URL == "" && len(running) > 0 {
		own, err := runWithNATS(running, kubeContext)
		if err != nil {
			return nil, err
		}
		config = bus.Config{URL: own.NATSURL, Partitions: own.Partitions}
	}
	if config.URL == "" {
		return nil, errors.New("set CRASHFEED_NATS_URL to the NATS of your install; " + runForgetsByItself)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	b, err := bus.Connect(ctx, config, bus.Options{Name: "crashfeed cluster forget"})
	if err != nil {
		return nil, fmt.Errorf("reach NATS (CRASHFEED_NATS_URL): %w", err)
	}
	return b, nil
}

const runForgetsByItself = "`crashfeed run` by itself forgets what an earlier run watched under another name or in other namespaces"

func runWithNATS(running []instance.Instance, kubeContext string) (instance.Instance, error) {
	cluster, err := instance.ClusterOf("", kubeContext)
	if err != nil {
		return instance.Instance{}, err
	}
	switch found := instance.Of(running, cluster); {
	case len(found) != 1:
		return instance.Instance{}, fmt.Errorf("%d of your `crashfeed run` processes match the kubeconfig context: set CRASHFEED_NATS_URL, or give --context", len(found))
	case !found[0].EmbedsNATS:
		return instance.Instance{}, fmt.Errorf("%s shares a NATS with others: set CRASHFEED_NATS_URL as you did for it, and give no --context", found[0])
	case found[0].NATSURL == "":
		return instance.Instance{}, fmt.Errorf("%s holds only the cluster that it is watching: %s", found[0], runForgetsByItself)
	default:
		return found[0], nil
	}
}
