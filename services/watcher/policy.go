package watcher

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// followPolicy applies a new policy to what is kept. The compact form lacks what the old policy had no use
// for, so the objects are read again, beside the watches.
func (c *cluster) followPolicy(ctx context.Context) {
	var unread apiwatch.Set
	for {
		changed := c.env.Policy.Changed()
		if c.compactor.SetPolicy(c.env.Policy.Current()) {
			// Pods come last, when what they inherit is in place.
			unread = slices.Clone(c.watches)
			slices.Reverse(unread)
			c.sender.Do(func(b *kubecache.Builder, _ time.Time) { b.RefetchOwners() })
		}
		unread = slices.DeleteFunc(unread, func(w *apiwatch.Watch) bool { return c.reread(ctx, w) })
		var retry <-chan time.Time
		if len(unread) > 0 {
			retry = time.After(apiwatch.BrokenWait)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

// reread is false if it must be tried again. A watch that is refused lists anew when it comes back.
func (c *cluster) reread(ctx context.Context, w *apiwatch.Watch) (done bool) {
	if state := w.State(); state.Refused || state.Lost {
		return state.Refused
	}
	_, err := c.client.List(ctx, w.Scope, func(object runtime.Object) error {
		compact := c.compactor.Compact(object)
		c.sender.Do(func(b *kubecache.Builder, now time.Time) { b.Refresh(now, compact) })
		return nil
	})
	if err != nil && ctx.Err() == nil {
		c.env.Log.Warn("cannot yet apply the new policy to objects that have not changed", "error", err)
	}
	return err == nil
}
