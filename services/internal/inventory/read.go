package inventory

import (
	"context"
	"slices"

	"github.com/crashfeed/crashfeed/services/internal/store"
)

func (s *search) ranges(prefixes ...string) []store.Range {
	var ranges []store.Range
	for _, prefix := range prefixes {
		for partition := range s.partitions {
			ranges = append(ranges, store.Range{Partition: partition, Prefix: prefix, Limit: chunk})
		}
	}
	return ranges
}

// measure sets each condition's size.
func (s *search) measure(ctx context.Context, conditions []condition) error {
	var ranges []store.Range
	for _, c := range conditions {
		ranges = append(ranges, s.ranges(c.prefixes...)...)
	}
	counts, err := s.reader.Count(ctx, store.Pods, ranges)
	if err != nil {
		return err
	}
	for i := range conditions {
		n := len(conditions[i].prefixes) * s.partitions
		for _, count := range counts[:n] {
			conditions[i].size += count
		}
		counts = counts[n:]
	}
	return nil
}

// follow reads the ranges piece by piece, each until its end or until take, which gets every entry, says no more.
func (s *search) follow(ctx context.Context, ranges []store.Range, take func(partition int, e store.Entry) (more bool)) error {
	for len(ranges) > 0 {
		pieces, err := s.reader.Range(ctx, store.Pods, ranges)
		if err != nil {
			return err
		}
		var unfinished []store.Range
		for i, r := range ranges {
			stopped := slices.ContainsFunc(pieces[i], func(e store.Entry) bool { return !take(r.Partition, e) })
			if !stopped && len(pieces[i]) == r.Limit {
				r.After, r.Limit = pieces[i][r.Limit-1], chunk
				unfinished = append(unfinished, r)
			}
		}
		ranges = unfinished
	}
	return nil
}

// visit reads all entries with the condition's prefixes.
func (s *search) visit(ctx context.Context, c condition, each func(key store.Key, created string)) error {
	return s.follow(ctx, s.ranges(c.prefixes...), func(partition int, e store.Entry) bool {
		each(store.Key{Partition: partition, Name: e.Key}, e.Index[max(len(e.Index)-timeBytes, 0):])
		return true
	})
}

// walk merges a page from each partition of an index that is in the order asked for. If only is not nil,
// it passes over the pods that are not in it.
func (s *search) walk(ctx context.Context, prefix string, only candidates) ([]match, error) {
	ranges := s.ranges(prefix)
	for i := range ranges {
		ranges[i].Reverse, ranges[i].Limit = s.reverse, s.limit+1
		if s.after != (store.Entry{}) {
			ranges[i].After = store.Entry{Index: prefix + s.after.Index, Key: s.after.Key}
		}
	}
	var matches []match
	taken := make([]int, s.partitions)
	err := s.follow(ctx, ranges, func(partition int, e store.Entry) bool {
		m := match{partition, store.Entry{Index: e.Index[len(prefix):], Key: e.Key}}
		if _, ok := only[m.key()]; ok || only == nil {
			matches = append(matches, m)
			taken[partition]++
		}
		return taken[partition] <= s.limit
	})
	return s.arrange(matches), err
}

// read visits the records in order, less those deleted since the index was read.
func (s *search) read(ctx context.Context, keys []store.Key, each func(store.Key, *stored) error) error {
	for some := range slices.Chunk(keys, chunk) {
		values, err := s.reader.Get(ctx, store.Pods, some)
		if err != nil {
			return err
		}
		for i, value := range values {
			if value == nil {
				continue
			}
			record, err := decode(value)
			if err == nil {
				err = each(some[i], record)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
