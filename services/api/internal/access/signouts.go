package access

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

const (
	signOutsBucket = "SIGN_OUTS"
	signOutsStream = "KV_" + signOutsBucket
	signOutsPrefix = "$KV." + signOutsBucket + "."
	// maxSignOuts takes well under the bucket's bytes, so that there is always room for everyoneKey.
	maxSignOuts = 10_000
	// everyoneKey ends every session that began before it was written.
	everyoneKey = "everyone"
	natsTimeout = 3 * time.Second
)

// SignOuts remembers, in NATS, the sessions that were ended before they expired.
type SignOuts struct {
	js     jetstream.JetStream
	bucket jetstream.KeyValue
}

// OpenSignOuts makes the bucket if it is missing. It waits for JetStream until ctx ends.
func OpenSignOuts(ctx context.Context, b *bus.Bus) (*SignOuts, error) {
	bucket, err := b.EnsureBucket(ctx, jetstream.KeyValueConfig{
		Bucket: signOutsBucket, Description: "crashfeed: web sessions that were signed out",
		MaxBytes: 4 << 20, TTL: sessionLifetime + time.Hour, // The hour is for clocks that differ.
	})
	return &SignOuts{js: b.JS, bucket: bucket}, err
}

// add ends a session. Once the bucket is full it ends all of them, which takes no more room.
func (s *SignOuts) add(ctx context.Context, t ticket) error {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, signOutsStream)
	if err == nil {
		key := signOutKey(t)
		if stream.CachedInfo().State.Msgs >= maxSignOuts {
			key = everyoneKey
		}
		_, err = s.bucket.Put(ctx, key, nil)
	}
	if err != nil {
		return fmt.Errorf("write to bucket %s: %w", signOutsBucket, err)
	}
	return nil
}

// has asks the bucket's leader, because another server may not have heard of a sign-out yet.
func (s *SignOuts) has(ctx context.Context, t ticket) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	if own, err := bus.LastSequence(ctx, s.js, signOutsStream, signOutsPrefix+signOutKey(t)); err != nil || own > 0 {
		return own > 0, err
	}
	everyone, err := s.bucket.Get(ctx, everyoneKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read bucket %s: %w", signOutsBucket, err)
	}
	return !t.expiry.Add(-sessionLifetime).After(everyone.Created()), nil
}

func signOutKey(t ticket) string { return "session." + ledger.Token(t.id) }
