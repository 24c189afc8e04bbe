package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

// attemptTimeout bounds one try: a cluster that is electing a leader drops requests without a word.
const attemptTimeout = 5 * time.Second

// JetStream's error codes that the client has no name for.
const (
	codeAccountResources jetstream.ErrorCode = 10002
	codeNoPeers          jetstream.ErrorCode = 10005
	codeServerResources  jetstream.ErrorCode = 10023
	codeMessageTooLarge  jetstream.ErrorCode = 10054
	codeStoreFailed      jetstream.ErrorCode = 10077
	codeStorageResources jetstream.ErrorCode = 10047
	codeInvalidConfig    jetstream.ErrorCode = 10052
	codeSubjectOverlap   jetstream.ErrorCode = 10065
	codeNotClustered     jetstream.ErrorCode = 10074
)

// limits are those that the user asked for, which alone are applied to a stream that exists.
type limits struct {
	age   time.Duration
	bytes Size
}

// EnsureStream is Ensure for a service's own stream. It sets the replicas, and changes nothing else in one that exists.
func (b *Bus) EnsureStream(ctx context.Context, want jetstream.StreamConfig) (jetstream.Stream, error) {
	return b.ensureStream(ctx, want, limits{})
}

// EnsureBucket is Ensure for a service's own bucket. It sets the replicas, and changes nothing else in one that exists.
func (b *Bus) EnsureBucket(ctx context.Context, want jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	return b.ensureBucket(ctx, want, limits{})
}

func (b *Bus) ensureStream(ctx context.Context, want jetstream.StreamConfig, asked limits) (stream jetstream.Stream, err error) {
	want.Replicas = b.config.Replicas
	err = b.attempt(ctx, "stream "+want.Name, func(ctx context.Context) (err error) {
		stream, err = b.reconcile(ctx, want, asked, func() error {
			_, err := b.JS.CreateStream(ctx, want)
			return err
		})
		return err
	})
	return stream, err
}

func (b *Bus) ensureBucket(ctx context.Context, want jetstream.KeyValueConfig, asked limits) (jetstream.KeyValue, error) {
	want.Replicas = b.config.Replicas
	backing := jetstream.StreamConfig{Name: bucketStream(want.Bucket), AllowMsgTTL: want.LimitMarkerTTL > 0, Metadata: want.Metadata}
	var kv jetstream.KeyValue
	err := b.attempt(ctx, "bucket "+want.Bucket, func(ctx context.Context) error {
		_, err := b.reconcile(ctx, backing, asked, func() error {
			_, err := b.JS.CreateKeyValue(ctx, want)
			return err
		})
		if err == nil {
			kv, err = b.JS.KeyValue(ctx, want.Bucket)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return bucket{kv, b.JS}, nil
}

func (b *Bus) attempt(ctx context.Context, what string, try func(context.Context) error) error {
	err := await.Success(ctx, b.log, what, func() error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		before := b.Conn.LastError()
		err := try(ctx)
		// The server does not answer a request that the user may not make. It only complains on the connection.
		if last := b.Conn.LastError(); err != nil && !errors.Is(last, before) && errors.Is(last, nats.ErrPermissionViolation) {
			return await.Refusal("%w", last)
		}
		return explainJetStream(err)
	})
	if err != nil {
		return fmt.Errorf("NATS %s: %w", what, err)
	}
	return nil
}

func (b *Bus) reconcile(ctx context.Context, want jetstream.StreamConfig, asked limits, create func() error) (jetstream.Stream, error) {
	stream, err := b.JS.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if b.config.Precreated {
			return nil, await.Refusal("it does not exist, and CRASHFEED_NATS_PRECREATED forbids creating it")
		}
		// If another program was quicker, its stream is as good, whatever the server made of our request.
		createErr := create()
		if stream, err = b.JS.Stream(ctx, want.Name); err != nil {
			err = cmp.Or(createErr, err)
		}
	}
	if err != nil {
		return nil, err
	}
	have := stream.CachedInfo().Config
	if err := usable(have, want); err != nil {
		return nil, err
	}
	next := have
	next.Replicas = cmp.Or(b.config.Replicas, have.Replicas)
	next.MaxBytes = cmp.Or(int64(asked.bytes), have.MaxBytes)
	if asked.age > 0 {
		next.MaxAge, next.Duplicates = asked.age, min(have.Duplicates, asked.age)
	}
	if b.config.Precreated || next.Replicas == have.Replicas && next.MaxBytes == have.MaxBytes && next.MaxAge == have.MaxAge {
		return stream, nil
	}
	b.log.Info("changing a stream's limits", "stream", next.Name, "replicas", next.Replicas, "maxBytes", next.MaxBytes, "maxAge", next.MaxAge)
	return b.JS.UpdateStream(ctx, next)
}

// usable refuses a stream on which a promise would not hold.
func usable(have, want jetstream.StreamConfig) error {
	for _, subject := range want.Subjects {
		if !slices.Contains(have.Subjects, subject) {
			return await.Refusal("it exists but does not take the subject %s; if it is another program's, give crashfeed its own NATS account", subject)
		}
	}
	partitions, wanted := have.Metadata[PartitionsKey], want.Metadata[PartitionsKey]
	switch {
	case wanted != "" && partitions == "":
		return await.Refusal("it lacks the metadata %s=%s", PartitionsKey, wanted)
	case wanted != "" && partitions != wanted:
		return await.Refusal("it has %s partitions, but CRASHFEED_PARTITIONS is %s", partitions, wanted)
	case have.Retention != want.Retention:
		return await.Refusal("its retention is %s, want %s", have.Retention, want.Retention)
	case have.Duplicates < want.Duplicates:
		return await.Refusal("its duplicate window is %s, want %s or more", have.Duplicates, want.Duplicates)
	case want.AllowMsgTTL && !have.AllowMsgTTL:
		return await.Refusal("it does not allow per-message TTLs (a bucket needs a limit marker TTL)")
	}
	return nil
}

// explainJetStream marks the errors that only another setting can mend.
func explainJetStream(err error) error {
	switch {
	case errors.Is(err, nats.ErrConnectionClosed):
		return await.Refusal("%w", err)
	case errors.Is(err, jetstream.ErrLimitMarkerTTLNotSupported):
		return await.Refusal("%w: crashfeed needs nats-server 2.11 or later", err)
	case errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("%w: is JetStream enabled?", err)
	}
	refused, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return err
	}
	switch refused.ErrorCode {
	case codeNoPeers: // They may yet join.
		return err
	case codeStorageResources, codeAccountResources:
		return await.Refusal("%s: give JetStream more room, or lower the CRASHFEED_NATS_*_MAX_BYTES limits", refused.Description)
	case codeNotClustered:
		return await.Refusal("%s: check CRASHFEED_NATS_REPLICAS", refused.Description)
	case codeInvalidConfig, codeSubjectOverlap, jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return await.Refusal("%s", refused.Description)
	}
	if refused.Code == http.StatusBadRequest {
		return await.Refusal("%s", refused.Description)
	}
	return err
}
