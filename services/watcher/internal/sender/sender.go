// Package sender puts a builder behind a lock and, while its watcher leads, publishes what it builds, with
// full lists and ticks.
package sender

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/publish"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

const (
	flushTimeout = 2 * time.Second
	// recheck paces the waits for an origin to recover and for held pods to go on.
	recheck = 100 * time.Millisecond
)

// Origin is where a sender's objects come from: a cluster or a recording.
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

// Sender is safe for concurrent use once its fields are set.
type Sender struct {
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
	Builder *kubecache.Builder

	mu    sync.Mutex
	last  time.Time
	term  *term
	sight Sight
}

// Do runs change under the lock, with a time that never decreases.
func (snd *Sender) Do(change func(b *kubecache.Builder, now time.Time)) {
	snd.mu.Lock()
	defer snd.mu.Unlock()
	if now := snd.Origin.Now().UTC(); now.After(snd.last) {
		snd.last = now
	}
	change(snd.Builder, snd.last)
}

// Leading reports whether the sender publishes, and whether it has by now listed every partition.
func (snd *Sender) Leading() (leading, listed bool) {
	snd.mu.Lock()
	defer snd.mu.Unlock()
	return snd.term != nil, snd.term != nil && snd.term.lists.allSent()
}

// term is one epoch of publishing. It is the builder's Output, and so is used under the lock.
type term struct {
	*Sender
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
func (snd *Sender) Lead(ctx context.Context, epoch uint64, entitled func() bool) error {
	t := &term{Sender: snd, lists: newLists(snd.Bus.Partitions), sooner: make(chan struct{}, 1)}
	t.told = make([][]snapshot.Unlisted, snd.Bus.Partitions)
	task := snd.Health.Task(client.Watcher, "publishing")
	defer task.End()
	var err error
	t.publisher, err = publish.New(publish.Options{
		Bus: snd.Bus, Epoch: epoch, Bound: snd.Buffer, Entitled: entitled, Overflowed: t.lists.need,
		Task: task, Metrics: snd.Metrics, Log: snd.Log,
	})
	if err != nil {
		return err
	}
	unsubscribe, err := snd.Bus.SubscribeResync(snd.Cluster, func(request bus.Resync) {
		if request.Source == snd.Source {
			t.lists.request(request.Partition)
		}
	})
	if err != nil {
		return err
	}
	defer unsubscribe()
	snd.Do(func(b *kubecache.Builder, now time.Time) {
		snd.term, t.ticks = t, timeline.NewTicks(now)
		b.SetOutput(t)
	})
	snd.Log.Info("publishing", "cluster", snd.Cluster, "source", snd.Source, "epoch", epoch)

	publishing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var work sync.WaitGroup
	work.Go(func() { t.publisher.Run(publishing) })
	work.Go(func() { t.serveLists(ctx) })
	t.tick(ctx)
	snd.Do(func(b *kubecache.Builder, _ time.Time) {
		snd.term = nil
		b.SetOutput(nil)
	})
	if entitled() {
		flushing, cancel := context.WithTimeout(publishing, flushTimeout)
		if t.publisher.Flush(flushing) != nil {
			snd.Log.Warn("stopping with snapshots unsent; the next leader's list makes up for them")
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
		await.Wake(t.sooner)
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
		t.Do(func(_ *kubecache.Builder, now time.Time) {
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
		sleepOrWake(ctx, min(t.Origin.Until(next), timeline.TickEvery), t.sooner)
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
func (snd *Sender) StepClock(by time.Duration, move func()) {
	snd.Do(func(b *kubecache.Builder, now time.Time) {
		move()
		b.StepClock(by)
		snd.last = now.Add(by)
		if t := snd.term; t != nil {
			t.ticks = timeline.NewTicks(snd.last)
			for partition := range snd.Bus.Partitions {
				t.putTick(partition, snd.last, snapshot.Tick{Stepped: by, Problem: sentence(snd.Origin.Problem())})
			}
		}
	})
}

func sleepOrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
}
