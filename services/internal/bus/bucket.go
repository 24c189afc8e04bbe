package bus

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// bucket is a key-value bucket from which a key can be removed even while it is full.
// The client removes a key by writing a marker, which a full bucket refuses like any other write.
type bucket struct {
	jetstream.KeyValue
	js jetstream.JetStream
}

func (b bucket) Delete(ctx context.Context, key string, options ...jetstream.KVDeleteOpt) error {
	return b.remove(ctx, key, func() error { return b.KeyValue.Delete(ctx, key, options...) })
}

func (b bucket) Purge(ctx context.Context, key string, options ...jetstream.KVDeleteOpt) error {
	return b.remove(ctx, key, func() error { return b.KeyValue.Purge(ctx, key, options...) })
}

func (b bucket) remove(ctx context.Context, key string, writeMarker func() error) error {
	if err := writeMarker(); !IsFull(err) {
		return err
	}
	stream, err := b.js.Stream(ctx, bucketStream(b.Bucket()))
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSubject("$KV."+b.Bucket()+"."+key))
	}
	if err != nil {
		return fmt.Errorf("remove %s from the full bucket %s: %w", key, b.Bucket(), err)
	}
	_ = writeMarker() // The key is gone. The marker only tells those who watch, if it fits now.
	return nil
}

func bucketStream(name string) string { return "KV_" + name }

// Purge removes a key and lets its marker expire. The bucket needs a LimitMarkerTTL.
func Purge(ctx context.Context, bucket jetstream.KeyValue, key string, options ...jetstream.KVDeleteOpt) error {
	return bucket.Purge(ctx, key, append(options, jetstream.PurgeTTL(MarkerTTL))...)
}
