// Package eventstream reads what the classifier has published: the stream EVENTS, and the bucket of open incidents.
// The emitter and the api both read through it.
package eventstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	createTimeout = 5 * time.Second
	prefetch      = 256
	heartbeat     = 5 * time.Second
)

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
	creating, created := context.WithTimeout(ctx, createTimeout)
	defer created()
	name := cmp.Or(f.Stream, bus.EventsStream)
	consumer, err := js.OrderedConsumer(creating, name, jetstream.OrderedConsumerConfig{
		FilterSubjects: f.Subjects, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.After + 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return failedOn(name, err)
	}
	first := consumer.CachedInfo()
	f.Start(first.NumPending)

	var handling sync.Mutex
	var way bus.GiveWay
	var verified string
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		handling.Lock()
		defer handling.Unlock()
		if f.Background {
			way.Pause(bus.ReaderWait)
		}
		meta, err := msg.Metadata()
		if ctx.Err() != nil {
			return
		}
		if err == nil && meta.Consumer != verified {
			verified, err = meta.Consumer, f.verify(ctx, meta.Consumer != first.Name)
		}
		if err != nil {
			stop(err)
			return
		}
		f.Handle(ctx, msg, meta)
	}, jetstream.PullMaxMessages(prefetch), jetstream.PullHeartbeat(heartbeat))
	if err != nil {
		return failedOn(name, err)
	}
	closed := consuming.Closed()
	go func() {
		select {
		case <-closed:
			stop(errors.New("the consumer of stream " + name + " was closed"))
		case <-ctx.Done():
		}
	}()
	stop(f.Monitor(ctx))
	consuming.Stop()
	handling.Lock()
	defer handling.Unlock()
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
