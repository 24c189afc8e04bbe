package watcher

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/watcher/internal/build"
	"github.com/crashfeed/crashfeed/services/watcher/internal/feed"
	"github.com/crashfeed/crashfeed/services/watcher/internal/playback"
	"github.com/crashfeed/crashfeed/services/watcher/internal/roster"
)

// Demo is the value of Config.Play that names the bundled recording.
const Demo = playback.Demo

const listPoll = 20 * time.Millisecond

// playRecording takes no Lease: replicas keep the same time, and the classifier follows the latest epoch.
func playRecording(ctx context.Context, config Config, env service.Env, f *feed.Feed, names roster.Roster) error {
	player, err := playback.Open(config.Play, config.PlaySpeed)
	if err != nil {
		return fmt.Errorf("CRASHFEED_PLAY: %w", err)
	}
	began, resumed, err := names.Playing(ctx)
	if err != nil {
		return err
	}
	epoch, err := names.NextEpoch(ctx, nil)
	if err != nil {
		return err
	}
	player.Begin(began)
	compactor := build.NewCompactor(env.Policy.Current(), true)
	f.Origin, f.Builder = player, build.New(compactor, build.Options{Cluster: config.Cluster, Source: config.Source})
	measureFeed(env.Metrics, f)
	env.Health.Check(healthCondition, func() error { return listing(f, true) })

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return player.Play(ctx, f, compactor, resumed, func() {
			group.Go(func() error { return f.Lead(ctx, epoch, func() bool { return true }) })
			for listing(f, true) != nil && ctx.Err() == nil {
				time.Sleep(listPoll)
			}
		})
	})
	return group.Wait()
}
