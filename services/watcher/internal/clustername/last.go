package clustername

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// Last returns the identity of the cluster whose watcher was the last to begin publishing. It creates nothing.
func Last(ctx context.Context, b *bus.Bus) (kube.Identity, error) {
	bucket, err := b.JS.KeyValue(ctx, bucketName)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("open the bucket %s: %w", bucketName, err)
	}
	names, err := bucket.Keys(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoKeysFound) {
		return nil, fmt.Errorf("list the bucket %s: %w", bucketName, err)
	}
	var last Entry
	for _, name := range names {
		entry, _, err := Name{Cluster: name}.read(ctx, bucket)
		if err != nil {
			return nil, err
		}
		if len(entry.Identity) > 0 && entry.Epoch >= last.Epoch {
			last = entry
		}
	}
	return last.Identity, nil
}
