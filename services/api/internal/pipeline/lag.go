package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// readSnapshots counts what waits past the checkpoints that were read last, so that the lag is known while the store is away.
func (m *Monitor) readSnapshots(ctx context.Context, o *observation) error {
	stream, err := m.Bus.JS.Stream(ctx, bus.SnapshotsStream)
	if err != nil {
		return fmt.Errorf("stream %s: %w", bus.SnapshotsStream, err)
	}
	info := stream.CachedInfo()
	if o.now = info.TimeStamp; !info.State.LastTime.IsZero() {
		o.quiet = o.now.Sub(info.State.LastTime)
	}
	if m.stored.checkpoints == nil {
		// The store has never answered, so no checkpoint is known. Every snapshot from now on counts as waiting.
		m.stored.checkpoints = slices.Repeat([]store.Checkpoint{{Stream: info.Created.UnixNano(), Sequence: info.State.LastSeq}}, m.Bus.Partitions)
	}
	partitions := make([]client.PartitionStatus, m.Bus.Partitions)
	var group errgroup.Group
	group.SetLimit(16)
	for partition, checkpoint := range m.stored.checkpoints {
		group.Go(func() (err error) {
			partitions[partition], err = lag(ctx, stream, partition, checkpoint)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	o.partitions = partitions
	return nil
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
	// Only a consumer can count one subject from a sequence on. If none can be made, we still know that one snapshot waits.
	counter, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject: subject, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: oldest.Sequence,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Second,
	})
	if err == nil {
		status.Pending = max(counter.CachedInfo().NumPending, 1)
	}
	return status, nil
}
