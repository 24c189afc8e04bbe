package ledger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

// catchUpTimeout is how long a watch waits for a replica that is behind. The next one may get another.
const catchUpTimeout = 5 * time.Second

// Bucket is a JetStream key-value bucket of versioned records.
type Bucket[T any] struct {
	kind   record.Kind[T]
	kv     jetstream.KeyValue
	stream jetstream.Stream
	js     jetstream.JetStream
	// writes rises when a write by this process has ended, and countsAll says that there are no others.
	writes    *atomic.Uint64
	countsAll bool
}

// Entry is one key of a bucket. Value is nil, and Err says why, when this release cannot read it.
type Entry[T any] struct {
	Key   string
	Value *T
	Err   error
	// Revision orders the writes to a bucket, and Size is how many bytes the value takes.
	Revision uint64
	Size     int
}

func (b *Bucket[T]) entryOf(key string, data []byte, revision uint64) Entry[T] {
	value, err := b.kind.Decode(data)
	return Entry[T]{Key: key, Value: value, Err: err, Revision: revision, Size: len(data)}
}

// Put writes a value.
func (b *Bucket[T]) Put(ctx context.Context, key string, value *T) error {
	defer b.writes.Add(1)
	data, err := b.kind.Encode(value)
	if err == nil {
		_, err = b.kv.Put(ctx, key, data)
	}
	return b.failed("write", key, err)
}

// Create writes a value unless the key has one.
func (b *Bucket[T]) Create(ctx context.Context, key string, value *T) error {
	defer b.writes.Add(1)
	data, err := b.kind.Encode(value)
	if err == nil {
		_, err = b.kv.Create(ctx, key, data)
	}
	if errors.Is(err, jetstream.ErrKeyExists) {
		return nil
	}
	return b.failed("create", key, err)
}

// Change edits a value, and starts over if someone else wrote it meanwhile. In a full bucket the new value takes the
// room of the old one.
func (b *Bucket[T]) Change(ctx context.Context, key string, edit func(*T)) (T, error) {
	defer b.writes.Add(1)
	for {
		value, revision, err := b.get(ctx, key)
		if err != nil {
			return *new(T), err
		}
		old, err := b.kind.Encode(value)
		if err != nil {
			return *value, b.failed("write", key, err)
		}
		edit(value)
		data, err := b.kind.Encode(value)
		if err == nil && !bytes.Equal(data, old) {
			_, err = b.kv.Update(ctx, key, data, revision)
		}
		if bus.IsFull(err) {
			err = b.replace(ctx, key, revision, old, data)
		}
		if !errors.Is(err, jetstream.ErrKeyExists) {
			return *value, b.failed("write", key, err)
		}
	}
}

// PutUnless writes a value unless the key has one to keep, whoever else is writing.
func (b *Bucket[T]) PutUnless(ctx context.Context, key string, value *T, keep func(stored *T) bool) error {
	if err := b.Create(ctx, key, value); err != nil {
		return err
	}
	_, err := b.Change(ctx, key, func(stored *T) {
		if !keep(stored) {
			*stored = *value
		}
	})
	return err
}

// Find returns a key's value, or nil if it has none that this release can read. A replica that is behind may answer with an earlier one.
func (b *Bucket[T]) Find(ctx context.Context, key string) (*T, error) {
	value, revision, err := b.get(ctx, key)
	if revision > 0 || errors.Is(err, ErrNotFound) {
		return value, nil
	}
	return nil, err
}

func (b *Bucket[T]) get(ctx context.Context, key string) (*T, uint64, error) {
	entry, err := b.kv.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) || errors.Is(err, jetstream.ErrInvalidKey) {
		return nil, 0, fmt.Errorf("%q %w", key, ErrNotFound)
	}
	if err != nil {
		return nil, 0, b.failed("read", key, err)
	}
	value, err := b.kind.Decode(entry.Value())
	return value, entry.Revision(), b.failed("read", key, err)
}

// Remove removes the keys that a pattern matches. Unlike a key-value delete it leaves no marker that would pile
// up, so watchers do not hear of it.
func (b *Bucket[T]) Remove(ctx context.Context, pattern string) error {
	defer b.writes.Add(1)
	return b.failed("remove", pattern, b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.subject(pattern))))
}

// Count returns the number of keys.
func (b *Bucket[T]) Count(ctx context.Context) (int, error) {
	info, err := b.info(ctx)
	if err != nil {
		return 0, err
	}
	return int(info.State.Msgs), nil
}

