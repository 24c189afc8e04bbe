package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/datadir"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/instance"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// greetTimeout is how long run waits for the API server before it starts without an answer.
const greetTimeout = 5 * time.Second

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run", Args: cobra.NoArgs,
		Short: "Watch a cluster, with everything in one process",
		Long: "Prints a line for each event, writes Kubernetes Events, sends to the policy's sinks and serves the web page.\n" +
			"It embeds NATS and a store, unless CRASHFEED_NATS_URL or CRASHFEED_REDIS_URL name real ones.",
		Example: `  crashfeed run --dry-run
  CRASHFEED_WEBHOOK_URL=http://127.0.0.1:9000/hook crashfeed run -n shop`,
	}
	l, flags := newLaunch(cmd), cmd.Flags()
	kubeconfig := flags.String("kubeconfig", "", "kubeconfig file")
	kubeContext := flags.String("context", "", "kubeconfig context")
	namespaces := flags.StringSliceP("namespace", "n", nil, "watch only these namespaces (default all)")
	dataDir := flags.String("data-dir", "", "where to keep data (default a folder per cluster in the user's state folder)")
	dryRun := flags.Bool("dry-run", false, "write nothing to the cluster, send nothing and keep nothing")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "notify")
	cmd.RunE = l.runE(func() error {
		if len(*namespaces) > 0 {
			l.Watcher.Namespaces, l.Watcher.Source = *namespaces, os.Getenv("CRASHFEED_SOURCE")
			if err := l.Watcher.Validate(); err != nil {
				return err
			}
		}
		l.Embedded.DataDir, l.Emitter.DryRun = cmp.Or(*dataDir, l.Embedded.DataDir), *dryRun || l.Emitter.DryRun
		if l.Watcher.Play != "" {
			return l.play()
		}
		target, err := kube.Load(*kubeconfig, cmp.Or(*kubeContext, l.Watcher.Context))
		if errors.Is(err, kube.ErrNoConfig) {
			return fmt.Errorf("%w; `crashfeed demo` needs no cluster", err)
		} else if err != nil {
			return err
		}
		return l.watch(target)
	})
	return cmd
}

// play is the demo with any recording. That may be of a real cluster, so it needs a token.
func (l *launch) play() error {
	l.preparePlay("the recording " + l.Watcher.Play)
	if l.Embedded.DataDir == "" || l.Emitter.DryRun {
		return l.serveThrowaway()
	}
	l.useEmbeddedServers()
	return l.serveIn(l.Embedded.DataDir, datadir.Cluster{Recording: true})
}

func (l *launch) watch(target *kube.Target) error {
	l.Watcher.Kube, l.Watcher.LeaseNamespace = target.Config, cmp.Or(l.Watcher.LeaseNamespace, target.Namespace)
	l.Watcher.CommandContext = cmp.Or(l.Watcher.CommandContext, target.Context)
	l.Emitter.Kube, l.Emitter.Namespaces = target.Config, l.Watcher.Namespaces
	l.self = instance.Instance{
		Kind: instance.Run, Context: target.Context, Endpoint: state.Endpoint(target.Config), Server: target.Config.Host,
		Namespaces: l.Watcher.Namespaces,
	}
	identity, err := l.greet(target)
	if err != nil {
		return err
	}
	what := describeScope(target, l.Watcher.Namespaces)
	if l.Emitter.DryRun {
		l.self.Kind, l.Watcher.AnnotateClaims = instance.DryRun, false
		l.say("Watching %s. This is a dry run: nothing is written or sent.", what)
		return l.serveThrowaway()
	}
	if l.Emitter.KubernetesEvents {
		what += ", and writing Kubernetes Events to it"
	}
	l.say("Watching %s.", what)
	cluster := datadir.Cluster{Identity: identity, Context: target.Context, Endpoint: l.self.Endpoint}
	switch dir := l.Embedded.DataDir; {
	case l.NATS.URL != "" && l.Redis.URL != "":
		return l.serve()
	case dir != "":
		l.Watcher.Identified = func(identity kube.Identity) error {
			cluster.Identity = identity
			_, err := datadir.Claim(l.cmd.Context(), dir, cluster, l.SourceKey())
			return err
		}
		return l.serveIn(dir, cluster)
	}
	return l.serveInOwnDirectory(cluster)
}

