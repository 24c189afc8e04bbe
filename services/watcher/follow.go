package watcher

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/build"
	"github.com/crashfeed/crashfeed/services/watcher/internal/owners"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

const upkeep = time.Second

// follow keeps the builder up to date, on a leader and a standby alike. It fails only if pods are refused.
func (c *cluster) follow(ctx context.Context) error {
	var work sync.WaitGroup
	defer c.client.Disconnect()
	defer c.logs.Wait()
	defer work.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	work.Go(func() { slices.Concat(c.watches, c.claimWatches).Run(ctx) })
	work.Go(func() { c.owners.Run(ctx) })
	if err := c.watches.Settle(ctx); err != nil {
		return err
	}
	refused := map[*apiwatch.Watch]bool{}
	if err := c.review(refused); err != nil {
		return err
	}
	close(c.settled)
	work.Go(func() { c.followPolicy(ctx) })

	review, refetch := time.NewTicker(upkeep), time.NewTicker(owners.RefreshEvery)
	defer review.Stop()
	defer refetch.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-refetch.C:
			c.feed.Do(func(b *build.Builder, _ time.Time) { b.RefetchOwners() })
		case <-review.C:
			if err := c.review(refused); err != nil {
				return err
			}
		}
	}
}

// review reports changes in what the watcher may see, and lets go of pods whose owners are not coming.
func (c *cluster) review(refused map[*apiwatch.Watch]bool) error {
	watched, wait := map[string]bool{}, timeline.OwnerWait
	for _, w := range slices.Concat(c.watches, c.claimWatches) {
		state := w.State()
		switch {
		case state.Refused && w.Kind == build.KindPod:
			return state.Problem
		case state.Refused && !refused[w]:
			c.env.Log.Warn("going on without "+w.Name, "reason", state.Problem)
		case !state.Refused && refused[w]:
			c.env.Log.Info("now watching " + w.Name)
		}
		refused[w] = state.Refused
		watched[w.Kind] = watched[w.Kind] || !state.Refused
		if !state.Refused && !state.Current() && w.Group != "" {
			wait = apiwatch.BrokenWait
		}
	}
	c.feed.Do(func(b *build.Builder, now time.Time) {
		for kind, is := range watched {
			b.SetWatched(kind, is)
		}
		b.Release(now, now.Add(-wait))
	})
	return nil
}

// followPolicy applies a new policy to what is kept. The compact form lacks what the old policy had no use
// for, so the objects are read again, beside the watches.
func (c *cluster) followPolicy(ctx context.Context) {
	var retry <-chan time.Time
	for {
		changed := c.env.Policy.Changed()
		if c.compactor.SetPolicy(c.env.Policy.Current()) || retry != nil {
			retry = nil
			if err := c.reread(ctx); err != nil && ctx.Err() == nil {
				c.env.Log.Warn("cannot yet apply the new policy to objects that have not changed", "error", err)
				retry = time.After(apiwatch.BrokenWait)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

func (c *cluster) reread(ctx context.Context) error {
	// Pods come last, when what they inherit is in place.
	for _, w := range slices.Backward(c.watches) {
		if w.State().Refused {
			continue
		}
		_, err := c.client.List(ctx, w.Scope, func(object runtime.Object) error {
			compact := c.compactor.Compact(object)
			c.feed.Do(func(b *build.Builder, now time.Time) { b.Refresh(now, compact) })
			return nil
		})
		if err != nil {
			return err
		}
	}
	c.feed.Do(func(b *build.Builder, _ time.Time) { b.RefetchOwners() })
	return nil
}
