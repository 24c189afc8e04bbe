package history

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

const (
	retryAfter    = time.Second
	bucketTimeout = time.Minute
	prefetch      = 256
	// checkEvery is how often the stream is asked whether it is still the same one.
	checkEvery = 5 * time.Second
)

// errRestart ends one round of following that has no fault to report.
var errRestart = errors.New("the stream has changed")

// Follow keeps the index current until ctx ends.
func (h *History) Follow(ctx context.Context) {
	for reported := ""; ctx.Err() == nil; {
		err := h.followOnce(ctx)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			err = h.bus.Ensure(ctx)
		}
		if err == nil || errors.Is(err, errRestart) || ctx.Err() != nil {
			reported = ""
			continue
		}
		if err.Error() != reported {
			reported = err.Error()
			h.log.Warn("cannot follow the events stream; retrying", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryAfter):
		}
	}
}

func (h *History) followOnce(ctx context.Context) error {
	stream, err := h.bus.JS.Stream(ctx, bus.EventsStream)
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	position := h.applied()
	if !position.continuesIn(info) {
		if position, err = h.begin(ctx, stream); err != nil {
			return err
		}
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: position.sequence + 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return err
	}
	end, first := info.State.LastSeq, consumer.CachedInfo()
	if position.sequence >= end || first.NumPending == 0 {
		h.change(func() { h.position.sequence, h.loaded = end, true })
	}
	// The round's end stops a handler that is still running from touching the next round's index.
	round, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var way bus.GiveWay
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		way.Pause()
		// A consumer that has replaced itself may be reading a recreated stream from the old one's sequence.
		if meta, err := msg.Metadata(); err == nil && meta.Consumer == first.Name {
			h.apply(round, msg, meta, end)
		} else {
			stop(errRestart)
		}
	}, jetstream.PullMaxMessages(prefetch))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	return h.watchStream(round)
}

// watchStream expires entries with the stream, and returns when that is replaced or the consumer has stalled.
func (h *History) watchStream(ctx context.Context) error {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	var before Position
	for behind := false; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
		position := h.applied()
		stream, err := h.bus.JS.Stream(ctx, bus.EventsStream)
		if err != nil {
			return err
		}
		info := stream.CachedInfo()
		if !position.continuesIn(info) || behind && position == before {
			return errRestart
		}
		before, behind = position, position.sequence < info.State.LastSeq
		h.change(func() { h.trim(info.State.FirstSeq, h.limit) })
	}
}

func (h *History) applied() Position {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.position
}

// begin starts a new index from the open incidents, and returns the position from which to fill it.
func (h *History) begin(ctx context.Context, stream jetstream.Stream) (Position, error) {
	bucket, err := h.bus.Incidents(ctx)
	if err != nil {
		return Position{}, err
	}
	fresh, err := h.readBucket(ctx, bucket)
	if err != nil {
		return Position{}, fmt.Errorf("read bucket %s: %w", bus.IncidentsBucket, err)
	}
	info := stream.CachedInfo()
	kept := min(info.State.LastSeq+1-max(info.State.FirstSeq, 1), uint64(h.limit))
	position := Position{stream: info.Created.UnixNano(), sequence: info.State.LastSeq - kept}
	h.change(func() { h.index, h.stream, h.bucket, h.position, h.loaded = fresh, stream, bucket, position, false })
	return position, nil
}

func (h *History) readBucket(ctx context.Context, bucket jetstream.KeyValue) (index, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	watcher, err := bucket.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return index{}, err
	}
	fresh, complete := newIndex(), false
	// The channel closes once the context is cancelled, and must be drained until then.
	for kept := range watcher.Updates() {
		if kept == nil {
			complete = true
			cancel()
		}
		if complete {
			continue
		}
		prefix, _, _ := strings.Cut(kept.Key(), ".")
		partition, keyErr := strconv.Atoi(prefix)
		if e, err := decode(kept.Value()); err != nil || keyErr != nil || e.Incident == nil {
			h.log.Warn("skipped an unreadable open incident", "key", kept.Key(), "error", errors.Join(err, keyErr))
		} else if e.Incident.State == event.Open {
			fresh.incident(e.Incident.ID, partition).learn(e)
		}
	}
	if !complete {
		return index{}, errors.New("the list was cut short")
	}
	return fresh, nil
}

// apply adds one message. The index is loaded at the sequence end, or when nothing is left before it.
func (h *History) apply(round context.Context, msg jetstream.Msg, meta *jetstream.MsgMetadata, end uint64) {
	sequence := meta.Sequence.Stream
	e, err := decode(msg.Data())
	partition, _ := bus.PartitionOf(msg.Subject())
	h.change(func() {
		if round.Err() != nil || sequence <= h.position.sequence {
			return
		}
		h.position.sequence = sequence
		live := h.loaded
		h.loaded = h.loaded || sequence >= end || meta.NumPending == 0
		if err != nil {
			h.metrics.skipped.Inc()
			h.log.Warn("skipped an unreadable event", "sequence", sequence, "error", err)
			return
		}
		if e.Crash != nil && live {
			h.metrics.countCrash(e.Crash.Cause)
		}
		h.add(e, sequence, partition)
		h.trim(0, h.limit)
	})
}

func decode(data []byte) (event.Event, error) {
	var e event.Event
	if err := e.UnmarshalJSON(data); err != nil {
		return e, err
	}
	if i := e.Incident; i != nil && (i.ID == "" || i.Version < 1 || i.State != event.Open && i.State != event.Resolved) {
		return e, fmt.Errorf("event %q lacks its incident's id, version or state", e.ID)
	}
	return e, nil
}
