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
	// everyoneKey ends every session that began before the time that it holds.
	everyoneKey = "everyone"
	natsTimeout = 3 * time.Second
)

// SignOuts remembers, in NATS, the sessions that were ended before they expired.
type SignOuts struct {
	bus    *bus.Bus
	bucket jetstream.KeyValue
}

// OpenSignOuts makes the bucket if it is missing. It waits for JetStream until ctx ends.
func OpenSignOuts(ctx context.Context, b *bus.Bus) (*SignOuts, error) {
	bucket, err := ensureSignOuts(ctx, b)
	return &SignOuts{bus: b, bucket: bucket}, err
}

func ensureSignOuts(ctx context.Context, b *bus.Bus) (jetstream.KeyValue, error) {
	bucket, err := b.EnsureBucket(ctx, jetstream.KeyValueConfig{
		Bucket: signOutsBucket, Description: "crashfeed: web sessions that were signed out",
		MaxBytes: 4 << 20, TTL: sessionLifetime + time.Hour, // The hour is for clocks that differ.
	})
	if err != nil {
		return nil, err
	}
	// A new bucket may stand in for one that was lost with its sign-outs, so it starts by ending every session.
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	if stream, err := b.JS.Stream(ctx, signOutsStream); err == nil && stream.CachedInfo().State.LastSeq == 0 {
		_, _ = bucket.Create(ctx, everyoneKey, timestamp()) // Another replica was first, or NATS takes no writes, which the api must live to say.
	}
	return bucket, nil
}

func timestamp() []byte { return time.Now().AppendFormat(nil, time.RFC3339Nano) }

// mend makes the bucket again if err says that it is gone, so that the next request succeeds.
func (s *SignOuts) mend(ctx context.Context, err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, ensureErr := ensureSignOuts(ctx, s.bus)
		err = errors.Join(err, ensureErr)
	}
	return fmt.Errorf("bucket %s: %w", signOutsBucket, err)
}

// add ends a session. Once the bucket is full it ends all of them, which takes no more room.
func (s *SignOuts) add(ctx context.Context, t ticket) error {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	stream, err := s.bus.JS.Stream(ctx, signOutsStream)
	if err == nil {
		key := signOutKey(t)
		if stream.CachedInfo().State.Msgs >= maxSignOuts {
			key = everyoneKey
		}
		_, err = s.bucket.Put(ctx, key, timestamp())
	}
	if err != nil {
		return s.mend(ctx, err)
	}
	return nil
}

// has asks the bucket's leader, because another server may not have heard of a sign-out yet.
func (s *SignOuts) has(ctx context.Context, t ticket) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	own, err := bus.LastSequence(ctx, s.bus.JS, signOutsStream, signOutsPrefix+signOutKey(t))
	if err != nil {
		return false, s.mend(ctx, err)
	}
	if own > 0 {
		return true, nil
	}
	everyone, err := s.bucket.Get(ctx, everyoneKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return false, nil
	}
	if err != nil {
		return false, s.mend(ctx, err)
	}
	at, err := time.Parse(time.RFC3339Nano, string(everyone.Value()))
	return !t.expiry.Add(-sessionLifetime).After(at), err
}

func signOutKey(t ticket) string { return "session." + ledger.Token(t.id) }
