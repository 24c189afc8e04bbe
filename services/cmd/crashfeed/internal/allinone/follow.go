package allinone

import (
	"context"
	"errors"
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
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: stream.CachedInfo().State.LastSeq + 1,
	})
	if err != nil {
		return nil, fmt.Errorf("follow events: %w", err)
	}
	return func(ctx context.Context) error {
		messages, err := consumer.Messages(jetstream.PullMaxMessages(64))
		if err != nil {
			return fmt.Errorf("follow events: %w", err)
		}
		defer context.AfterFunc(ctx, messages.Stop)()
		defer messages.Stop()
		for way := (bus.GiveWay{}); ; {
			msg, err := messages.Next()
			if errors.Is(err, jetstream.ErrMsgIteratorClosed) {
				return nil
			}
			way.Pause(bus.ReaderWait)
			var e event.Event
			// Errors need no handling here: the consumer recovers by itself, and the emitter reports unreadable events.
			if err != nil || e.UnmarshalJSON(msg.Data()) != nil {
				continue
			}
			// handle may be writing to a pipe that nobody reads.
			handled := make(chan error, 1)
			go func() { handled <- handle(e) }()
			select {
			case <-ctx.Done():
				return nil
			case err := <-handled:
				if err != nil {
					return err
				}
			}
		}
	}, nil
}
