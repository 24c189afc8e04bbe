package eventstream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// Open returns the stream, whose CachedInfo is that of this moment.
func Open(ctx context.Context, js jetstream.JetStream) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, bus.EventsStream)
	if err != nil {
		return nil, failed(err)
	}
	return stream, nil
}

// MessageFrom returns the first message at or after a sequence, or nil.
func MessageFrom(ctx context.Context, stream jetstream.Stream, sequence uint64) (*jetstream.RawStreamMsg, error) {
	msg, err := stream.GetMsg(ctx, sequence, jetstream.WithGetMsgSubject(bus.AllEvents))
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, failed(err)
	}
	return msg, nil
}

// LastStoredBy bisects the stream for the last message stored at or before a time. It returns nil if there is none.
// A stream that lost its tail in a power cut uses the sequences again but not the times, so this finds a reader's place in it.
func LastStoredBy(ctx context.Context, stream jetstream.Stream, at time.Time) (found *jetstream.RawStreamMsg, err error) {
	state := stream.CachedInfo().State
	for low, high := max(state.FirstSeq, 1), state.LastSeq; low <= high; {
		middle := low + (high-low)/2
		msg, err := MessageFrom(ctx, stream, middle)
		switch {
		case err != nil:
			return nil, err
		case msg != nil && !msg.Time.After(at):
			found, low = msg, msg.Sequence+1
		default:
			high = middle - 1
		}
	}
	return found, nil
}
