package inventory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/inventory/internal/facts"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

const (
	// recordCost is how many index entries can be read in the time that one record takes.
	recordCost = 20
	// chunk bounds one request, so that Redis serves the classifier between two.
	chunk = 2000
)

// match is a pod with its position in the order asked for.
type match struct {
	partition int
	position  store.Entry
}

func (m match) key() store.Key { return store.Key{Partition: m.partition, Name: m.position.Key} }

// candidates holds pods with their creation times, as in the index.
type candidates map[store.Key]string

type search struct {
	reader     store.Reader
	partitions int
	page
}

// Pods returns one page of the pods that match. With one filter or none it reads a page of each partition's
// index, and the page's records. Several filters are intersected in the index, starting from the narrowest.
func Pods(ctx context.Context, reader store.Reader, partitions int, q Query) (client.List[client.Pod], error) {
	list := client.List[client.Pod]{Items: []client.Pod{}}
	conditions, err := q.conditions()
	if err != nil {
		return list, err
	}
	s := search{reader: reader, partitions: partitions}
	if s.page, err = q.page(); err != nil {
		return list, err
	}
	var matches []match
	if matches, list.Total, err = s.find(ctx, conditions); err != nil {
		return list, err
	}
	if len(matches) > s.limit {
		matches = matches[:s.limit]
		list.Continue = s.token(matches[s.limit-1].position)
	}
	keys := make([]store.Key, len(matches))
	for i, m := range matches {
		keys[i] = m.key()
	}
	err = s.read(ctx, keys, func(_ store.Key, record *stored) error {
		pod, err := record.pod()
		list.Items = append(list.Items, pod)
		return err
	})
	return list, err
}

// find returns the total, and in order the page's matches, followed by at least one more if there is one.
func (s *search) find(ctx context.Context, conditions []condition) ([]match, int, error) {
	conditions = append(conditions, equals(byCreation))
	if err := s.measure(ctx, conditions); err != nil {
		return nil, 0, err
	}
	everything := conditions[len(conditions)-1]
	// What holds for every pod, such as being in the only cluster, need not be checked.
	conditions = slices.DeleteFunc(conditions, func(c condition) bool {
		return c.negated && c.size == 0 || !c.negated && c.size == everything.size
	})
	if len(conditions) == 0 {
		matches, err := s.walk(ctx, s.order, nil)
		return matches, everything.size, err
	}
	narrowest, at := everything, -1
	for i, c := range conditions {
		if !c.negated && c.size < narrowest.size {
			narrowest, at = c, i
		}
	}
	if at >= 0 {
		conditions = slices.Delete(conditions, at, at+1)
	}
	if len(conditions) == 0 && narrowest.byAge && s.order == byCreation {
		matches, err := s.walk(ctx, narrowest.prefixes[0], nil)
		return matches, narrowest.size, err
	}
	return s.intersect(ctx, narrowest, conditions, everything.size)
}

func (s *search) intersect(ctx context.Context, narrowest condition, others []condition, pods int) ([]match, int, error) {
	found := make(candidates, narrowest.size)
	if err := s.visit(ctx, narrowest, func(key store.Key, created string) { found[key] = created }); err != nil {
		return nil, 0, err
	}
	slices.SortFunc(others, func(a, b condition) int { return cmp.Compare(a.size, b.size) })
	for i, c := range others {
		if len(found)*recordCost < c.size {
			return s.checkRecords(ctx, found, others[i:])
		}
		kept := candidates{}
		err := s.visit(ctx, c, func(key store.Key, created string) {
			if _, ok := found[key]; ok && !c.negated {
				kept[key] = created
			}
			delete(found, key)
		})
		if err != nil {
			return nil, 0, err
		}
		if !c.negated {
			found = kept
		}
	}
	switch {
	case s.order == byCreation:
		matches := make([]match, 0, len(found))
		for key, created := range found {
			matches = append(matches, match{key.Partition, store.Entry{Index: created, Key: key.Name}})
		}
		return s.arrange(matches), len(found), nil
	case len(found)*recordCost < pods:
		return s.checkRecords(ctx, found, nil)
	}
	matches, err := s.walk(ctx, s.order, found)
	return matches, len(found), err
}

// checkRecords is for candidates so few that reading them is quicker than reading more of the index.
func (s *search) checkRecords(ctx context.Context, found candidates, conditions []condition) ([]match, int, error) {
	var matches []match
	err := s.read(ctx, slices.Collect(maps.Keys(found)), func(key store.Key, record *stored) error {
		header, _, err := facts.Split(record.Facts)
		entries := record.index(header)
		if !slices.ContainsFunc(conditions, func(c condition) bool { return !c.holds(entries) }) {
			position := entries[slices.IndexFunc(entries, func(e string) bool { return strings.HasPrefix(e, s.order) })]
			matches = append(matches, match{key.Partition, store.Entry{Index: position[len(s.order):], Key: key.Name}})
		}
		return err
	})
	total := len(matches)
	return s.arrange(matches), total, err
}

func (c condition) holds(entries []string) bool {
	for _, prefix := range c.prefixes {
		if slices.ContainsFunc(entries, func(e string) bool { return strings.HasPrefix(e, prefix) }) {
			return !c.negated
		}
	}
	return c.negated
}

// arrange drops the matches of earlier pages and sorts the rest.
func (s *search) arrange(matches []match) []match {
	if s.after != (store.Entry{}) {
		matches = slices.DeleteFunc(matches, func(m match) bool { return s.compare(m.position, s.after) <= 0 })
	}
	slices.SortFunc(matches, func(a, b match) int { return s.compare(a.position, b.position) })
	return matches
}
