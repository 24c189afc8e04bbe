package watcher

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/owners"
	"github.com/crashfeed/crashfeed/services/watcher/internal/sender"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

const upkeep = time.Second

var errSlowList = errors.New("the list has not ended")

// follow keeps the builder up to date, on a leader and a standby alike. It fails only if all pods are refused from the start.
func (c *cluster) follow(ctx context.Context) error {
	var work sync.WaitGroup
	defer c.client.Disconnect()
	defer c.logs.Wait()
	defer work.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	work.Go(func() { c.watches.Run(ctx) })
	for _, w := range c.optional {
		work.Go(func() { c.runWhileWanted(ctx, w) })
	}
	work.Go(func() { c.owners.Run(ctx) })
	work.Go(func() { c.reportWatches(ctx) })
	if err := c.watches.Settle(ctx); err != nil {
		return err
	}
	missed := map[*apiwatch.Watch]bool{}
	c.checkClock(ctx)
	c.review(missed)
	close(c.settled)
	work.Go(func() { c.followPolicy(ctx) })
	work.Go(func() { await.Every(ctx, upkeep, func() { c.checkClock(ctx) }) })
	work.Go(func() {
		for await.Sleep(ctx, owners.RefreshEvery) {
			c.sender.Do(func(b *kubecache.Builder, _ time.Time) { b.RefetchOwners() })
		}
	})

	task := c.env.Health.Task(client.Watcher, "building snapshots")
	defer task.End()
	await.Every(ctx, upkeep, func() {
		task.Begin()
		c.watches.Review(time.Now())
		c.review(missed)
		task.Idle()
	})
	return nil
}

// review reports changes in what the watcher can see, and lets go of pods whose owners are not coming.
func (c *cluster) review(missed map[*apiwatch.Watch]bool) {
	watched, wait := map[string]bool{}, timeline.OwnerWait
	for _, w := range c.watches {
		state := w.State()
		missing := state.Lost
		switch {
		case missing && !missed[w]:
			c.env.Log.Warn("going on without "+w.String(), "reason", cmp.Or(state.Problem, errSlowList))
		case !missing && missed[w]:
			c.env.Log.Info("now watching " + w.String())
		}
		missed[w] = missing
		watched[w.Kind] = watched[w.Kind] || !missing
		if !missing && !w.Works() && w.Group != "" {
			wait = apiwatch.BrokenWait
		}
	}
	c.reviewOptional(missed)
	unlisted := c.watches.Unlisted()
	c.sender.SetSight(sender.Sight{Unlisted: unlisted, Unseen: apiwatch.Describe(unlisted)})
	c.sender.Do(func(b *kubecache.Builder, now time.Time) {
		for kind, is := range watched {
			b.SetWatched(kind, is)
		}
		b.Release(now, now.Add(-wait))
	})
}

// reviewOptional tells the builder which optional kinds it may rely on. Lacking one is a choice, so it is no warning.
func (c *cluster) reviewOptional(missed map[*apiwatch.Watch]bool) {
	for _, w := range c.optional {
		state, works := w.State(), w.Works()
		switch {
		case state.Refused && !missed[w]:
			level := slog.LevelInfo
			if c.annotator != nil && w.Kind == kubecache.KindClaim {
				level = slog.LevelWarn
			}
			c.env.Log.Log(context.Background(), level, "going on without "+w.String(), "lost", w.Without, "reason", state.Problem)
			missed[w] = true
		case works && missed[w]:
			c.env.Log.Info("now watching " + w.String())
			missed[w] = false
		}
		c.sender.Do(func(b *kubecache.Builder, now time.Time) { b.SetComplete(now, w.Kind, w.Namespace, works) })
	}
}

// reportWatches shows when pods are not being followed. A restart mends no API server, so /healthz fails
// only for a watch that has no problem to tell of and still proves no life.
func (c *cluster) reportWatches(ctx context.Context) {
	task := c.env.Health.Task(client.Watcher, "watching pods")
	defer task.End()
	var proved time.Time
	failed := false
	await.Every(ctx, upkeep, func() {
		switch problem, alive := c.Problem(), c.watches.Alive(); {
		case errors.Is(problem, apiwatch.ErrListing) && !failed:
			// The list of a large cluster takes its time, and each page of it has a timeout.
			task.Idle()
		case problem != nil:
			failed = true
			task.Block(client.KubernetesUnavailable, problem)
		case failed || alive.After(proved):
			failed, proved = false, alive
			task.Advance()
		default:
			task.Begin()
		}
	})
}
