package watcher

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/watcher/internal/clustername"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/playback"
	"github.com/crashfeed/crashfeed/services/watcher/internal/sender"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

// Demo is the value of Config.Play that names the bundled recording.
const Demo = playback.Demo

const listPoll = 20 * time.Millisecond

// playRecording takes no Lease: replicas keep the same time, and the classifier follows the latest epoch.
func playRecording(ctx context.Context, config Config, env service.Env, snd *sender.Sender, names clustername.Name) error {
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
	compactor := kubecache.NewCompactor(env.Policy.Current(), true)
	logs := timeline.NewLogs(env.Policy.Current())
	snd.Origin, snd.Builder = player, kubecache.New(compactor, kubecache.Options{Cluster: config.Cluster, Source: config.Source, FetchLog: logs.Fetch})
	measureSender(env.Metrics, snd)
	env.Health.Check(healthCondition, func() error { return listing(snd, true) })

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return player.Play(ctx, snd, compactor, logs, resumed, func() {
			group.Go(func() error { return snd.Lead(ctx, epoch, func() bool { return true }) })
			for listing(snd, true) != nil && ctx.Err() == nil {
				await.Sleep(ctx, listPoll)
			}
		})
	})
	return group.Wait()
}
