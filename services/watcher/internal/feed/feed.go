// Package feed puts a builder behind a lock and, while its watcher leads, publishes what it builds, with
// full lists and ticks.
package feed

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/build"
	"github.com/crashfeed/crashfeed/services/watcher/internal/publish"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

const (
	flushTimeout = 2 * time.Second
	// recheck paces the waits for an origin to recover and for held pods to go on.
	recheck = 100 * time.Millisecond
)

// Origin is where a feed's objects come from: a cluster or a recording.
type Origin interface {
	Now() time.Time
	// Until returns how long to really wait for Now to reach t.
	Until(t time.Time) time.Duration
	// Alive is when the origin last proved to be followed, apart from what is unlisted.
	Alive(unlisted []snapshot.Unlisted) time.Time
	// Current reports whether the builder has all that the origin lets it see, so that a list would be true.
	Current() bool
	// Problem says why some pods or all are not being followed.
	Problem() error
}

// Feed is safe for concurrent use once its fields are set.
type Feed struct {
	Cluster, Source string
	// Namespaces and Context go into each Synced.
	Namespaces []string
	Context    string
	Health     *service.Health
	Bus        *bus.Bus
	Origin     Origin
	Buffer     int
	Metrics    publish.Metrics
	Log        *slog.Logger
	// Builder is for use within Do.
	Builder *build.Builder

	mu    sync.Mutex
	last  time.Time
	term  *term
	sight Sight
}

// Do runs change under the lock, with a time that never decreases.
func (f *Feed) Do(change func(b *build.Builder, now time.Time)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now := f.Origin.Now().UTC(); now.After(f.last) {
		f.last = now
	}
	change(f.Builder, f.last)
}

// Leading reports whether the feed publishes, and whether it has by now listed every partition.
func (f *Feed) Leading() (leading, listed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.term != nil, f.term != nil && f.term.lists.allSent()
}

// term is one epoch of publishing. It is the builder's Output, and so is used under the lock.
type term struct {
	*Feed
	publisher *publish.Publisher
	lists     *lists
	ticks     *timeline.Ticks
	// sooner tells the ticker that a tick was added.
	sooner chan struct{}
	// told holds what each partition's last list left out, and open the Synced of the list that is under way.
	told [][]snapshot.Unlisted
	open *snapshot.Synced
}

// Lead publishes under the epoch until ctx ends, and then sends what is left if it is still entitled to.
func (f *Feed) Lead(ctx context.Context, epoch uint64, entitled func() bool) error {
	t := &term{Feed: f, lists: newLists(f.Bus.Partitions), sooner: make(chan struct{}, 1)}
	t.told = make([][]snapshot.Unlisted, f.Bus.Partitions)
	task := f.Health.Task(client.Watcher, "publishing")
	defer task.End()
	var err error
	t.publisher, err = publish.New(publish.Options{
		Bus: f.Bus, Epoch: epoch, Bound: f.Buffer, Entitled: entitled, Overflowed: t.lists.need,
		Task: task, Metrics: f.Metrics, Log: f.Log,
	})
	if err != nil {
		return err
	}
	unsubscribe, err := f.Bus.SubscribeResync(f.Cluster, func(request bus.Resync) {
		if request.Source == f.Source {
			t.lists.request(request.Partition)
		}
	})
	if err != nil {
		return err
	}
	defer unsubscribe()
	f.Do(func(b *build.Builder, now time.Time) {
		f.term, t.ticks = t, timeline.NewTicks(now)
		b.SetOutput(t)
	})
	f.Log.Info("publishing", "cluster", f.Cluster, "source", f.Source, "epoch", epoch)

	publishing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var work sync.WaitGroup
	work.Go(func() { t.publisher.Run(publishing) })
	work.Go(func() { t.serveLists(ctx) })
	t.tick(ctx)
	f.Do(func(b *build.Builder, _ time.Time) {
		f.term = nil
		b.SetOutput(nil)
	})
	if entitled() {
		flushing, cancel := context.WithTimeout(publishing, flushTimeout)
		if t.publisher.Flush(flushing) != nil {
			f.Log.Warn("stopping with snapshots unsent; the next leader's list makes up for them")
		}
		cancel()
	}
	stop()
	work.Wait()
	return nil
}

func (t *term) Send(s *snapshot.Snapshot) {
	partition, _ := s.Partition(t.Bus.Partitions)
	t.publisher.Put(partition, s)
}

func (t *term) Ended(namespace string, at time.Time) {
	next := t.ticks.Next()
	t.ticks.Ended(snapshot.PartitionOf(t.Cluster, namespace, t.Bus.Partitions), at)
	if t.ticks.Next() != next {
		signal(t.sooner)
	}
}

func (t *term) put(partition int, now time.Time, s snapshot.Snapshot) {
	s.Cluster, s.Source, s.At = t.Cluster, t.Source, now
	t.publisher.Put(partition, &s)
}

func (t *term) tick(ctx context.Context) {
	task := t.Health.Task(client.Watcher, "sending ticks")
	defer task.End()
	for ctx.Err() == nil {
		task.Advance()
		var next time.Time
		t.Do(func(_ *build.Builder, now time.Time) {
			problem := sentence(t.Origin.Problem())
			for due := t.ticks.Next(); !due.At.After(now); due = t.ticks.Next() {
				t.ticks.Done(now.Add(timeline.TickEvery))
				for partition := range t.Bus.Partitions {
					if due.Partition == partition || due.Partition == timeline.Every {
						t.putTick(partition, now, snapshot.Tick{Problem: problem})
					}
				}
			}
			next = t.ticks.Next().At
		})
		// The cap is for a clock that is set back.
		sleep(ctx, min(t.Origin.Until(next), timeline.TickEvery), t.sooner)
	}
}

func (t *term) putTick(partition int, now time.Time, tick snapshot.Tick) {
	alive := t.Origin.Alive(t.told[partition]).UTC()
	if alive.After(now) {
		alive = now
	}
	tick.Alive = t.Builder.SentUpTo(alive)
	t.put(partition, now, snapshot.Snapshot{Tick: &tick})
}

// StepClock calls move, which must move the origin's clock by that much, and tells every partition.
func (f *Feed) StepClock(by time.Duration, move func()) {
	f.Do(func(b *build.Builder, now time.Time) {
		move()
		b.StepClock(by)
		f.last = now.Add(by)
		if t := f.term; t != nil {
			t.ticks = timeline.NewTicks(f.last)
			for partition := range f.Bus.Partitions {
				t.putTick(partition, f.last, snapshot.Tick{Stepped: by, Problem: sentence(f.Origin.Problem())})
			}
		}
	})
}

func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
