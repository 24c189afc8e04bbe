package allinone

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// ResolveWithin bounds the wait for the sinks at the end of a final run. A chat's digest can take 20 s to go out.
const ResolveWithin = 30 * time.Second

// resolveAll ends every incident, and waits until the sinks have heard. The watcher must have stopped.
func resolveAll(ctx context.Context, config *Config, env service.Env, memory store.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, ResolveWithin)
	defer cancel()
	if err := classifier.Forget(ctx, env.Bus, config.Watcher.Cluster, ""); err != nil {
		return err
	}
	if err := awaitClassifier(ctx, env.Bus, memory); err != nil || !config.Emitter.Sinks {
		return err
	}
	books, err := ledger.Open(ctx, env.Bus)
	if err != nil {
		return err
	}
	var waiting error
	err = poll(ctx, func() error {
		backlog, err := books.Backlog(ctx)
		if err != nil {
			return err
		}
		for _, sink := range config.Emitter.AllSinks(env.Policy.Current()) {
			if !slices.ContainsFunc(backlog, func(s client.SinkStatus) bool { return s.Name == sink.Name && s.Pending == 0 }) {
				waiting = fmt.Errorf("sink %s had not taken every message after %s", sink.Name, ResolveWithin)
				return waiting
			}
		}
		return nil
	})
	if err != nil {
		return cmp.Or(waiting, err)
	}
	refused, err := books.CountDeadLetters(ctx)
	if err == nil && refused > 0 {
		err = fmt.Errorf("the sinks refused %d messages", refused)
	}
	return err
}

// awaitClassifier returns once every snapshot that is in the stream now has been judged, and its events published.
func awaitClassifier(ctx context.Context, b *bus.Bus, memory store.Reader) error {
	stream, err := b.JS.Stream(ctx, bus.SnapshotsStream)
	if err != nil {
		return err
	}
	for partition := range b.Partitions {
		var last *jetstream.RawStreamMsg
		if last, err = stream.GetLastMsgForSubject(ctx, bus.SnapshotSubject(partition)); err != nil {
			return err
		}
		err = poll(ctx, func() error {
			head, err := memory.Head(ctx, partition)
			if err == nil && (head.Checkpoint.Sequence < last.Sequence || len(head.Outbox) > 0) {
				err = fmt.Errorf("the classifier had not finished partition %d after %s", partition, ResolveWithin)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
