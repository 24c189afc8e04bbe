package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"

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

// Sift reads the keys under a pattern and removes those that keep refuses. Only what it keeps stays in memory.
// Nobody else may be writing those keys.
func (b *Bucket[T]) Sift(ctx context.Context, pattern string, keep func(Entry[T]) bool) (kept []Entry[T], err error) {
	var unwanted []Entry[T]
	err = b.list(ctx, []string{pattern}, func(e Entry[T]) {
		if keep(e) {
			kept = append(kept, e)
		} else {
			unwanted = append(unwanted, Entry[T]{Key: e.Key, Revision: e.Revision})
		}
	})
	if err != nil {
		return nil, err
	}
	byRevision := func(e Entry[T], revision uint64) int { return cmp.Compare(e.Revision, revision) }
	// One request removes everything before a revision. Where most must go, it is quicker to move the rest behind them.
	for i := 0; len(unwanted) > 0 && len(kept)-i < len(unwanted); i++ {
		run := len(unwanted)
		if i < len(kept) {
			run, _ = slices.BinarySearchFunc(unwanted, kept[i].Revision, byRevision)
		}
		if run > 0 {
			if err := b.removeUpTo(ctx, pattern, unwanted[run-1].Revision); err != nil {
				return nil, err
			}
		}
		if unwanted = unwanted[run:]; len(unwanted) > 0 && b.rewrite(ctx, kept[i]) != nil {
			break
		}
	}
	for _, e := range unwanted {
		if err := b.removeUpTo(ctx, e.Key, e.Revision); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// rewrite stores a value again byte for byte, which gives it the newest revision.
func (b *Bucket[T]) rewrite(ctx context.Context, e Entry[T]) error {
	stored, err := b.kv.Get(ctx, e.Key)
	if err == nil {
		_, err = b.kv.Update(ctx, e.Key, stored.Value(), stored.Revision())
	}
	return err
}
