package summary

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

const (
	retryAfter = time.Second
	// checkEvery is how often a stream is asked whether it is still the same one.
	checkEvery = 5 * time.Second
)

// position is the last message that was read from a stream.
type position struct {
	// Created tells the stream from an earlier one of that name.
	Created  time.Time `json:"created"`
	Sequence uint64    `json:"sequence"`
	// Stored tells the message from one that took its sequence after a power cut.
	Stored time.Time `json:"stored"`
}

// resume returns the position if the stream still has it, and else the stream's start. To read a message twice does no harm.
// It also reports whether messages have gone unread.
func (p position) resume(ctx context.Context, stream jetstream.Stream) (from position, missed bool, err error) {
	info := stream.CachedInfo()
	start := position{Created: info.Created, Sequence: max(info.State.FirstSeq, 1) - 1}
	if p.Sequence <= start.Sequence {
		return start, p.Sequence < start.Sequence, nil
	}
	// A restore from a backup gives the stream another time of creation, and leaves its messages as they were.
	msg, err := stream.GetMsg(ctx, p.Sequence)
	switch {
	case err == nil && msg.Time.Equal(p.Stored):
		p.Created = info.Created
		return p, false, nil
	case err == nil, errors.Is(err, jetstream.ErrMsgNotFound):
		// The backup of this stream may be older than the position. What had expired from it by then was read all the same.
		oldest := info.State.FirstTime
		if info.State.Msgs == 0 {
			oldest = info.State.LastTime
		}
		return start, !p.Created.Equal(info.Created) && start.Sequence > 0 && oldest.After(p.Stored), nil
	}
	return p, false, err
}

// follow gives handle a stream's messages after a position, until ctx ends or the stream may be another one.
// Every few seconds it gives check the stream's state, and ends if that fails.
func follow(ctx context.Context, b *bus.Bus, name string, from position, handle func(jetstream.Msg, position), check func(*jetstream.StreamInfo) error) error {
	reconnected := b.Conn.StatusChanged(nats.CONNECTED)
	defer b.Conn.RemoveStatusListener(reconnected)
	return eventstream.Follower{
		Stream: name, After: from.Sequence, Background: true, Start: func(uint64) {},
		Handle: func(_ context.Context, msg jetstream.Msg, meta *jetstream.MsgMetadata) {
			handle(msg, position{Created: from.Created, Sequence: meta.Sequence.Stream, Stored: meta.Timestamp.UTC()})
		},
		Monitor: func(ctx context.Context) error {
			for {
				select {
				case <-ctx.Done():
					return context.Cause(ctx)
				case <-reconnected:
					return eventstream.ErrChanged
				case <-time.After(checkEvery):
				}
				stream, err := b.JS.Stream(ctx, name)
				if err != nil {
					return err
				}
				if !stream.CachedInfo().Created.Equal(from.Created) {
					return eventstream.ErrChanged
				}
				if err := check(stream.CachedInfo()); err != nil {
					return err
				}
			}
		},
	}.Run(ctx, b.JS)
}

// persist runs round again and again until ctx ends, and shows its failures in the task.
func persist(ctx context.Context, b *bus.Bus, log *slog.Logger, task *service.Task, round func(context.Context) error) {
	defer task.Idle()
	var reported string
	await.Every(ctx, retryAfter, func() {
		err := round(ctx)
		if err == nil || errors.Is(err, eventstream.ErrChanged) || ctx.Err() != nil {
			return
		}
		// A restart would not mend NATS, and would take away the page that says what is wrong.
		task.Block(b.Diagnose(err))
		if err.Error() != reported {
			reported = err.Error()
			log.Warn("the summaries behind reports are not up to date; retrying", "error", err)
		}
	})
}
