// Package pipeline judges whether crashfeed itself is well. It reads what the stages leave behind, and asks
// none of them, so it notices one that is dead. Ages come from NATS's clock, whatever the watchers' clocks say.
package pipeline

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	reuseFor = 2 * time.Second
	// readEvery is how often a reading is taken although nobody asks. Only two readings tell a stage that is stuck from one that is slow.
	readEvery    = 10 * time.Second
	readTimeout  = 5 * time.Second
	storeTimeout = 2 * time.Second
)

// Monitor is safe for concurrent use. It is a prometheus.Collector.
type Monitor struct {
	Bus    *bus.Bus
	Store  store.Reader
	Ledger *ledger.Ledger
	Policy *policy.Live

	stalls  stalls
	latest  atomic.Pointer[client.Status]
	reading singleflight.Group
	// observed is what latest was judged from.
	observed atomic.Pointer[observation]
	letters  letterCounts
	// The rest belongs to the one reading that is under way.
	stored storeView
	trends trends
}

// storeView is what the store said when it last answered.
type storeView struct {
	checkpoints []store.Checkpoint
	// sources holds each source once for each partition.
	sources []record.Source
}

// NoteStall takes a stage's word that it is stuck.
func (m *Monitor) NoteStall(stall bus.Stall) { m.stalls.note(stall, time.Now()) }

// Watch takes readings until ctx ends.
func (m *Monitor) Watch(ctx context.Context) {
	for await.Sleep(ctx, readEvery) {
		_, _ = m.Status(ctx) // It fails only when ctx ends.
	}
}

// Status leaves OpenIncidents to the caller. Callers share one reading for two seconds, and must not change its slices.
func (m *Monitor) Status(ctx context.Context) (client.Status, error) {
	if latest := m.latest.Load(); latest == nil || time.Since(latest.At) > reuseFor {
		select {
		case <-m.reading.DoChan("", func() (any, error) { m.read(context.WithoutCancel(ctx)); return nil, nil }):
		case <-ctx.Done():
			return client.Status{}, ctx.Err()
		}
	}
	return *m.latest.Load(), nil
}

func (m *Monitor) read(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var subscribers []client.SubscriberStatus
	var listing sync.WaitGroup
	if m.Bus.Connected() == nil {
		// What keeps them from being listed is a problem that the observation has too.
		listing.Go(func() { subscribers, _ = m.readSubscribers(ctx) })
	}
	o := m.observe(ctx)
	listing.Wait()
	o.stalls = m.stalls.current(time.Now())
	status := judge(o, m.Policy.Current().Thresholds.BlindAfter)
	status.At, status.Subscribers = time.Now(), subscribers
	m.observed.Store(&o)
	m.latest.Store(&status)
}

func (m *Monitor) observe(ctx context.Context) observation {
	var o observation
	if o.busErr = m.Bus.Connected(); o.busErr != nil {
		return o
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		if o.sinks, o.ledgerErr = m.Ledger.Backlog(ctx); o.ledgerErr == nil {
			o.deadLetters, o.ledgerErr = m.Ledger.CountDeadLetters(ctx)
		}
	})
	if stored, err := m.readStore(ctx); err != nil {
		o.storeErr = err
	} else {
		m.stored = stored
	}
	o.sources = m.stored.sources
	o.busErr = m.readSnapshots(ctx, &o)
	reading.Wait()
	if o.busErr == nil {
		m.trends.note(&o, m.stored.checkpoints)
	}
	return o
}

func (m *Monitor) readStore(ctx context.Context) (storeView, error) {
	var view storeView
	for partition := range m.Bus.Partitions {
		if err := m.readPartition(ctx, partition, &view); err != nil {
			return storeView{}, err
		}
	}
	return view, nil
}

func (m *Monitor) readPartition(ctx context.Context, partition int, view *storeView) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	head, err := m.Store.Head(ctx, partition)
	if err != nil {
		return err
	}
	view.checkpoints = append(view.checkpoints, head.Checkpoint)
	return m.Store.Scan(ctx, partition, store.Sources, func(key string, value []byte) error {
		source, err := record.SourceKind.Decode(value)
		if err != nil {
			return fmt.Errorf("source %s: %w", key, err)
		}
		view.sources = append(view.sources, *source)
		return nil
	})
}
