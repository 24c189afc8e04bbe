// Package api serves crashfeed's state and history over HTTP, with the web page. Replicas share nothing.
package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/access"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/pipeline"
	"github.com/crashfeed/crashfeed/services/api/internal/server"
	"github.com/crashfeed/crashfeed/services/api/internal/summary"
	"github.com/crashfeed/crashfeed/services/api/internal/view"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const shutdownGrace = 2 * time.Second

// Run serves until ctx ends.
func Run(ctx context.Context, config Config, env service.Env, reader store.Reader) error {
	guard, err := config.guardWith(env.Policy.Current())
	if err != nil {
		return err
	}
	past := history.New(env.Bus, reader, cmp.Or(config.HistoryEvents, defaultHistory), env.Log, env.Metrics)
	env.Health.Check("api", past.Ready)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.address())
	if err != nil {
		return fmt.Errorf("the api cannot listen (CRASHFEED_LISTEN or --listen): %w", err)
	}
	defer listener.Close()
	if config.Listening != nil {
		config.Listening(listener.Addr())
	}
	books, err := ledger.Open(ctx, env.Bus)
	if err == nil {
		guard.SignOuts, err = access.OpenSignOuts(ctx, env.Bus)
	}
	if err == nil {
		_, err = env.Bus.History(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}

	var following sync.WaitGroup
	defer following.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	task := env.Health.Task(client.API, "history")
	defer task.End()
	following.Go(func() { guard.Follow(ctx, env.Policy, env.Log) })
	following.Go(func() { past.Follow(ctx, task) })
	monitor := &pipeline.Monitor{Bus: env.Bus, Store: reader, Ledger: books, Policy: env.Policy}
	unsubscribe, err := env.Bus.SubscribeStalls(monitor.NoteStall)
	if err != nil {
		return err
	}
	defer unsubscribe()
	env.Metrics.MustRegister(monitor)
	following.Go(func() { monitor.Watch(ctx) })
	summaries := summary.NewIndex(env.Bus, env.Policy, past.OpenIDs, env.Log)
	following.Go(func() { summaries.Run(ctx, env.Health, env.Solo) })

	sources := &view.Sources{
		History: past, Summaries: summaries, Pipeline: monitor, Ledger: books, Store: reader, Partitions: env.Bus.Partitions, Log: env.Log,
	}
	following.Go(func() { sources.TendAcks(ctx) })
	routes := server.Server{
		Guard: guard, ViewFor: sources.For, Log: env.Log, Stopping: ctx, Instance: client.Instance{Demo: config.Demo},
	}
	// Probes and scrapers send no token, and any host name.
	mux := http.NewServeMux()
	env.Health.Mount(mux)
	mux.Handle("/", routes.Handler(env.Metrics))
	return serve(ctx, listener, mux, env.Log)
}

// Starting answers the api's requests while the process waits for NATS, before Run.
func Starting() http.Handler { return server.Starting() }

func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	web := &http.Server{
		Handler: handler, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("serve the api: %w", err), web.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if web.Shutdown(grace) != nil {
		return web.Close()
	}
	return nil
}