func (b *Bucket[T]) info(ctx context.Context, options ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	// A handle of its own: Info on a shared one races with its other methods.
	stream, err := b.js.Stream(ctx, "KV_"+b.kv.Bucket())
	if err != nil {
		return nil, b.failed("measure", ">", err)
	}
	if len(options) == 0 {
		return stream.CachedInfo(), nil
	}
	info, err := stream.Info(ctx, options...)
	return info, b.failed("measure", ">", err)
}

// after reports the writes that followed a revision, up to the last that the leader has.
func (b *Bucket[T]) after(ctx context.Context, revision uint64, changed func(Entry[T])) error {
	last, err := b.lastRevision(ctx, []string{">"})
	for err == nil && revision < last {
		var msg *jetstream.RawStreamMsg
		if msg, err = b.stream.GetMsg(ctx, revision+1, jetstream.WithGetMsgSubject(b.subject(">"))); err == nil {
			revision = msg.Sequence
			changed(b.entryOf(strings.TrimPrefix(msg.Subject, b.subject("")), msg.Data, revision))
		}
	}
	return b.failed("read", ">", err)
}

// Entries returns the keys that any of the patterns matches.
func (b *Bucket[T]) Entries(ctx context.Context, patterns ...string) ([]Entry[T], error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var all []Entry[T]
	places := map[string]int{}
	err := b.list(ctx, patterns, func(e Entry[T]) {
		if place, again := places[e.Key]; again {
			all[place] = e
		} else {
			places[e.Key], all = len(all), append(all, e)
		}
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// list reports the keys in the order in which they were written. One that is written meanwhile comes twice.
func (b *Bucket[T]) list(ctx context.Context, patterns []string, found func(Entry[T])) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	listed := false
	if err := b.Watch(ctx, patterns, found, func() { listed = true; stop() }); !listed {
		return err
	}
	return nil
}

// Values returns the readable values under a pattern.
func (b *Bucket[T]) Values(ctx context.Context, pattern string) ([]T, error) {
	entries, err := b.Entries(ctx, pattern)
	values := make([]T, 0, len(entries))
	for _, e := range entries {
		if e.Value != nil {
			values = append(values, *e.Value)
		}
	}
	return values, err
}

// Watch reports every key under the patterns, calls listed, and then reports each write. It ends only with an error.
func (b *Bucket[T]) Watch(ctx context.Context, patterns []string, changed func(Entry[T]), listed func()) error {
	name := strings.Join(patterns, ",")
	// WatchFiltered rewrites the slice that it is given.
	watcher, err := b.kv.WatchFiltered(ctx, append([]string(nil), patterns...))
	if err != nil {
		return b.failed("watch", name, err)
	}
	defer func() {
		_ = watcher.Stop()
		go func() {
			for range watcher.Updates() { //nolint:revive // Unblocks the subscription, which then closes the channel.
			}
		}()
	}()
	// The list is whole at the leader's last revision. Until then overdue is set.
	var seen, last uint64
	var overdue <-chan time.Time
	for ctx.Err() == nil {
		if overdue != nil && seen >= last {
			overdue = nil
			listed()
			continue
		}
		select {
		case <-ctx.Done():
		case <-overdue:
			return b.failed("watch", name, fmt.Errorf("the replica is at revision %d of %d", seen, last))
		case entry, open := <-watcher.Updates():
			switch {
			case !open:
				return b.failed("watch", name, errors.New("the watch was closed"))
			case entry == nil:
				if last, err = b.lastRevision(ctx, patterns); err != nil {
					return b.failed("watch", name, err)
				}
				overdue = time.After(catchUpTimeout)
			case entry.Operation() != jetstream.KeyValuePut:
				seen = entry.Revision()
			default:
				seen = entry.Revision()
				changed(b.entryOf(entry.Key(), entry.Value(), seen))
			}
		}
	}
	return b.failed("watch", name, ctx.Err())
}

func (b *Bucket[T]) lastRevision(ctx context.Context, patterns []string) (uint64, error) {
	subjects := make([]string, len(patterns))
	for i, pattern := range patterns {
		subjects[i] = b.subject(pattern)
	}
	return bus.LastSequence(ctx, b.js, "KV_"+b.kv.Bucket(), subjects...)
}

func (b *Bucket[T]) subject(pattern string) string { return "$KV." + b.kv.Bucket() + "." + pattern }

func (b *Bucket[T]) failed(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s in bucket %s: %w", verb, key, b.kv.Bucket(), err)
}

// Token returns a name as one token of a subject or key: itself when it is fit for that, else a hash of it.
func Token(name string) string {
	if isToken(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return "=" + hex.EncodeToString(sum[:10])
}

func isToken(s string) bool {
	return s != "" && len(s) <= 128 && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}
