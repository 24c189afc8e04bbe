package watcher

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/clustername"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/lease"
	"github.com/crashfeed/crashfeed/services/watcher/internal/sender"
)

const healthCondition = "watcher"

// Run watches, or plays a recording, until ctx ends.
func Run(ctx context.Context, config Config, env service.Env) error {
	if err := config.Prepare(); err != nil {
		return err
	}
	env.Health.Condition(healthCondition)
	snd := &sender.Sender{Cluster: config.Cluster, Source: config.Source, Bus: env.Bus, Buffer: config.Buffer, Health: env.Health, Log: env.Log}
	names := clustername.Name{Bus: env.Bus, Cluster: config.Cluster, Health: env.Health, Log: env.Log, Sole: env.Solo}
	run := watchCluster
	if config.Play != "" {
		run = playRecording
	}
	if err := run(ctx, config, env, snd, names); ctx.Err() == nil {
		return err
	}
	return nil
}

// Kinds returns what a watcher lists and watches. The rows are read-only.
func Kinds() []*kubecache.KindInfo { return kubecache.Kinds }

// Forget frees a retired cluster's name for another.
func Forget(ctx context.Context, b *bus.Bus, cluster string) error {
	return clustername.Name{Bus: b, Cluster: cluster}.Forget(ctx)
}

// Clusters returns the identity of each cluster that a watcher has given a name and nobody has forgotten.
// It is empty for a recording, and for a cluster whose namespaces may not be read.
func Clusters(ctx context.Context, b *bus.Bus) (map[string]kube.Identity, error) {
	return clustername.Clusters(ctx, b)
}

func watchCluster(ctx context.Context, config Config, env service.Env, snd *sender.Sender, names clustername.Name) error {
	group, ctx := errgroup.WithContext(ctx)
	c, err := newCluster(ctx, config, env, snd)
	if err != nil {
		return err
	}
	// The Lease must not share the fate of the watches' connections.
	leases, err := apiwatch.NewClient(config.Kube)
	if err != nil {
		return err
	}
	defer leases.Disconnect()
	elector := &lease.Elector{
		Client: leases, Namespace: config.home(), Name: config.leaseName(), Duration: config.LeaseDuration,
		Barred: c.identity.mismatch, Log: env.Log,
	}
	claim := func(identity kube.Identity) error {
		if config.Identified != nil && len(identity) > 0 {
			if err := config.Identified(identity); err != nil {
				return err
			}
		}
		return names.Claim(ctx, identity)
	}
	group.Go(func() error { return c.follow(ctx) })
	group.Go(func() error {
		snd.ReportUnsynced(ctx, func() error { return cmp.Or(c.watches.Problem(), elector.Problem()) })
		return nil
	})
	group.Go(func() error {
		if !closes(ctx, c.settled) {
			return nil
		}
		identity := c.identity.get()
		if err := claim(identity); err != nil {
			return err
		}
		if len(identity) == 0 {
			// It may be readable later.
			group.Go(func() error {
				if !closes(ctx, c.identity.learned) {
					return nil
				}
				return claim(c.identity.get())
			})
		}
		env.Health.Check(healthCondition, func() error { return cmp.Or(c.watches.Problem(), listing(snd, env.Solo)) })
		if env.Solo {
			return c.lead(ctx, names, func() bool { return true })
		}
		group.Go(func() error { reportLease(ctx, env.Health, elector); return nil })
		return elector.Run(ctx, func(ctx context.Context) error { return c.lead(ctx, names, elector.Held) })
	})
	return group.Wait()
}

// closes waits for the channel to close, and is false if ctx ends first.
func closes(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// reportLease shows when this replica could not lead. A restart would not mend that.
func reportLease(ctx context.Context, health *service.Health, elector *lease.Elector) {
	task := health.Task(client.Watcher, "taking the Lease")
	defer task.End()
	await.Every(ctx, upkeep, func() {
		if err := elector.Problem(); err != nil {
			task.Block(client.KubernetesUnavailable, err)
		} else {
			task.Idle()
		}
	})
}

// listing returns an error while a leader's first lists are under way. A standby is ready without.
func listing(snd *sender.Sender, mustLead bool) error {
	if leading, listed := snd.Leading(); (leading || mustLead) && !listed {
		return errors.New("publishing the first list")
	}
	return nil
}
