// Package pipeline judges whether crashfeed itself is well. It reads what the stages leave behind, and asks
// none of them, so it notices one that is dead. Ages come from NATS's clock, whatever the watchers' clocks say.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	reuseFor    = 2 * time.Second
	readTimeout = 5 * time.Second
)

// Monitor reads only when asked.
type Monitor struct {
	Bus    *bus.Bus
	Store  store.Reader
	Ledger *ledger.Ledger
	Policy *policy.Live

	mu     sync.Mutex
	latest client.Status
}

// Status leaves OpenIncidents to the caller. Callers share one reading for two seconds, and must not change its slices.
func (m *Monitor) Status(ctx context.Context) client.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.latest.At) > reuseFor {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		m.latest = judge(m.observe(ctx), m.Policy.Current().Thresholds.BlindAfter)
		m.latest.At = time.Now()
	}
	return m.latest
}

func (m *Monitor) observe(ctx context.Context) observation {
	var o observation
	if o.busErr = m.Bus.Connected(); o.busErr != nil {
		return o
	}
	o.sinks, o.ledgerErr = m.Ledger.Backlog(ctx)
	if o.ledgerErr == nil {
		o.deadLetters, o.ledgerErr = m.Ledger.CountDeadLetters(ctx)
	}
	stream, err := m.Bus.JS.Stream(ctx, bus.SnapshotsStream)
	if err != nil {
		o.busErr = fmt.Errorf("stream %s: %w", bus.SnapshotsStream, err)
		return o
	}
	if info := stream.CachedInfo(); !info.State.LastTime.IsZero() {
		o.quiet = info.TimeStamp.Sub(info.State.LastTime)
	}
	checkpoints := make([]store.Checkpoint, m.Bus.Partitions)
	for partition := range checkpoints {
		if checkpoints[partition], o.storeErr = m.readPartition(ctx, partition, &o); o.storeErr != nil {
			return o
		}
	}
	o.partitions = make([]client.PartitionStatus, len(checkpoints))
	var group errgroup.Group
	group.SetLimit(16)
	for partition, checkpoint := range checkpoints {
		group.Go(func() (err error) {
			o.partitions[partition], err = lag(ctx, stream, partition, checkpoint)
			return err
		})
	}
	o.busErr = group.Wait()
	return o
}

func (m *Monitor) readPartition(ctx context.Context, partition int, o *observation) (store.Checkpoint, error) {
	head, err := m.Store.Head(ctx, partition)
	if err != nil {
		return store.Checkpoint{}, err
	}
	return head.Checkpoint, m.Store.Scan(ctx, partition, store.Sources, func(key string, value []byte) error {
		source, err := record.Decode[record.Source](value)
		if err != nil {
			return fmt.Errorf("source %s: %w", key, err)
		}
		o.sources = append(o.sources, *source)
		return nil
	})
}

// inFlight is how long a snapshot may take before it counts as waiting.
const inFlight = 2 * time.Second

func lag(ctx context.Context, stream jetstream.Stream, partition int, checkpoint store.Checkpoint) (client.PartitionStatus, error) {
	status := client.PartitionStatus{Partition: partition}
	info, subject := stream.CachedInfo(), bus.SnapshotSubject(partition)
	next := uint64(1)
	if checkpoint.Stream == info.Created.UnixNano() {
		next = checkpoint.Sequence + 1
	}
	oldest, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return status, nil
	}
	if err != nil {
		return status, fmt.Errorf("stream %s: %w", bus.SnapshotsStream, err)
	}
	waited := info.TimeStamp.Sub(oldest.Time)
	if waited < inFlight {
		return status, nil
	}
	status.LagSeconds, status.Pending = waited.Round(time.Millisecond).Seconds(), 1
	// Only a consumer can count one subject from a sequence on. Without it, one is known to wait.
	counter, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject: subject, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: oldest.Sequence,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Second,
	})
	if err == nil {
		status.Pending = max(counter.CachedInfo().NumPending, 1)
	}
	return status, nil
}
