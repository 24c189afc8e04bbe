package inventory

import (
	"context"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// recordCost is how many rows can be read in the time that one record takes.
const recordCost = 10

// match is a pod with its position in the order asked for.
type match struct {
	partition int
	position  store.Entry
}

type search struct {
	reader     store.Reader
	partitions int
	page
	// matches holds the first of those after the last page, in no order and never more than two pages.
	matches []match
	// last, once there are enough matches, is the position past which no other is needed.
	last  *store.Entry
	total int
}

// Pods returns one page of the pods that match. If the index lists just those in the order asked for, it reads a page
// from each partition. Otherwise it passes over the rows of the narrowest selection, and keeps only the page.
func Pods(ctx context.Context, reader store.Reader, partitions int, q Query) (client.List[client.Pod], error) {
	list := client.List[client.Pod]{Items: []client.Pod{}}
	f, err := q.filter()
	if err != nil {
		return list, err
	}
	s := search{reader: reader, partitions: partitions}
	if s.page, err = q.page(); err != nil {
		return list, err
	}
	if err := s.find(ctx, f); err != nil {
		return list, err
	}
	s.trim()
	if list.Total = s.total; len(s.matches) > s.limit {
		s.matches = s.matches[:s.limit]
		list.Continue = s.token(s.matches[s.limit-1].position)
	}
	keys := make([]store.Key, len(s.matches))
	for i, m := range s.matches {
		keys[i] = store.Key{Partition: m.partition, Name: m.position.Key}
	}
	err = s.read(ctx, keys, func(_ store.Key, record *stored) error {
		pod, err := record.pod()
		list.Items = append(list.Items, pod)
		return err
	})
	return list, err
}

func (s *search) find(ctx context.Context, f filter) error {
	ordered := f.ordered[s.order]
	sizes, err := s.measure(ctx, f, ordered)
	if err != nil {
		return err
	}
	if ordered != "" && sizes[outdated] == 0 {
		s.total = sizes[ordered]
		return s.walk(ctx, ordered)
	}
	return s.pass(ctx, f, sizes, func(key store.Key, r *row) {
		s.total++
		s.keep(match{key.Partition, store.Entry{Index: s.positionOf(r), Key: key.Name}})
	})
}

// pass visits the row of each pod that matches, in no order. The row is valid only during the call.
func (s *search) pass(ctx context.Context, f filter, sizes map[string]int, each func(store.Key, *row)) error {
	var r row
	check := func(partition int, e store.Entry) {
		if r.read(e.Index[len(byName):]); f.holds(&r) {
			each(store.Key{Partition: partition, Name: e.Key}, &r)
		}
	}
	if sizes[outdated] > 0 {
		return s.visitRecords(ctx, check)
	}
	narrowest := slices.MinFunc(f.selections, func(a, b selection) int { return a.cost(sizes) - b.cost(sizes) })
	if err := s.visit(ctx, narrowest.rows, check); err != nil {
		return err
	}
	var keys []store.Key
	err := s.visit(ctx, narrowest.keys, func(partition int, e store.Entry) {
		keys = append(keys, store.Key{Partition: partition, Name: e.Key})
	})
	if err != nil {
		return err
	}
	return s.read(ctx, keys, func(key store.Key, record *stored) error {
		check(key.Partition, store.Entry{Index: record.entries()[0], Key: key.Name})
		return nil
	})
}

func (c selection) cost(sizes map[string]int) (cost int) {
	for _, prefix := range c.rows {
		cost += sizes[prefix]
	}
	for _, prefix := range c.keys {
		cost += recordCost * sizes[prefix]
	}
	return cost
}

func (s *search) positionOf(r *row) string {
	switch s.order {
	case nameOrder:
		return r.identity
	case restartsOrder:
		return r.restarts + r.created
	default:
		return r.created
	}
}

// walk merges a page from each partition's entries with that prefix, which are in the order asked for.
func (s *search) walk(ctx context.Context, prefix string) error {
	ranges := s.ranges(prefix)
	for i := range ranges {
		// One more says whether there is a next page, and another may be the last page's last pod.
		ranges[i].Reverse, ranges[i].Limit = s.reverse, s.limit+2
		switch {
		case s.after == store.Entry{}:
		case s.order != nameOrder:
			ranges[i].After = store.Entry{Index: prefix + s.after.Index, Key: s.after.Key}
		// The rest of that row may have changed, so these two lie just outside whatever it is now.
		case s.reverse:
			ranges[i].After.Index = byName + s.after.Index + string(rune(identityEnd+1))
		default:
			ranges[i].After.Index = byName + s.after.Index
		}
	}
	pages, err := s.reader.Range(ctx, store.Pods, ranges)
	var r row
	for partition, entries := range pages {
		for _, e := range entries {
			position := strings.TrimPrefix(e.Index, prefix)
			if s.order == nameOrder {
				r.read(e.Index[len(byName):])
				position = r.identity
			}
			s.keep(match{partition, store.Entry{Index: position, Key: e.Key}})
		}
	}
	return err
}

func (s *search) keep(m match) {
	if s.after != (store.Entry{}) && s.compare(m.position, s.after) <= 0 || s.last != nil && s.compare(m.position, *s.last) > 0 {
		return
	}
	if s.matches = append(s.matches, m); len(s.matches) > 2*(s.limit+1) {
		s.trim()
	}
}

// trim sorts the matches and keeps a page of them and one more. A pod that changes during a pass can be met twice.
func (s *search) trim() {
	slices.SortFunc(s.matches, func(a, b match) int { return s.compare(a.position, b.position) })
	if s.matches = slices.Compact(s.matches); len(s.matches) > s.limit {
		s.matches, s.last = s.matches[:s.limit+1], new(s.matches[s.limit].position)
	}
}
