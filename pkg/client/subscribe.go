package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const (
	pullWait      = 5 * time.Second
	maxRetryDelay = 5 * time.Minute
)

// Handler acts on one event. An error has the event delivered again, however often that takes,
// so return nil for an event that will never succeed.
type Handler func(context.Context, event.Event) error

// Subscribe calls handle with each event that the subscription selects, one at a time, and acknowledges
// the event once handle has returned nil. Delivery is at least once: a repeat has the same event ID.
//
// It waits for NATS and for the stream, and outlasts their restarts as long as conn reconnects, so connect with
// nats.MaxReconnects(-1). It returns nil when ctx ends, and an error for a bad subscription or a closed connection.
// Messages that are no events, and events of types that this version does not know, are skipped.
func Subscribe(ctx context.Context, conn *nats.Conn, subscription Subscription, handle Handler) error {
	if err := subscription.validate(); err != nil {
		return fmt.Errorf("subscription %q: %w", subscription.Name, err)
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	w := worker{Subscription: subscription, js: js, handle: handle}
	w.RetryDelay = cmp.Or(w.RetryDelay, time.Second)
	w.Log = cmp.Or(w.Log, slog.Default()).With("subscription", w.Name)
	for failures := uint64(1); ; failures++ {
		consumer, err := w.open(ctx)
		if err == nil {
			err = w.start(ctx, consumer)
		}
		if err == nil {
			if w.Since.IsZero() {
				w.Since = consumer.CachedInfo().Created
			}
			failures, err = 1, w.consume(ctx, consumer)
		}
		refusal, _ := errors.AsType[*jetstream.APIError](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case conn.IsClosed():
			return fmt.Errorf("subscription %q: %w", w.Name, nats.ErrConnectionClosed)
		case refusal != nil && refusal.Code == 400:
			return fmt.Errorf("subscription %q: %w", w.Name, err)
		}
		w.Log.Warn("cannot read crashfeed's events, trying again", "error", err)
		pause(ctx, doubled(w.RetryDelay, failures, pullWait))
	}
}

type worker struct {
	Subscription
	js     jetstream.JetStream
	handle Handler
}

// open creates the subscription's consumer, or brings its filters up to date.
func (w *worker) open(ctx context.Context) (jetstream.Consumer, error) {
	config := w.consumerConfig()
	existing, err := w.js.Consumer(ctx, eventsStream, config.Durable)
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		created, err := w.js.CreateConsumer(ctx, eventsStream, config)
		if errors.Is(err, jetstream.ErrConsumerExists) {
			return w.open(ctx) // Another worker came first.
		}
		return created, err
	case err != nil:
		return nil, err
	case isStarting(existing):
		// An update could put back the mark that another worker is just taking off.
		return existing, nil
	}
	// Where a consumer starts cannot be changed, and it has a place by now.
	was := existing.CachedInfo().Config
	config.DeliverPolicy, config.OptStartTime, config.Metadata = was.DeliverPolicy, was.OptStartTime, nil
	return w.js.CreateOrUpdateConsumer(ctx, eventsStream, config)
}

// consume pulls single messages, so that none waits at a busy worker while another is idle.
func (w *worker) consume(ctx context.Context, consumer jetstream.Consumer) error {
	for ctx.Err() == nil {
		pull, cancel := context.WithTimeout(ctx, pullWait)
		msg, err := consumer.Next(jetstream.FetchContext(pull))
		cancel()
		if errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
			// A consumer that is gone is as silent as an idle one.
			_, err = consumer.Info(ctx)
		} else if err == nil {
			err = w.process(ctx, msg)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w *worker) process(ctx context.Context, msg jetstream.Msg) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	// Should NATS lose the consumer, its replacement starts here.
	w.Since = meta.Timestamp

	var e event.Event
	switch err := e.UnmarshalJSON(msg.Data()); {
	case errors.Is(err, event.ErrUnknownType):
	case err != nil:
		w.Log.Warn("skipped a message that is no event", "sequence", meta.Sequence.Stream, "error", err)
	default:
		view, selected := w.view(e)
		if !selected {
			break
		}
		if err := w.handleKeepingClaim(ctx, msg, view); err != nil {
			w.Log.Warn("the handler failed, and will get the event again", "event", e.ID, "error", err)
			return msg.NakWithDelay(doubled(w.RetryDelay, meta.NumDelivered, maxRetryDelay))
		}
	}
	// Work that finished during a shutdown is acknowledged all the same.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pullWait)
	defer cancel()
	return msg.DoubleAck(ctx)
}

// handleKeepingClaim tells NATS that a slow handler is alive, so that no other worker gets its event.
func (w *worker) handleKeepingClaim(ctx context.Context, msg jetstream.Msg, e event.Event) error {
	done := make(chan struct{})
	defer close(done)
	go func() {
		for beat := time.Tick(ackWait / 3); ; {
			select {
			case <-done:
				return
			case <-beat:
				_ = msg.InProgress() // If this is lost the event is delivered again.
			}
		}
	}()
	return w.handle(ctx, e)
}

// doubled is the wait before a retry: first after one failure, twice that after two, and so on up to limit.
func doubled(first time.Duration, failures uint64, limit time.Duration) time.Duration {
	for ; failures > 1 && first < limit; failures-- {
		first *= 2
	}
	return min(first, limit)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
