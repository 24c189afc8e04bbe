// Package ledger keeps, in JetStream, what the emitter and the api both need: silences, acks, dead letters, what each
// sink did with each event, and how far each has read.
package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

const (
	day         = 24 * time.Hour
	mebibyte    = 1 << 20
	readTimeout = 30 * time.Second
)

var (
	// ErrNotFound is for an id that names nothing.
	ErrNotFound = errors.New("not found")
	// ErrInvalid is for a request that cannot be right.
	ErrInvalid = errors.New("invalid")
	// ErrConflict is for a request that what has happened since, or is happening, rules out.
	ErrConflict = errors.New("refused")
)

// Ledger is safe for concurrent use.
type Ledger struct {
	// Cursors is keyed "<reader>.<lanes>.<lane>".
	Cursors *Bucket[Cursor]

	js          jetstream.JetStream
	silences    *Bucket[storedSilence]
	acks        ackStore
	deadLetters *Bucket[Letter]
	deliveries  jetstream.Stream
	letters     letterIndex
}

// Open makes the buckets and the stream that are missing. It waits for JetStream until ctx ends.
func Open(ctx context.Context, b *bus.Bus) (l *Ledger, err error) {
	l = &Ledger{js: b.JS, letters: letterIndex{byID: map[string]letterEntry{}}}
	l.silences, err = OpenBucket(ctx, b, silenceKind, jetstream.KeyValueConfig{
		Bucket: "SILENCES", Description: "crashfeed: silences", MaxBytes: 16 * mebibyte, TTL: maxSilenceSpan + keepExpired,
	})
	if err != nil {
		return nil, err
	}
	if err := l.acks.open(ctx, b); err != nil {
		return nil, err
	}
	l.deadLetters, err = OpenBucket(ctx, b, letterKind, jetstream.KeyValueConfig{
		Bucket: "DEAD_LETTERS", Description: "crashfeed: events that a sink did not take", MaxBytes: 64 * mebibyte, TTL: KeepDeadLetters,
	})
	if err != nil {
		return nil, err
	}
	l.Cursors, err = OpenBucket(ctx, b, cursorKind, jetstream.KeyValueConfig{
		Bucket: "CURSORS", Description: "crashfeed: how far each sink has read the events", MaxBytes: 4 * mebibyte,
	})
	if err != nil {
		return nil, err
	}
	l.deliveries, err = b.EnsureStream(ctx, jetstream.StreamConfig{
		Name: DeliveriesStream, Description: "crashfeed: what each sink did with each event", Subjects: []string{deliveriesPrefix + ">"},
		MaxAge: 7 * day, MaxBytes: 64 * mebibyte, MaxMsgsPerSubject: maxDeliveriesPerSubject, AllowDirect: true,
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// OpenBucket makes a bucket if it is missing.
func OpenBucket[T any](ctx context.Context, b *bus.Bus, kind record.Kind[T], config jetstream.KeyValueConfig) (*Bucket[T], error) {
	kv, err := b.EnsureBucket(ctx, config)
	if err != nil {
		return nil, err
	}
	bucket := &Bucket[T]{kind: kind, kv: kv, js: b.JS}
	bucket.writes, bucket.countsAll = b.Writes(config.Bucket)
	bucket.stream, err = b.JS.Stream(ctx, "KV_"+config.Bucket)
	return bucket, bucket.failed("open", ">", err)
}

// WatchSilences reports every silence, calls listed, and then reports each change. It ends only with an error.
func (l *Ledger) WatchSilences(ctx context.Context, changed func(Entry[client.Silence]), listed func()) error {
	return l.silences.Watch(ctx, []string{">"}, publicSilences(changed), listed)
}
