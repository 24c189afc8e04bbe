// Package eventstream reads what the classifier has published: the stream EVENTS, and the bucket of open incidents.
// The emitter and the api both read through it.
package eventstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const prefetch = 256

// Follower reads the stream in order, with no durable consumer. Every function must be set.
type Follower struct {
	// Stream is empty for EVENTS.
	Stream string
	// After is the last sequence to leave out.
	After uint64
	// Subjects is empty for all.
	Subjects []string
	// Background is for work that can wait while notifications go out.
	Background bool

	// Start is told how many messages wait, before the first is handled.
	Start func(pending uint64)
	// Verify comes before the first message of each consumer, and its error ends Run. A consumer that has lost its server
	// replaces itself at its old sequence. If the stream was recreated or lost its tail meanwhile, that would skip events.
	// Without Verify, a replaced consumer ends Run with ErrChanged.
	Verify func(ctx context.Context, replaced bool) error
	// Handle gets one message at a time.
	Handle func(context.Context, jetstream.Msg, *jetstream.MsgMetadata)
	// Monitor runs beside Handle, and must return when its context ends. Its error ends Run.
	Monitor func(context.Context) error
}

// ErrChanged says that the stream may be another one now. That is no fault: the reader finds its place again and goes on.
var ErrChanged = errors.New("the stream has changed")

func (f Follower) verify(ctx context.Context, replaced bool) error {
	switch {
	case f.Verify != nil:
		return f.Verify(ctx, replaced)
	case replaced:
		return ErrChanged
	}
	return nil
}

// Run follows the stream until ctx ends, when it returns nil, or until something fails. Handle has returned by then.
func (f Follower) Run(parent context.Context, js jetstream.JetStream) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	name := cmp.Or(f.Stream, bus.EventsStream)
	reader, err := bus.NewReader(ctx, js, bus.Reading{Stream: name, Subjects: f.Subjects, After: f.After, Prefetch: prefetch})
	if err != nil {
		return failedOn(name, err)
	}
	f.Start(reader.First.NumPending)

	var way bus.GiveWay
	var verified string
	handle := func(msg jetstream.Msg, meta *jetstream.MsgMetadata) {
		if f.Background {
			way.Pause(bus.ReaderWait)
		}
		if meta.Consumer != verified {
			verified = meta.Consumer
			if err := f.verify(ctx, meta.Consumer != reader.First.Name); err != nil {
				stop(err)
			}
		}
		if ctx.Err() == nil {
			f.Handle(ctx, msg, meta)
		}
	}
	var reading sync.WaitGroup
	reading.Go(func() { stop(failedOn(name, reader.Run(ctx, handle))) })
	stop(f.Monitor(ctx))
	reading.Wait()
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// Decode reads an event, and refuses one that could not be told from others.
func Decode(data []byte) (e event.Event, err error) {
	if err := e.UnmarshalJSON(data); err != nil {
		return e, err
	}
	if e.Incident != nil && (e.Incident.ID == "" || e.Incident.Version < 1) {
		return e, fmt.Errorf("event %q lacks its incident's id or version", e.ID)
	}
	if e.Incident != nil {
		e.Incident.Evidence.Log = text.Shared(e.Incident.Evidence.Log)
	}
	return e, nil
}

func failed(err error) error { return failedOn(bus.EventsStream, err) }

func failedOn(stream string, err error) error { return fmt.Errorf("read stream %s: %w", stream, err) }