// greet returns the cluster's identity, or nil if the API server does not answer. It fails if there is nothing to watch.
func (l *launch) greet(target *kube.Target) (kube.Identity, error) {
	clients, err := kube.NewClients(target.Config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(l.cmd.Context(), greetTimeout)
	defer cancel()
	identity, err := clients.Identify(ctx, l.Watcher.LeaseNamespace)
	if stopped := l.cmd.Context().Err(); stopped != nil {
		return nil, stopped
	}
	if err != nil {
		l.log.Warn("starting without an answer from the API server", "server", target.Config.Host, "error", err)
		return nil, nil
	}
	var missing []string
	for _, namespace := range l.Watcher.Namespaces {
		if err := clients.CheckNamespace(ctx, namespace); err != nil {
			missing = append(missing, err.Error())
		}
	}
	// One namespace that was deleted must not keep a restarted run from watching the others.
	if len(missing) > 0 && len(missing) == len(l.Watcher.Namespaces) {
		return nil, errors.New(strings.Join(missing, "; "))
	}
	for _, problem := range missing {
		l.say("Warning: %s", problem)
	}
	return identity, nil
}

func describeScope(target *kube.Target, namespaces []string) string {
	what := "the cluster at " + target.Config.Host
	if target.Context != "" {
		what = fmt.Sprintf("cluster %s (%s)", target.Context, target.Config.Host)
	}
	if len(namespaces) > 0 {
		what = strings.Join(namespaces, ", ") + " in " + what
	}
	return what
}

// serveIn is serve for data that is kept in a directory, which must not be another cluster's.
func (l *launch) serveIn(dir string, cluster datadir.Cluster) error {
	owner, err := datadir.Claim(l.cmd.Context(), dir, cluster, l.SourceKey())
	if err != nil {
		return err
	}
	if l.self.DataDir, err = filepath.Abs(dir); err != nil {
		return err
	}
	l.Embedded.DataDir, l.OwnSources = dir, owner.Sources
	l.say("Data is kept in %s.", dir)
	return l.serve()
}

var errWrongDirectory = errors.New("the cluster's data is in another directory")

// serveInOwnDirectory uses the cluster's default directory. While the API server is down that is a guess, which lets
// MonitorBlind be raised. The watcher publishes nothing of the cluster until the guess has been checked.
func (l *launch) serveInOwnDirectory(cluster datadir.Cluster) error {
	ctx := l.cmd.Context()
	root, err := state.Root()
	if err != nil {
		return fmt.Errorf("no place for data (%w): use --data-dir", err)
	}
	for ctx.Err() == nil {
		// A provisional directory may hold an open MonitorBlind, which only a run on it can resolve.
		dir, provisional := datadir.Provisional(root, cluster)
		if !provisional {
			if dir, err = datadir.Find(ctx, root, cluster); err == nil {
				dir, err = datadir.Rename(dir, cluster)
			}
			if err != nil {
				return err
			}
		}
		l.Watcher.Identified = func(identity kube.Identity) error {
			cluster.Identity = identity
			right, err := datadir.Find(ctx, root, cluster)
			if err == nil && right != dir {
				return errWrongDirectory
			} else if err == nil {
				_, err = datadir.Claim(ctx, dir, cluster, l.SourceKey())
			}
			return err
		}
		discard := false
		l.IsFinal = func(err error) bool {
			unclaimed, provisional := datadir.Provisional(root, cluster)
			discard = errors.Is(err, errWrongDirectory) && provisional && unclaimed == dir
			return discard
		}
		claim := cluster
		if provisional && len(claim.Identity) > 0 {
			claim.Identity = nil // It stays provisional until the check above.
		}
		if err := l.serveIn(dir, claim); !errors.Is(err, errWrongDirectory) {
			return err
		}
		l.say("The API server has answered, and %v.", errWrongDirectory)
		if discard {
			if err := os.RemoveAll(dir); err != nil {
				return fmt.Errorf("remove a provisional data directory: %w", err)
			}
		}
	}
	return nil
}
