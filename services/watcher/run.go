package watcher

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/feed"
	"github.com/crashfeed/crashfeed/services/watcher/internal/lease"
	"github.com/crashfeed/crashfeed/services/watcher/internal/roster"
)

const healthCondition = "watcher"

// Run watches, or plays a recording, until ctx ends.
func Run(ctx context.Context, config Config, env service.Env) error {
	if err := config.Prepare(); err != nil {
		return err
	}
	env.Health.Condition(healthCondition)
	f := &feed.Feed{Cluster: config.Cluster, Source: config.Source, Bus: env.Bus, Buffer: config.Buffer, Log: env.Log}
	names := roster.Roster{Bus: env.Bus, Cluster: config.Cluster, Log: env.Log, Sole: env.Solo}
	run := watchCluster
	if config.Play != "" {
		run = playRecording
	}
	if err := run(ctx, config, env, f, names); ctx.Err() == nil {
		return err
	}
	return nil
}

// Forget frees a retired cluster's name for another.
func Forget(ctx context.Context, b *bus.Bus, cluster string) error {
	return roster.Roster{Bus: b, Cluster: cluster}.Forget(ctx)
}

// Clusters returns the identity of each cluster that a watcher has given a name and nobody has forgotten.
// It is empty for a recording, and for a cluster whose namespaces may not be read.
func Clusters(ctx context.Context, b *bus.Bus) (map[string]kube.Identity, error) {
	return roster.Clusters(ctx, b)
}

func watchCluster(ctx context.Context, config Config, env service.Env, f *feed.Feed, names roster.Roster) error {
	group, ctx := errgroup.WithContext(ctx)
	c, err := newCluster(ctx, config, env, f)
	if err != nil {
		return err
	}
	// The Lease must not share the fate of the watches' connections.
	client, err := apiwatch.NewClient(config.Kube)
	if err != nil {
		return err
	}
	defer client.Disconnect()
	group.Go(func() error { return c.follow(ctx) })
	group.Go(func() error {
		select {
		case <-c.settled:
		case <-ctx.Done():
			return nil
		}
		home := cmp.Or(config.LeaseNamespace, metav1.NamespaceDefault)
		identity, err := identify(ctx, client, home, env.Log)
		if err == nil {
			err = names.Claim(ctx, identity)
		}
		if err != nil {
			return err
		}
		env.Health.Check(healthCondition, func() error { return cmp.Or(c.watches.Problem(), listing(f, env.Solo)) })
		if env.Solo {
			return c.lead(ctx, names, identity, func() bool { return true })
		}
		elector := &lease.Elector{Client: client, Namespace: home, Name: config.leaseName(), Duration: config.LeaseDuration, Log: env.Log}
		return elector.Run(ctx, func(ctx context.Context) error { return c.lead(ctx, names, identity, elector.Held) })
	})
	return group.Wait()
}

// listing returns an error while a leader's first lists are under way. A standby is ready without.
func listing(f *feed.Feed, mustLead bool) error {
	if leading, listed := f.Leading(); (leading || mustLead) && !listed {
		return errors.New("publishing the first list")
	}
	return nil
}

func identify(ctx context.Context, client *apiwatch.Client, home string, log *slog.Logger) (identity kube.Identity, err error) {
	err = await.Success(ctx, log, "the API server", func() error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		identity, err = client.Identify(ctx, home)
		return err
	})
	if err == nil && len(identity) == 0 {
		log.Warn("cannot tell this cluster from another of the same name", "reason", "missing RBAC right: get namespaces")
	}
	return identity, err
}
