// Package deliver tells the sinks. It does what package route decides, and stores the outcome in JetStream.
package deliver

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/crashfeed/crashfeed/services/emitter/internal/cursor"
	"github.com/crashfeed/crashfeed/services/emitter/internal/route"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	toldBucket = "TOLD"
	toldBytes  = 256 << 20
	// maxLanes is how many replicas can share one sink. Each lane costs a consumer.
	maxLanes = 8
	// maxLoading lanes read their records at a time, which bounds the memory that a start takes.
	maxLoading = 4
)

// Sink is a sink whose secrets are resolved.
type Sink struct {
	Config policy.Sink
	Sender sink.Sender
	// Settings is the fingerprint of Config, with its secrets resolved.
	Settings string
}

// Share runs work for this replica's share of a group's units, until ctx ends.
type Share func(ctx context.Context, group string, units []string, work func(ctx context.Context, unit string))

// Options holds what a Service works with.
type Options struct {
	Stream  cursor.Stream
	Ledger  *ledger.Ledger
	Readers *cursor.Readers
	Metrics *Metrics
	Share   Share
	// Solo is true when no other replica can exist.
	Solo bool
	// Demo marks every message as one that is not about a real cluster.
	Demo bool
}

// Service runs this replica's share of every sink.
type Service struct {
	stream        cursor.Stream
	ledger        *ledger.Ledger
	pages         *ledger.Bucket[route.Page]
	incidents     jetstream.KeyValue
	readers       *cursor.Readers
	metrics       *Metrics
	share         Share
	solo, demo    bool
	log           *slog.Logger
	subscriptions subscriptions
	open          openList
	loading       chan struct{}
	// lettersListed is closed once the ledger knows the dead letters.
	lettersListed chan struct{}
	makingRoom    rate.Sometimes

	storeWarnings, retryWarnings, deadWarnings rate.Sometimes

	background sync.WaitGroup
	mu         sync.Mutex
	sinks      map[string]*runningSink
	listeners  []*listener
}

type runningSink struct {
	Sink
	// stop is nil once the sink has been removed.
	stop    context.CancelFunc
	stopped chan struct{}
}

// Start returns once the silences and acks are known. The Service works until ctx ends; Wait then waits for its sends.
func Start(ctx context.Context, o Options) (s *Service, err error) {
	s = &Service{
		stream: o.Stream, ledger: o.Ledger, readers: o.Readers, metrics: o.Metrics, share: o.Share, solo: o.Solo, demo: o.Demo, log: o.Stream.Log,
		subscriptions: subscriptions{lanes: map[*lane]struct{}{}, silences: map[string]*ledger.Mute{}, readingAcks: make(chan struct{}, 1)},
		sinks:         map[string]*runningSink{},
		loading:       make(chan struct{}, maxLoading), lettersListed: make(chan struct{}), makingRoom: rate.Sometimes{Interval: time.Minute},
	}
	for _, warnings := range []*rate.Sometimes{&s.storeWarnings, &s.retryWarnings, &s.deadWarnings} {
		warnings.First, warnings.Interval = 3, 10*time.Second
	}
	s.pages, err = ledger.OpenBucket(ctx, o.Stream.Bus, route.PageKind, jetstream.KeyValueConfig{
		Bucket: toldBucket, Description: "crashfeed: what each sink was told of each incident", MaxBytes: toldBytes,
	})
	if err != nil {
		return nil, err
	}
	if s.incidents, err = o.Stream.Bus.Incidents(ctx); err != nil {
		return nil, err
	}
	listed := make(chan struct{})
	firstListed := sync.OnceFunc(func() { close(listed) })
	s.keep(ctx, "watch the silences", time.Second, func() error { return s.watchSilences(ctx, firstListed) })
	acksRead := s.followAcks(ctx)
	lettersListed := sync.OnceFunc(func() { close(s.lettersListed) })
	s.keep(ctx, "watch the dead letters", time.Second, func() error { return s.watchResends(ctx, lettersListed) })
	started := time.Now()
	s.keep(ctx, "clean up after removed sinks", cleanEvery, func() error {
		// Right after an outage of every emitter, all cursors look unused.
		if time.Since(started) < cleanEvery {
			return nil
		}
		s.subscriptions.dropEndedSilences()
		return errors.Join(s.clean(ctx, time.Now(), false), s.ledger.RecountDeadLetters(ctx), s.ledger.TidyAcks(ctx, time.Now()))
	})
	for _, known := range []<-chan struct{}{listed, acksRead} {
		select {
		case <-ctx.Done():
		case <-known:
		}
	}
	return s, nil
}

