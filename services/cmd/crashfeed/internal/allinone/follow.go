package allinone

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// followEvents notes where the stream ends now, and returns a function that passes on every later event.
func followEvents(ctx context.Context, b *bus.Bus, handle func(event.Event) error) (func(context.Context) error, error) {
	stream, err := b.JS.Stream(ctx, bus.EventsStream)
	if err != nil {
		return nil, fmt.Errorf("follow events: %w", err)
	}
	reader, err := bus.NewReader(ctx, b.JS, bus.Reading{Stream: bus.EventsStream, After: stream.CachedInfo().State.LastSeq, Prefetch: 64})
	if err != nil {
		return nil, fmt.Errorf("follow events: %w", err)
	}
	return func(ctx context.Context) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var way bus.GiveWay
		var failure error
		// Nothing else depends on this reader, so the process outlasts its consumer. The emitter reports unreadable events.
		_ = reader.Run(ctx, func(msg jetstream.Msg, _ *jetstream.MsgMetadata) {
			way.Pause(bus.ReaderWait)
			var e event.Event
			if e.UnmarshalJSON(msg.Data()) != nil {
				return
			}
			// handle may be writing to a pipe that nobody reads.
			handled := make(chan error, 1)
			go func() { handled <- handle(e) }()
			select {
			case <-ctx.Done():
			case failure = <-handled:
				if failure != nil {
					stop()
				}
			}
		})
		return failure
	}, nil
}
