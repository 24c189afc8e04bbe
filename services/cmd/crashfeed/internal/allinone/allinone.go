// Package allinone runs the four services in one process.
package allinone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/embedded"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
	"github.com/crashfeed/crashfeed/services/watcher"
)

// Config holds the settings of all four. Where NATS or Redis has no URL, an embedded one keeps its data in DataDir.
type Config struct {
	Embedded Embedded
	NATS     bus.Config
	Redis    store.RedisConfig
	Watcher  watcher.Config
	Emitter  emitter.Config
	API      api.Config
	Policy   *policy.Live
	// OnEvent is called with each new event.
	OnEvent func(event.Event) error
}

// Embedded holds the settings of the embedded servers.
type Embedded struct {
	DataDir    string `envconfig:"DATA_DIR" desc:"where crashfeed run keeps its data (a folder per cluster in the user's state folder if unset)"`
	NATSListen string `envconfig:"NATS_LISTEN" desc:"loopback address on which crashfeed run lets subscribers reach its NATS"`
	SyncAlways bool   `envconfig:"NATS_SYNC_ALWAYS" desc:"make the NATS of crashfeed run wait for the disk at every write"`
}

// Load reads every service's variables.
func (c *Config) Load(more ...any) error {
	return service.Load(append(more, &c.Embedded, &c.NATS, &c.Redis, &c.Watcher, &c.Emitter, &c.API)...)
}

// Run works until ctx ends or a service fails.
func Run(ctx context.Context, config *Config, log *slog.Logger) error {
	env := service.NewEnv(log)
	env.Policy, env.Solo = config.Policy, config.NATS.URL == ""
	memory, closeServers, err := openServers(ctx, config, &env)
	if err != nil {
		return ignoreStop(ctx, err)
	}
	defer closeServers()
	env.Health.Check("nats", env.Bus.Connected)

	follow, err := followEvents(ctx, env.Bus, config.OnEvent)
	if err != nil {
		return ignoreStop(ctx, err)
	}
	services, running := errgroup.WithContext(ctx)
	// Each service replaces its own, so that /readyz cannot say yes before all have started.
	for _, name := range []string{"watcher", "classifier", "emitter"} {
		env.Health.Condition(name)
	}
	services.Go(func() error { env.Policy.Watch(running); return nil })
	services.Go(func() error { env.AnnounceStalls(running); return nil })
	services.Go(func() error { return follow(running) })
	services.Go(func() error { return emitter.Run(running, config.Emitter, env) })
	services.Go(func() error { return classifier.Run(running, env, memory) })
	services.Go(func() error { return watcher.Run(running, config.Watcher, env) })
	services.Go(func() error { return api.Run(running, config.API, env, memory) })
	if env.Solo && config.Embedded.NATSListen == "" {
		services.Go(func() error { return forgetOtherSources(running, env, memory, &config.Watcher) })
	}
	return ignoreStop(ctx, services.Wait())
}

func ignoreStop(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// openServers sets env.Bus. The function that it returns closes everything, the store last.
func openServers(ctx context.Context, config *Config, env *service.Env) (memory store.Store, closeAll func(), err error) {
	var closers []func()
	closeOpened := func() {
		for i := len(closers) - 1; i >= 0; i-- {
			closers[i]()
		}
	}
	defer func() {
		if err != nil {
			closeOpened()
		}
	}()
	keep := func(s store.Store) {
		memory, closers = s, append(closers, func() {
			if err := s.Close(); err != nil {
				env.Log.Error("closing the store", "error", err)
			}
		})
	}

	dir := config.Embedded.DataDir
	if env.Solo || config.Redis.URL == "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, nil, fmt.Errorf("data directory: %w", err)
		}
		// Its lock guards the whole directory, so it is opened even if Redis takes its place.
		bolt, err := store.OpenBolt(filepath.Join(dir, "store.db"), env.Log)
		if err != nil {
			return nil, nil, err
		}
		keep(bolt)
	}
	if config.Redis.URL != "" {
		redis, err := store.OpenRedis(config.Redis, env.Log)
		if err != nil {
			return nil, nil, err
		}
		keep(redis)
		if err := redis.Await(ctx); err != nil {
			return nil, nil, err
		}
	}
	options := bus.Options{Name: "crashfeed", Log: env.Log, Metrics: env.Metrics}
	if env.Solo {
		server, err := embedded.Start(embedded.Options{
			Dir: filepath.Join(dir, "nats"), Listen: config.Embedded.NATSListen, SyncAlways: config.Embedded.SyncAlways, Log: env.Log,
		})
		if err != nil {
			return nil, nil, err
		}
		options.Server, closers = server, append(closers, server.Close)
		if url := server.URL(); url != "" {
			env.Log.Info("subscribers can reach NATS", "url", url)
		}
	}
	if env.Bus, err = bus.Connect(ctx, config.NATS, options); err != nil {
		return nil, nil, err
	}
	closers = append(closers, env.Bus.Close)
	return memory, closeOpened, env.Bus.Ensure(ctx)
}