// keep repeats a task in the background, with a pause after each run.
func (s *Service) keep(ctx context.Context, what string, pause time.Duration, task func() error) {
	s.background.Go(func() {
		warnings := rate.Sometimes{Interval: time.Minute}
		await.Every(ctx, pause, func() {
			if err := task(); err != nil && ctx.Err() == nil {
				warnings.Do(func() { s.log.Warn("cannot "+what+"; trying again", "error", err) })
			}
		})
	})
}

// Wait returns when everything has stopped, after the context has ended.
func (s *Service) Wait() { s.background.Wait() }

// Apply makes these the sinks, to run until ctx ends. One that has not changed is not disturbed.
func (s *Service) Apply(ctx context.Context, sinks []Sink) error {
	if err := s.register(ctx, sinks); err != nil {
		return err
	}
	if s.countSinks() == 0 && len(sinks) > 0 {
		if err := s.sweep(ctx, sinks); err != nil {
			s.log.Warn("cannot remove the records that no sink needs", "error", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listen(ctx, sinks)
	wanted := map[string]bool{}
	for _, to := range sinks {
		wanted[to.Config.Name] = true
		if old := s.sinks[to.Config.Name]; old == nil || old.stop == nil || old.Settings != to.Settings || !reflect.DeepEqual(old.Config, to.Config) {
			s.sinks[to.Config.Name] = s.start(ctx, to, old)
		}
	}
	for name, old := range s.sinks {
		if !wanted[name] && old.stop != nil {
			old.stop()
			old.stop = nil
			s.background.Go(func() { s.retire(name, old) })
		}
	}
	return nil
}

func (s *Service) retire(name string, old *runningSink) {
	<-old.stopped
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sinks[name] == old {
		delete(s.sinks, name)
		s.metrics.remove(name)
	}
}

func (s *Service) start(ctx context.Context, to Sink, old *runningSink) *runningSink {
	ctx, stop := context.WithCancel(ctx)
	next := &runningSink{Sink: to, stop: stop, stopped: make(chan struct{})}
	if old != nil && old.stop != nil {
		old.stop()
	}
	name := to.Config.Name
	s.metrics.add(name)
	for _, warning := range to.Config.Warnings() {
		s.log.Warn("a sink's setting is probably wrong", "sink", name, "warning", warning)
	}
	units := make([]string, s.lanes(to.Config))
	for i := range units {
		units[i] = strconv.Itoa(i)
	}
	s.background.Go(func() {
		defer close(next.stopped)
		if old != nil {
			<-old.stopped
		}
		s.share(ctx, name, units, func(ctx context.Context, unit string) {
			index, _ := strconv.Atoi(unit)
			id := cursor.ID{Reader: name, Sink: name, Index: index, Count: len(units)}
			s.readers.Keep(ctx, s.stream, id, func(ctx context.Context, reading func(*cursor.Reader)) error {
				return s.runLane(ctx, to, id, reading)
			})
		})
	})
	return next
}

// lanes gives a sink one owner where its pace, its digests or its outages must hold for the whole.
func (s *Service) lanes(config policy.Sink) int {
	if s.solo || route.Interval(config) > 0 || sink.TraitsOf(config).SharedPages || config.Groups() {
		return 1
	}
	return min(maxLanes, s.stream.Bus.Partitions)
}

func (s *Service) countSinks() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sinks)
}
