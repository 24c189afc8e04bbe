package watcher

import (
	"context"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/watcher/internal/clustername"
)

// LastCluster returns the identity of the cluster that was watched last, which says whose a data directory is.
func LastCluster(ctx context.Context, b *bus.Bus) (kube.Identity, error) {
	return clustername.Last(ctx, b)
}
