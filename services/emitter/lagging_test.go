package emitter_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/emitter"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

// laggingReplica gives out consumers as a node does that is still catching up: nothing is pending, and then it comes.
type laggingReplica struct{ jetstream.JetStream }

type laggingConsumer struct{ jetstream.Consumer }

func (r laggingReplica) OrderedConsumer(ctx context.Context, stream string, config jetstream.OrderedConsumerConfig) (jetstream.Consumer, error) {
	consumer, err := r.JetStream.OrderedConsumer(ctx, stream, config)
	return laggingConsumer{consumer}, err
}

func (laggingConsumer) CachedInfo() *jetstream.ConsumerInfo { return new(jetstream.ConsumerInfo) }

func (c laggingConsumer) Consume(handle jetstream.MessageHandler, options ...jetstream.PullConsumeOpt) (jetstream.ConsumeContext, error) {
	catchUp := sync.OnceFunc(func() { time.Sleep(500 * time.Millisecond) })
	return c.Consumer.Consume(func(msg jetstream.Msg) { catchUp(); handle(msg) }, options...)
}

func TestAnOpenIncidentDoesNotOvertakeItsEventsOnALaggingReplica(t *testing.T) {
	t.Parallel()
	r, h := newRig(t), newHook(t)
	updated := ev.Updated("a", 2)
	r.publish(ev.Opened("a"), updated)
	r.listAsOpen(updated)
	r.start(sinks(h.sink("ops")), func(_ *emitter.Config, env *service.Env) { env.Bus.JS = laggingReplica{env.Bus.JS} })
	h.expect("a-1", "a-2")
}
