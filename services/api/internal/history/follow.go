package history

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

const (
	retryAfter = time.Second
	// checkEvery is how often the stream is asked whether it is still the same one.
	checkEvery = 5 * time.Second
)

// Follow keeps the index current until ctx ends, and reports its progress to the task.
func (h *History) Follow(ctx context.Context, task *service.Task) {
	reconnected := h.bus.Conn.StatusChanged(nats.CONNECTED)
	defer h.bus.Conn.RemoveStatusListener(reconnected)
	for reported := ""; ctx.Err() == nil; {
		err := h.followOnce(ctx, task, reconnected)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			err = h.bus.Ensure(ctx)
		}
		if err == nil || errors.Is(err, eventstream.ErrChanged) || ctx.Err() != nil {
			reported = ""
			continue
		}
		// A restart would not mend NATS, and would take away the page that says what is wrong.
		task.Block(h.bus.Diagnose(err))
		if err.Error() != reported {
			reported = err.Error()
			h.log.Warn("cannot follow the events stream; retrying", "error", err)
		}
		await.Sleep(ctx, retryAfter)
	}
}

func (h *History) followOnce(ctx context.Context, task *service.Task, reconnected <-chan nats.Status) error {
	reconnects := h.bus.Conn.Stats().Reconnects
	stream, err := h.bus.JS.Stream(ctx, bus.EventsStream)
	if err != nil {
		return err
	}
	position, err := h.startRound(ctx, stream, reconnects)
	if err != nil {
		return err
	}
	end := endOf(stream.CachedInfo())
	return eventstream.Follower{
		After: position.sequence, Background: true,
		Start: func(pending uint64) {
			if position.sequence >= end.sequence || pending == 0 {
				h.change(func() { h.position, h.loaded = end, true })
				task.Idle()
			}
		},
		Handle: func(_ context.Context, msg jetstream.Msg, meta *jetstream.MsgMetadata) {
			h.apply(msg, meta, end.sequence)
		},
		Monitor: func(ctx context.Context) error {
			var reading sync.WaitGroup
			defer reading.Wait()
			round, stop := context.WithCancel(ctx)
			defer stop()
			h.change(func() {
				if h.lacksStore {
					reading.Go(func() { h.awaitStore(round) })
				}
			})
			return h.watchStream(round, task, reconnected)
		},
	}.Run(ctx, h.bus.JS)
}

// watchStream expires entries with the stream, and returns when that may have changed or the consumer has stalled.
func (h *History) watchStream(ctx context.Context, task *service.Task, reconnected <-chan nats.Status) error {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	before := h.applied()
	for behind := false; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-reconnected:
			return eventstream.ErrChanged
		case <-ticker.C:
		}
		position := h.applied()
		stream, err := h.bus.JS.Stream(ctx, bus.EventsStream)
		if err != nil {
			return err
		}
		info := stream.CachedInfo()
		if !position.continuesIn(info) || behind && position == before {
			return eventstream.ErrChanged
		}
		switch behind = position.sequence < info.State.LastSeq; {
		case !behind:
			task.Idle()
		case position != before:
			task.Advance()
		default:
			task.Begin()
		}
		before = position
		h.change(func() { h.trim(info.State.FirstSeq, h.limit) })
	}
}

func (h *History) applied() Position {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.position
}

// startRound returns the position from which to read. Unless the stream still
// has all that the index was filled from, it starts a new index from the open incidents.
func (h *History) startRound(ctx context.Context, stream jetstream.Stream, reconnects uint64) (Position, error) {
	info := stream.CachedInfo()
	if position := h.applied(); position.continuesIn(info) {
		located, err := locate(ctx, stream, position)
		if err != nil {
			return Position{}, err
		}
		if located == position {
			h.change(func() { h.round, h.reconnects = h.round+1, reconnects })
			return position, nil
		}
	}
	bucket, err := h.bus.Incidents(ctx)
	if err != nil {
		return Position{}, err
	}
	fresh, err := h.readBucket(ctx, bucket)
	if err != nil {
		return Position{}, fmt.Errorf("read bucket %s: %w", bus.IncidentsBucket, err)
	}
	err = h.readStore(ctx, func(body *event.Incident, partition int) {
		fresh.learn(body, partition, body.OpenedAt)
	})
	if fresh.lacksStore = err != nil; fresh.lacksStore {
		h.log.Warn("listing open incidents from NATS alone until the store answers", "error", err)
	}
	fresh.completeSince = nanos(completeSince(info))
	// One event more is read than is kept. Dropping it tells the index where it begins.
	kept := min(info.State.LastSeq+1-max(info.State.FirstSeq, 1), uint64(h.limit)+1)
	position := Position{stream: info.Created.UnixNano(), sequence: info.State.LastSeq - kept}
	h.change(func() {
		h.index, h.stream, h.bucket, h.position, h.loaded = fresh, stream, bucket, position, false
		h.round, h.reconnects = h.round+1, reconnects
	})
	return position, nil
}

// completeSince is the time after which the stream has every event.
func completeSince(info *jetstream.StreamInfo) time.Time {
	state, limits := info.State, info.Config
	aged := info.TimeStamp.Add(-limits.MaxAge)
	hasRoom := limits.MaxBytes <= 0 || int64(state.Bytes) < limits.MaxBytes/10*9
	switch {
	case state.FirstSeq <= 1 && (state.Msgs == 0 || info.Created.Before(state.FirstTime)):
		return info.Created
	case state.FirstSeq > 1 && hasRoom && limits.MaxAge > 0 && aged.After(info.Created):
		return aged // What it lost has expired, so a quiet time before its first event is on record too.
	case state.Msgs == 0:
		return info.TimeStamp
	}
	return state.FirstTime
}

// apply adds one message. The index is loaded at the sequence end, or when nothing is left before it.
func (h *History) apply(msg jetstream.Msg, meta *jetstream.MsgMetadata, end uint64) {
	sequence := meta.Sequence.Stream
	e, err := decode(msg.Data())
	partition, _ := bus.PartitionOf(msg.Subject())
	h.change(func() {
		if sequence <= h.position.sequence {
			return
		}
		h.position.sequence, h.position.stored = sequence, nanos(meta.Timestamp)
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

// decode also refuses an incident that the index could list as neither open nor resolved.
func decode(data []byte) (event.Event, error) {
	e, err := eventstream.Decode(data)
	if err == nil && e.Incident != nil && e.Incident.State != event.Open && e.Incident.State != event.Resolved {
		err = fmt.Errorf("event %q lacks its incident's state", e.ID)
	}
	return e, err
}
