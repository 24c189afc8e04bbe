package worker

import (
	"context"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// message is one of a stream, or else the error that ended the reading.
type message struct {
	jetstream.Msg
	meta *jetstream.MsgMetadata
	err  error
}

// openReading brings a stream's messages to the worker's own goroutine, until stop is called.
func (w *worker) openReading(ctx context.Context, reading bus.Reading) (messages <-chan message, stop func(), err error) {
	failed := func(err error) error { return fmt.Errorf("read stream %s: %w", reading.Stream, err) }
	reader, err := bus.NewReader(ctx, w.Bus.JS, reading)
	if err != nil {
		return nil, nil, failed(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	read := make(chan message, reading.Prefetch)
	pass := func(m message) {
		if ctx.Err() != nil {
			return
		}
		select {
		case read <- m:
		case <-ctx.Done():
		}
	}
	var running sync.WaitGroup
	running.Go(func() {
		err := reader.Run(ctx, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) { pass(message{Msg: msg, meta: meta}) })
		pass(message{err: failed(err)})
	})
	return read, func() { cancel(); running.Wait() }, nil
}
