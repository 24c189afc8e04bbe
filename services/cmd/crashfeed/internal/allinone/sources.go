package allinone

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const pollEvery = 200 * time.Millisecond

// poll asks until the answer is nil. If ctx ends first, it returns the last answer.
func poll(ctx context.Context, check func() error) error {
	err := check()
	for err != nil && await.Sleep(ctx, pollEvery) {
		err = check()
	}
	return err
}

// SourceKey is how the store, and Config.OwnSources, name the source that is watched.
func (c *Config) SourceKey() string { return c.Watcher.Cluster + "/" + c.Watcher.Source }

// forgetOtherSources retires what an earlier run watched under another name or set of namespaces, which would
// otherwise be reported as blind. It waits for this run's list, so that the incidents that both see go on.
func forgetOtherSources(ctx context.Context, config *Config, env service.Env, memory store.Reader) error {
	if awaitList(ctx, memory, env.Bus.Partitions, config.SourceKey()) != nil {
		return ctx.Err()
	}
	task := env.Health.Task(client.Watcher, "ending what an earlier run watched")
	defer task.End()
	task.Begin()
	return await.Success(ctx, env.Log, "the embedded servers", func() error {
		sources, err := storedSources(ctx, memory, env.Bus.Partitions)
		if err != nil {
			task.Fail(client.StoreUnavailable, err)
			return err
		}
		for key, source := range sources {
			// Where NATS listens, a source may be another program's, which is only slow to connect again.
			if key == config.SourceKey() || config.Embedded.NATSListen != "" && !slices.Contains(config.OwnSources, key) {
				continue
			}
			env.Log.Info("forgetting what an earlier run watched", "cluster", source.Cluster, "source", source.Name)
			if err := classifier.Forget(ctx, env.Bus, source.Cluster, source.Name); err != nil {
				task.Fail(client.NATSUnavailable, err)
				return err
			}
		}
		return nil
	})
}

// awaitList returns once every partition has taken a full list from the source, since the call.
func awaitList(ctx context.Context, memory store.Reader, partitions int, key string) error {
	keys := make([]store.Key, partitions)
	for partition := range keys {
		keys[partition] = store.Key{Partition: partition, Name: key}
	}
	// An earlier run of the same source has left records that say Synced.
	var before [][]byte
	return poll(ctx, func() error {
		values, err := memory.Get(ctx, store.Sources, keys)
		if err != nil {
			return err
		}
		if before == nil {
			before = values
		}
		for partition, value := range values {
			if source, err := record.SourceKind.Decode(value); err != nil || !source.Synced || slices.Equal(value, before[partition]) {
				return errNotListed
			}
		}
		return nil
	})
}

var errNotListed = errors.New("the list is not complete")

// storedSources returns those that any partition knows, by key.
func storedSources(ctx context.Context, memory store.Reader, partitions int) (map[string]*record.Source, error) {
	sources := map[string]*record.Source{}
	for partition := range partitions {
		err := memory.Scan(ctx, partition, store.Sources, func(key string, value []byte) error {
			// The classifier reports a record that cannot be read.
			if source, err := record.SourceKind.Decode(value); err == nil {
				sources[key] = source
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return sources, nil
}
