package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const (
	incidentsBucket = "INCIDENTS"
	// startingKey is in a consumer's metadata until its handler has had all that was open at its start. Nothing is pulled before.
	startingKey = "crashfeed.starting"
	foldBatch   = 256
)

func isStarting(consumer jetstream.Consumer) bool {
	return consumer.CachedInfo().Config.Metadata[startingKey] != ""
}

// start hands over what was open at the place of a new consumer. One worker of a group does that while the others wait.
func (w *worker) start(ctx context.Context, consumer jetstream.Consumer) error {
	for isStarting(consumer) {
		release, err := w.claimStart(ctx)
		if err == nil {
			defer release()
			return w.handOverOpen(ctx, consumer)
		}
		if !errors.Is(err, jetstream.ErrConsumerExists) {
			return err
		}
		pause(ctx, min(w.RetryDelay, pullWait))
		if _, err := consumer.Info(ctx); err != nil {
			return err
		}
	}
	return nil
}

// claimStart uses a consumer as a lock, since a subscriber may write nothing else. NATS drops it once its holder has died.
func (w *worker) claimStart(ctx context.Context) (release func(), err error) {
	name := "starting-" + w.Name
	lock, err := w.js.CreateConsumer(ctx, eventsStream, jetstream.ConsumerConfig{
		// NATS refuses a second one of that name only if its settings differ.
		Name: name, Description: rand.Text(), FilterSubject: "crashfeed.events.none", InactiveThreshold: ackWait,
	})
	if err != nil {
		return nil, err
	}
	holding, err := lock.Consume(func(jetstream.Msg) {})
	if err != nil {
		return nil, err
	}
	return func() {
		holding.Stop()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pullWait)
		defer cancel()
		_ = w.js.DeleteConsumer(ctx, eventsStream, name) // Otherwise it expires.
	}, nil
}

func (w *worker) handOverOpen(ctx context.Context, consumer jetstream.Consumer) error {
	info, err := consumer.Info(ctx)
	if err != nil || !isStarting(consumer) {
		return err
	}
	open, err := w.openAt(ctx, info.Delivered.Stream)
	if err != nil {
		return err
	}
	for _, e := range open {
		view, selected := w.view(e)
		for failures := uint64(1); selected && ctx.Err() == nil; failures++ {
			if err = w.handle(ctx, view); err == nil {
				break
			}
			w.Log.Warn("the handler failed, and will get the event again", "event", e.ID, "error", err)
			pause(ctx, doubled(w.RetryDelay, failures, maxRetryDelay))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	config := info.Config
	delete(config.Metadata, startingKey)
	// Giving up here would hand everything over again.
	for failures := uint64(1); ; failures++ {
		_, err := w.js.UpdateConsumer(ctx, eventsStream, config)
		if _, refused := errors.AsType[*jetstream.APIError](err); err == nil || refused || ctx.Err() != nil || w.js.Conn().IsClosed() {
			return err
		}
		pause(ctx, doubled(w.RetryDelay, failures, pullWait))
	}
}

// openAt returns the latest event of each incident that was open at a sequence, the oldest incident first.
// The bucket has those whose events the stream has dropped. It is written after the stream and read after the sequence was
// fixed, so it can be behind that or ahead of it, and the stream corrects both.
func (w *worker) openAt(ctx context.Context, sequence uint64) ([]event.Event, error) {
	open, err := w.listed(ctx)
	if err != nil {
		return nil, fmt.Errorf("read bucket %s: %w", incidentsBucket, err)
	}
	err = w.eachIncidentEvent(ctx, func(e event.Event, at uint64) {
		switch id := e.Incident.ID; {
		case at <= sequence && e.Incident.State == event.Open:
			open[id] = e
		case at <= sequence, open[id].ID == e.ID:
			delete(open, id)
		}
	})
	return slices.SortedFunc(maps.Values(open), func(a, b event.Event) int {
		return cmp.Or(a.Incident.OpenedAt.Compare(b.Incident.OpenedAt), cmp.Compare(a.ID, b.ID))
	}), err
}

// listed reads the subscription's clusters and namespaces from the bucket, by incident id.
func (w *worker) listed(ctx context.Context) (map[string]event.Event, error) {
	open := map[string]event.Event{}
	has := func(names []string, name string) bool {
		return len(names) == 0 || slices.Contains(names, cmp.Or(name, "_"))
	}
	// A bucket is a stream, in which a deleted key has an empty message.
	return open, w.readAll(ctx, "KV_"+incidentsBucket, nil, func(e event.Event, _ uint64) {
		if i := e.Incident; has(w.Clusters, i.Cluster) && has(w.Namespaces, i.Namespace) {
			open[i.ID] = e
		}
	})
}

func (w *worker) eachIncidentEvent(ctx context.Context, visit func(e event.Event, sequence uint64)) error {
	incidents := w.Subscription
	incidents.Types = incidentTypes
	return w.readAll(ctx, eventsStream, incidents.subjects(), visit)
}

// readAll visits the incident events that a stream holds, in order. It fails rather than leave one out.
func (w *worker) readAll(ctx context.Context, stream string, subjects []string, visit func(e event.Event, sequence uint64)) error {
	reader, err := w.js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
		FilterSubjects: subjects, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: ackWait,
	})
	if err != nil {
		return err
	}
	var read uint64
	for info := reader.CachedInfo(); info.NumPending > 0 || info.Delivered.Consumer != read; {
		if info.Delivered.Consumer != read {
			return fmt.Errorf("messages of stream %s were lost on the way", stream)
		}
		batch, err := reader.Fetch(int(min(info.NumPending, foldBatch)), jetstream.FetchMaxWait(pullWait))
		if err != nil {
			return err
		}
		for msg := range batch.Messages() {
			read++
			var e event.Event
			if meta, err := msg.Metadata(); err == nil && e.UnmarshalJSON(msg.Data()) == nil && e.Incident != nil {
				visit(e, meta.Sequence.Stream)
			}
		}
		if info, err = reader.Info(ctx); err != nil {
			return err
		}
	}
	return nil
}
