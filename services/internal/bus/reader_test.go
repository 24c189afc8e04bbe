package bus_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
)

// forgetful makes consumers that stop asking after three messages. Before it makes one, it calls meanwhile.
type forgetful struct {
	jetstream.JetStream
	made      atomic.Int32
	meanwhile func(made int32)
	// withheld gets the first message that each consumer holds back.
	withheld chan func()
}

type forgetfulConsumer struct {
	jetstream.Consumer
	withheld chan<- func()
}

func (f *forgetful) OrderedConsumer(ctx context.Context, stream string, config jetstream.OrderedConsumerConfig) (jetstream.Consumer, error) {
	f.meanwhile(f.made.Add(1))
	consumer, err := f.JetStream.OrderedConsumer(ctx, stream, config)
	return &forgetfulConsumer{consumer, f.withheld}, err
}

func (c *forgetfulConsumer) Consume(handle jetstream.MessageHandler, options ...jetstream.PullConsumeOpt) (jetstream.ConsumeContext, error) {
	count := 0
	return c.Consumer.Consume(func(msg jetstream.Msg) {
		if count++; count <= 3 {
			handle(msg)
		} else if count == 4 {
			c.withheld <- func() { handle(msg) }
		}
	}, options...)
}

func TestAReaderGoesOnWhenItsConsumerStopsAsking(t *testing.T) {
	t.Parallel()
	b := bustest.New(t, 1)
	for range 10 {
		if _, err := b.JS.Publish(t.Context(), bus.SnapshotSubject(0), nil); err != nil {
			t.Fatal(err)
		}
	}
	js := &forgetful{JetStream: b.JS, withheld: make(chan func(), 10)}
	// The first consumer goes on by one message while the second is made, so that one would repeat it.
	js.meanwhile = func(made int32) {
		if made == 2 {
			(<-js.withheld)()
		}
	}
	reader, err := bus.NewReader(t.Context(), js, bus.Reading{Stream: bus.SnapshotsStream, After: 1, Prefetch: 100})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var got []uint64
	err = reader.Run(ctx, func(_ jetstream.Msg, meta *jetstream.MsgMetadata) {
		if got = append(got, meta.Sequence.Stream); meta.NumPending == 0 {
			stop()
		}
	})
	(<-js.withheld)() // That of a consumer which was replaced.
	if want := []uint64{2, 3, 4, 5, 6, 7, 8, 9, 10}; !slices.Equal(got, want) || !errors.Is(err, context.Canceled) || js.made.Load() != 4 {
		t.Errorf("read %v with %d consumers, and ended with %v; want %v with 4", got, js.made.Load(), err, want)
	}
}
