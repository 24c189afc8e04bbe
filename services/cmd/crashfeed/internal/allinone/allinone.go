// Package allinone runs the four services in one process.
package allinone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/datadir"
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
	// OwnSources holds the sources, as "cluster/source", that earlier runs on this data directory watched themselves.
	OwnSources []string

	// OnEvent is called with each new event. Nothing else waits for it, not even the end of Run.
	OnEvent func(event.Event) error
	// Announce, if set, is called once the api holds its port. The function that it returns is called before the port is closed.
	// The URL is empty unless the embedded NATS listens.
	Announce func(api net.Addr, natsURL string) (withdraw func())
	// IsFinal, if set, is asked once the watcher has ended, with its error. If no later run will go on with this data,
	// the open incidents are resolved and the sinks are told before Run returns.
	IsFinal func(watcherErr error) bool
}

// Embedded holds the settings of the embedded servers.
type Embedded struct {
	DataDir    string `envconfig:"DATA_DIR" desc:"where crashfeed run keeps its data (a folder per cluster in the user's state folder if unset)"`
	NATSListen string `envconfig:"NATS_LISTEN" desc:"loopback address on which crashfeed run lets subscribers reach its NATS"`
	SyncAlways bool   `envconfig:"NATS_SYNC_ALWAYS" desc:"make the NATS of crashfeed run wait for the disk at every write"`
	// NATSToken is what subscribers must show. If it is empty, anyone on the machine may connect.
	NATSToken string `ignored:"true"`
}

// Load reads every service's variables.
func (c *Config) Load(more ...any) error {
	return service.Load(append(more, &c.Embedded, &c.NATS, &c.Redis, &c.Watcher, &c.Emitter, &c.API)...)
}

// Run works until ctx ends, or a service fails or hangs. One that hangs is left behind, so the process must then exit.
func Run(ctx context.Context, config *Config, log *slog.Logger) error {
	env := service.NewEnv(log)
	env.Policy, env.Solo = config.Policy, config.NATS.URL == ""
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 2)
	go func() { ended <- runServices(ctx, config, env) }()
	go func() {
		if err := env.Health.AwaitHang(ctx); err != nil {
			ended <- err
		}
	}()
	return <-ended
}

func runServices(ctx context.Context, config *Config, env service.Env) error {
	memory, natsURL, closeServers, err := openServers(ctx, config, &env)
	if err != nil {
		return ignoreStop(ctx, err)
	}
	defer closeServers()
	env.Health.Check("nats", env.Bus.Connected)

	follow, err := followEvents(ctx, env.Bus, config.OnEvent)
	if err != nil {
		return ignoreStop(ctx, err)
	}
	// The other stages outlast the watcher, so that they can still deliver what it sent last.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	services, running := errgroup.WithContext(lasting)
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	context.AfterFunc(running, stopWatching)

	// Each service replaces its own placeholder check, so that /readyz cannot pass before all have started.
	for _, name := range []string{"watcher", "classifier", "emitter"} {
		env.Health.Condition(name)
	}
	services.Go(func() error { env.Policy.Watch(running); return nil })
	services.Go(func() error { env.AnnounceStalls(running); return nil })
	services.Go(func() error { return ignoreStop(running, follow(running)) })
	services.Go(func() error { return ignoreStop(running, emitter.Run(running, config.Emitter, env)) })
	services.Go(func() error { return ignoreStop(running, classifier.Run(running, env, memory)) })
	services.Go(func() error { return ignoreStop(running, serveAPI(running, config, env, memory, natsURL)) })
	if env.Solo {
		services.Go(func() error { return ignoreStop(watching, forgetOtherSources(watching, config, env, memory)) })
	}
	services.Go(func() error {
		defer stop()
		err := ignoreStop(watching, watcher.Run(watching, config.Watcher, env))
		stopWatching()
		if config.IsFinal != nil && running.Err() == nil && config.IsFinal(err) {
			if err := resolveAll(running, config, env, memory); err != nil {
				env.Log.Warn("some pages may be left open", "reason", err)
			}
		}
		return err
	})
	return services.Wait()
}

// serveAPI keeps the port until the announcement of it is withdrawn.
func serveAPI(ctx context.Context, config *Config, env service.Env, reader store.Reader, natsURL string) error {
	if config.Announce == nil {
		return api.Run(ctx, config.API, env, reader)
	}
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	settings, withdraw := config.API, func() {}
	defer func() { withdraw() }()
	settings.Listening = func(address net.Addr) {
		once := sync.OnceFunc(config.Announce(address, natsURL))
		withdraw = once
		context.AfterFunc(ctx, func() { once(); stop() })
	}
	return api.Run(serving, settings, env, reader)
}

func ignoreStop(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// openServers sets env.Bus. The function that it returns closes everything, the store last.
func openServers(ctx context.Context, config *Config, env *service.Env) (memory store.Store, natsURL string, closeAll func(), err error) {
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
			return nil, "", nil, fmt.Errorf("data directory: %w", err)
		}
		// Its lock guards the whole directory, so it is opened even if Redis takes its place.
		bolt, err := store.OpenBolt(filepath.Join(dir, datadir.StoreFile), env.Log)
		if err != nil {
			return nil, "", nil, err
		}
		keep(bolt)
	}
	if config.Redis.URL != "" {
		redis, err := store.OpenRedis(config.Redis, env.Log)
		if err != nil {
			return nil, "", nil, err
		}
		keep(redis)
		if err := redis.Await(ctx); err != nil {
			return nil, "", nil, err
		}
	}
	options := bus.Options{Name: "crashfeed", Log: env.Log, Metrics: env.Metrics}
	if env.Solo {
		server, err := embedded.Start(embedded.Options{
			Dir: filepath.Join(dir, datadir.NATSDir), Listen: config.Embedded.NATSListen, Token: config.Embedded.NATSToken,
			SyncAlways: config.Embedded.SyncAlways, Log: env.Log,
		})
		if err != nil {
			return nil, "", nil, err
		}
		options.Server, closers = server, append(closers, server.Close)
		natsURL = server.URL()
	}
	if env.Bus, err = bus.Connect(ctx, config.NATS, options); err != nil {
		return nil, "", nil, err
	}
	closers = append(closers, env.Bus.Close)
	return memory, natsURL, closeOpened, env.Bus.Ensure(ctx)
}
