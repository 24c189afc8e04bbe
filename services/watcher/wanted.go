package watcher

import (
	"context"
	"time"

	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// runWhileWanted runs a watch whenever the policy wants its kind, and keeps nothing of that kind in between.
func (c *cluster) runWhileWanted(ctx context.Context, w *apiwatch.Watch) {
	for c.awaitWanted(ctx, w, true) {
		watching, stop := context.WithCancel(ctx)
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			w.Run(watching)
		}()
		unwanted := c.awaitWanted(ctx, w, false)
		stop()
		<-stopped
		if unwanted {
			c.sender.Do(func(b *kubecache.Builder, now time.Time) { b.Forget(now, w.Kind, w.Namespace) })
		}
	}
}

// awaitWanted is false if ctx ends first.
func (c *cluster) awaitWanted(ctx context.Context, w *apiwatch.Watch, wanted bool) bool {
	for ctx.Err() == nil {
		changed := c.env.Policy.Changed()
		if w.WantedBy(c.env.Policy.Current()) == wanted {
			return true
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return false
}
