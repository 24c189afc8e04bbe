package allinone

import (
	"context"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
	"github.com/crashfeed/crashfeed/services/watcher"
)

// forgetOtherSources retires what an earlier run watched under another name or set of namespaces, which would
// otherwise be reported as blind. It waits for this run's list, so that the incidents that both see go on.
func forgetOtherSources(ctx context.Context, env service.Env, memory store.Store, current *watcher.Config) error {
	var others []*record.Source
	err := memory.Scan(ctx, 0, store.Sources, func(_ string, value []byte) error {
		source, err := record.Decode[record.Source](value)
		if err == nil && (source.Cluster != current.Cluster || source.Name != current.Source) {
			others = append(others, source)
		}
		return nil
	})
	if err != nil || len(others) == 0 {
		return err
	}
	poll := time.NewTicker(200 * time.Millisecond)
	defer poll.Stop()
	for env.Health.Ready() != nil {
		select {
		case <-ctx.Done():
			return nil
		case <-poll.C:
		}
	}
	for _, source := range others {
		env.Log.Info("forgetting what an earlier run watched", "cluster", source.Cluster, "source", source.Name)
		if err := classifier.Forget(ctx, env.Bus, source.Cluster, source.Name); err != nil {
			return err
		}
	}
	return nil
}
