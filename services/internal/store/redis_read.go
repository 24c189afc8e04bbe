package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

const (
	scanPage = 1000
	// The ranges of a visit share visitPage entries in each round trip.
	visitPage, minVisitPage = 8000, 50
)

// Scan implements Writer.
func (r *Redis) Scan(ctx context.Context, partition int, table Table, visit func(key string, value []byte) error) error {
	for cursor := uint64(0); ; {
		pairs, next, err := r.client.HScan(ctx, recordsKey(partition, table), cursor, "", scanPage).Result()
		if err != nil {
			return readError(table, err)
		}
		for i := 0; i+1 < len(pairs); i += 2 {
			if err := visit(pairs[i], []byte(pairs[i+1])); err != nil {
				return err
			}
		}
		if cursor = next; cursor == 0 {
			return nil
		}
	}
}

// Get implements Reader.
func (r *Redis) Get(ctx context.Context, table Table, keys []Key) ([][]byte, error) {
	names := map[int][]string{}
	for _, key := range keys {
		names[key.Partition] = append(names[key.Partition], key.Name)
	}
	pipe, replies := r.client.Pipeline(), map[int]*redis.SliceCmd{}
	for partition := range names {
		replies[partition] = pipe.HMGet(ctx, recordsKey(partition, table), names[partition]...)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, readError(table, err)
	}
	values, taken := make([][]byte, len(keys)), map[int]int{}
	for i, key := range keys {
		if value, ok := replies[key.Partition].Val()[taken[key.Partition]].(string); ok {
			values[i] = []byte(value)
		}
		taken[key.Partition]++
	}
	return values, nil
}

// Range implements Reader.
func (r *Redis) Range(ctx context.Context, table Table, ranges []Range) ([][]Entry, error) {
	pipe, replies := r.client.Pipeline(), make([]*redis.StringSliceCmd, len(ranges))
	for i, want := range ranges {
		by, read := &redis.ZRangeBy{Count: int64(want.Limit)}, pipe.ZRangeByLex
		by.Min, by.Max = lexBounds(want)
		if want.Reverse {
			read = pipe.ZRevRangeByLex
		}
		replies[i] = read(ctx, indexKey(want.Partition, table), by)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, readError(table, err)
	}
	entries := make([][]Entry, len(ranges))
	for i, reply := range replies {
		entries[i] = slices.Grow(entries[i], len(reply.Val()))
		for _, member := range reply.Val() {
			entries[i] = append(entries[i], entryOf(member))
		}
	}
	return entries, nil
}

// Visit implements Reader. It reads a page at a time, so that Redis serves the classifier between two.
func (r *Redis) Visit(ctx context.Context, table Table, ranges []Range, each func(partition int, e Entry)) error {
	ranges = slices.Clone(ranges)
	for len(ranges) > 0 {
		for i := range ranges {
			ranges[i].Limit = max(visitPage/len(ranges), minVisitPage)
		}
		pages, err := r.Range(ctx, table, ranges)
		if err != nil {
			return err
		}
		unfinished := ranges[:0]
		for i, read := range ranges {
			for _, read.After = range pages[i] {
				each(read.Partition, read.After)
			}
			if len(pages[i]) == read.Limit {
				unfinished = append(unfinished, read)
			}
		}
		ranges = unfinished
	}
	return nil
}

// Count implements Reader.
func (r *Redis) Count(ctx context.Context, table Table, ranges []Range) ([]int, error) {
	pipe, replies := r.client.Pipeline(), make([]*redis.IntCmd, len(ranges))
	for i, want := range ranges {
		low, high := lexBounds(want)
		replies[i] = pipe.ZLexCount(ctx, indexKey(want.Partition, table), low, high)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, readError(table, err)
	}
	counts := make([]int, len(ranges))
	for i, reply := range replies {
		counts[i] = int(reply.Val())
	}
	return counts, nil
}

func lexBounds(r Range) (string, string) {
	low, high := r.bounds()
	if high == "" {
		return "[" + low, "+"
	}
	return "[" + low, "(" + high
}

func readError(table Table, err error) error { return fmt.Errorf("read %s from Redis: %w", table, err) }
