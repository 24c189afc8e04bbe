package inventory

import (
	"context"
	"slices"

	"github.com/crashfeed/crashfeed/services/internal/store"
)

// chunk bounds the records of one request, so that Redis serves the classifier between two.
const chunk = 500

func (s *search) ranges(prefixes ...string) []store.Range {
	var ranges []store.Range
	for _, prefix := range prefixes {
		for partition := range s.partitions {
			ranges = append(ranges, store.Range{Partition: partition, Prefix: prefix})
		}
	}
	return ranges
}

// measure counts the entries by prefix: those of the filter's selections, any others, and the outdated ones.
func (s *search) measure(ctx context.Context, f filter, prefixes ...string) (map[string]int, error) {
	for _, selected := range f.selections {
		prefixes = slices.Concat(prefixes, selected.rows, selected.keys)
	}
	prefixes = slices.DeleteFunc(append(prefixes, outdated), func(prefix string) bool { return prefix == "" })
	slices.Sort(prefixes)
	ranges := s.ranges(slices.Compact(prefixes)...)
	counts, err := s.reader.Count(ctx, store.Pods, ranges)
	sizes := map[string]int{}
	for i, count := range counts {
		sizes[ranges[i].Prefix] += count
	}
	return sizes, err
}

// visit reads all entries with those prefixes.
func (s *search) visit(ctx context.Context, prefixes []string, each func(partition int, e store.Entry)) error {
	if len(prefixes) == 0 {
		return nil
	}
	return s.reader.Visit(ctx, store.Pods, s.ranges(prefixes...), each)
}

// visitRecords does without the index: it makes each row from its record.
func (s *search) visitRecords(ctx context.Context, each func(partition int, e store.Entry)) error {
	for partition := range s.partitions {
		seen := map[string]bool{}
		err := s.reader.Scan(ctx, partition, store.Pods, func(key string, value []byte) error {
			record, err := decode(value)
			if err != nil || seen[key] {
				return err
			}
			seen[key] = true
			each(partition, store.Entry{Index: record.entries()[0], Key: key})
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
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
