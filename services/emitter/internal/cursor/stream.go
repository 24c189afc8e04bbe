package cursor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/eventstream"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

// ErrStreamReplaced means that every sequence of a Stream is void.
var ErrStreamReplaced = errors.New("stream " + bus.EventsStream + " was deleted or replaced")

// Stream is where readers get events and keep their cursors.
type Stream struct {
	Bus     *bus.Bus
	Cursors *ledger.Bucket[ledger.Cursor]
	Log     *slog.Logger
	// Health follows the readers' tasks. It may be nil.
	Health *service.Health
	// Unsaved, if set, holds by key the cursors that their bucket had no room for.
	Unsaved *sync.Map
	// Home is this emitter's cluster.
	Home string
	// Created is when the stream was. Whoever sees that change must start over with a new Stream.
	Created time.Time
}

// Task starts to follow one of the emitter's loops.
func (s Stream) Task(name string) *service.Task {
	return cmp.Or(s.Health, new(service.Health)).Task(client.Emitter, name)
}

// StreamCreated asks when the stream was created.
func StreamCreated(ctx context.Context, b *bus.Bus) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := eventstream.Open(ctx, b.JS)
	if err != nil {
		return time.Time{}, err
	}
	return stream.CachedInfo().Created, nil
}

// Verify returns nil if the stream is still the same one, and ErrStreamReplaced if it is surely not.
func (s Stream) Verify(ctx context.Context) error {
	created, err := StreamCreated(ctx, s.Bus)
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && !created.Equal(s.Created) {
		return ErrStreamReplaced
	}
	return err
}
