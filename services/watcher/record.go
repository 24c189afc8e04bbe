package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
	"github.com/crashfeed/crashfeed/services/watcher/internal/recorder"
)

// Recording says what Record saves.
type Recording struct {
	Kube *rest.Config
	// Namespaces is empty for the whole cluster.
	Namespaces []string
	Policy     *policy.Policy
	// Duration counts from when the first lists are in. Zero records until the context ends.
	Duration time.Duration
	// Logs adds the tails that a watcher would have fetched.
	Logs bool
	Log  *slog.Logger
}

// Record writes the redacted watch streams that Replay reads.
func Record(ctx context.Context, w io.Writer, options Recording) error {
	client, err := apiwatch.NewClient(options.Kube)
	if err != nil {
		return err
	}
	defer client.Disconnect()
	const patience = 2 * time.Minute
	starting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, name := range options.Namespaces {
		if err := client.CheckNamespace(starting, name); err != nil {
			return err
		}
	}
	out := recorder.New(w, options.Policy)
	logs := &logtail.Fetcher{
		Client: client.Core, Policy: policy.Fixed(options.Policy), Log: options.Log, Locate: out.Locate, Answer: out.Log,
		Requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "unserved"}, []string{"outcome"}),
	}
	fetching, stopFetching := context.WithCancel(context.WithoutCancel(ctx))
	defer logs.Wait()
	defer stopFetching()
	if options.Logs {
		out.AskForLogs(func(request kubecache.LogRequest) bool { return logs.Start(fetching, request) })
	}
	var watches apiwatch.Set
	for _, scope := range apiwatch.Scopes(options.Namespaces) {
		if scope.WantedBy(options.Policy) {
			watches = append(watches, apiwatch.New(client, scope, out.Handler(scope), options.Log))
		}
	}
	// The watches outlive ctx, so that their last state can be read.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	var work sync.WaitGroup
	defer work.Wait()
	defer stop()
	work.Go(func() { watches.Run(watching) })

	if err := watches.Settle(starting); errors.Is(err, starting.Err()) && err != nil {
		return fmt.Errorf("stopped before the cluster was listed: %w", cmp.Or(watches.Problem(), err))
	} else if err != nil {
		return err
	}
	out.Listed()
	for _, w := range watches {
		if state := w.State(); state.Lost && !w.Optional {
			options.Log.Warn("going on without "+w.String(), "reason", state.Problem)
		}
	}
	options.Log.Info("recording", "server", options.Kube.Host)
	if err := keepFlushing(ctx, out, options.Duration); err != nil {
		return err
	}
	until := time.Now()
	if watches.Problem() != nil {
		until = watches.Alive()
	}
	stop()
	work.Wait()
	// The log of a crash in the last moment is worth a short wait.
	defer time.AfterFunc(options.Policy.Thresholds.LogWait, stopFetching).Stop()
	logs.Wait()
	return out.Close(until)
}

func keepFlushing(ctx context.Context, out *recorder.Recorder, duration time.Duration) error {
	if duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, duration)
		defer cancel()
	}
	for {
		if err := out.Flush(); err != nil || !await.Sleep(ctx, upkeep) {
			return err
		}
	}
}
