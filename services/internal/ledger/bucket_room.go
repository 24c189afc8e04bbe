package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// replace removes a value to make room for its successor. If that still does not fit, it puts the old one back.
func (b *Bucket[T]) replace(ctx context.Context, key string, revision uint64, old, data []byte) error {
	if err := b.removeUpTo(ctx, key, revision); err != nil {
		return err
	}
	// Put, because the header of a conditional write takes room too.
	_, err := b.kv.Put(ctx, key, data)
	if bus.IsFull(err) {
		_, restoreErr := b.kv.Put(ctx, key, old)
		return errors.Join(err, restoreErr)
	}
	return err
}

// removeUpTo is Remove, but spares what was written after a revision.
func (b *Bucket[T]) removeUpTo(ctx context.Context, pattern string, revision uint64) error {
	err := b.stream.Purge(ctx, jetstream.WithPurgeSubject(b.subject(pattern)), jetstream.WithPurgeSequence(revision+1))
	return b.failed("remove", pattern, err)
}

// siftTimeout is enough for a full bucket.
const siftTimeout = 5 * time.Minute

// Sift shows keep each key under a pattern, and removes those that it refuses, unless they were written meanwhile.
func (b *Bucket[T]) Sift(ctx context.Context, pattern string, keep func(Entry[T]) bool) error {
	defer b.writes.Add(1)
	ctx, cancel := context.WithTimeout(ctx, siftTimeout)
	defer cancel()
	var kept, unwanted []write
	err := b.list(ctx, []string{pattern}, func(e Entry[T]) {
		if keep(e) {
			kept = append(kept, write{e.Key, e.Revision})
		} else {
			unwanted = append(unwanted, write{e.Key, e.Revision})
		}
	})
	// One request removes everything before a revision. Where most must go, it is quicker to move the rest behind them.
	for err == nil && len(unwanted) > 0 {
		run := len(unwanted)
		if len(kept) > 0 {
			run, _ = slices.BinarySearchFunc(unwanted, kept[0], func(a, b write) int { return cmp.Compare(a.revision, b.revision) })
		}
		if run > 0 {
			err, unwanted = b.removeUpTo(ctx, pattern, unwanted[run-1].revision), unwanted[run:]
			continue
		}
		if len(kept) < len(unwanted) {
			if err = b.rewrite(ctx, kept[0]); !bus.IsFull(err) {
				kept = kept[1:]
				continue
			}
		}
		err, unwanted = b.removeUpTo(ctx, unwanted[0].key, unwanted[0].revision), unwanted[1:]
	}
	return err
}

type write struct {
	key      string
	revision uint64
}

// rewrite stores a value again byte for byte, which gives it the newest revision, unless someone else has done so.
func (b *Bucket[T]) rewrite(ctx context.Context, w write) error {
	stored, err := b.kv.Get(ctx, w.key)
	switch {
	case err != nil:
	case stored.Revision() < w.revision:
		err = errors.New("the replica is behind")
	case stored.Revision() == w.revision:
		if _, err = b.kv.Update(ctx, w.key, stored.Value(), w.revision); errors.Is(err, jetstream.ErrKeyExists) {
			return nil
		}
	}
	return b.failed("write", w.key, err)
}

// NearlyFull reports whether less than a tenth of the bucket is free.
func (b *Bucket[T]) NearlyFull(ctx context.Context) (bool, error) {
	info, err := b.info(ctx)
	return err == nil && info.Config.MaxBytes > 0 && int64(info.State.Bytes) > info.Config.MaxBytes/10*9, err
}
