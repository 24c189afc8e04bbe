package bus

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	createTimeout = 5 * time.Second
	pullExpiry    = 10 * time.Second
	// firstPatience is how long messages may wait in the stream, with none being handled, before the consumer is replaced.
	firstPatience = 250 * time.Millisecond
)

// Reading says what a Reader reads.
type Reading struct {
	Stream string
	// Subjects is empty for all.
	Subjects []string
	// After is the last sequence to leave out.
	After uint64
	// Prefetch is how many messages may wait in memory.
	Prefetch int
}

// Reader reads a stream in order, with no durable consumer.
//
// The client asks for more messages as it hands one over, unless it is still busy asking. In a process that is short of CPU
// it can so miss its last chance, and then waits ten seconds to miss a heartbeat and replace its consumer. A Reader does that sooner.
type Reader struct {
	// First describes the first consumer, as it was made.
	First *jetstream.ConsumerInfo

	js      jetstream.JetStream
	reading Reading

	// handling is held while a message is handled, and guards the rest.
	handling sync.Mutex
	consumer jetstream.Consumer
	last     uint64
	patience time.Duration
	starved  *time.Timer
}

// NewReader makes the first consumer.
func NewReader(ctx context.Context, js jetstream.JetStream, reading Reading) (r *Reader, err error) {
	r = &Reader{js: js, reading: reading, last: reading.After, patience: firstPatience}
	if r.consumer, err = r.open(ctx, reading.After); err != nil {
		return nil, err
	}
	r.First = r.consumer.CachedInfo()
	return r, nil
}

func (r *Reader) open(ctx context.Context, after uint64) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, createTimeout)
	defer cancel()
	return r.js.OrderedConsumer(ctx, r.reading.Stream, jetstream.OrderedConsumerConfig{
		FilterSubjects: r.reading.Subjects, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1, InactiveThreshold: time.Minute,
	})
}

// Run calls handle with one message at a time, until ctx ends or something fails. It returns the cause, and handle has returned by then.
func (r *Reader) Run(ctx context.Context, handle func(jetstream.Msg, *jetstream.MsgMetadata)) error {
	ctx, stop := context.WithCancelCause(ctx)
	r.starved = time.NewTimer(pullExpiry)
	r.starved.Stop()
	for ctx.Err() == nil {
		if err := r.consume(ctx, stop, handle); err != nil {
			stop(err)
		}
	}
	stop(nil)
	r.handling.Lock()
	defer r.handling.Unlock()
	return context.Cause(ctx)
}

// consume returns nil once ctx has ended or the consumer was replaced.
func (r *Reader) consume(ctx context.Context, fail context.CancelCauseFunc, handle func(jetstream.Msg, *jetstream.MsgMetadata)) error {
	consumer := r.consumer
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		r.handling.Lock()
		defer r.handling.Unlock()
		meta, err := msg.Metadata()
		if err != nil {
			fail(err)
		}
		if ctx.Err() != nil || r.consumer != consumer {
			return
		}
		r.starved.Stop()
		handle(msg, meta)
		if r.last = meta.Sequence.Stream; meta.NumPending > 0 {
			r.starved.Reset(r.patience)
		}
	}, jetstream.PullMaxMessages(r.reading.Prefetch), jetstream.PullExpiry(pullExpiry))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	for closed := consuming.Closed(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-closed:
			return errors.New("the consumer was closed")
		case <-r.starved.C:
			if r.replace(ctx) {
				return nil
			}
		}
	}
}

// replace keeps the consumer if NATS makes no other, or if it has gone on meanwhile.
func (r *Reader) replace(ctx context.Context) bool {
	r.handling.Lock()
	after := r.last
	r.handling.Unlock()
	next, err := r.open(ctx, after)

	r.handling.Lock()
	defer r.handling.Unlock()
	if err != nil || r.last != after {
		r.patience = min(2*r.patience, pullExpiry) // The server is slow or far away.
		return false
	}
	r.consumer = next
	return true
}
