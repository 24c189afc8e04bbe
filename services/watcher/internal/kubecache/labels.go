package kubecache

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The most labels and annotations that a snapshot carries, and their size in an event.
const (
	maxLabels     = 64
	maxLabelBytes = 8 << 10
)

func (f *filter) marks(m *metav1.ObjectMeta) marks {
	allowed := f.annotations(m)
	for key, value := range m.Labels {
		if !f.Carries(key) {
			continue
		}
		if allowed == nil {
			allowed = map[string]string{}
		}
		allowed[key] = f.label(value)
	}
	return marks{labels: f.pool.set(m.Labels), allowed: f.pool.set(f.fitted(allowed)), tuning: f.tuning(m)}
}

// annotations returns the allow-listed ones, or nil.
func (f *filter) annotations(m *metav1.ObjectMeta) map[string]string {
	var allowed map[string]string
	for key, value := range m.Annotations {
		if !f.Carries(key) {
			continue
		}
		if allowed == nil {
			allowed = map[string]string{}
		}
		if f.RoutesBy(key) {
			allowed[key] = f.label(value)
		} else {
			allowed[key] = f.field(value)
		}
	}
	return allowed
}

// label is for a value that selects or routes. A variable that happens to hold the same, such as a channel's id, must not mask it.
func (f *filter) label(value string) string {
	plain := filter{rules: f.rules, pool: f.pool}
	return plain.field(value)
}

func fits(labels iter.Seq2[string, string]) bool {
	count, size := 0, 0
	for key, value := range labels {
		count, size = count+1, size+encodedSize(key, value)
	}
	return count <= maxLabels && size <= maxLabelBytes
}

// fitted returns the labels, or if they are too many, those that matter most. Among equals it keeps the shortest.
func (r *rules) fitted(labels map[string]string) map[string]string {
	if fits(maps.All(labels)) {
		return labels
	}
	type candidate struct {
		key        string
		rank, size int
	}
	candidates := make([]candidate, 0, len(labels))
	for key := range labels {
		candidates = append(candidates, candidate{key, r.LabelRank(key), encodedSize(key, labels[key])})
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.size, b.size), cmp.Compare(a.key, b.key))
	})
	kept, room := map[string]string{}, maxLabelBytes
	for _, c := range candidates {
		if len(kept) < maxLabels && c.size <= room {
			kept[c.key], room = labels[c.key], room-c.size
		}
	}
	return kept
}

// encodedSize is the most that an entry takes in JSON, where one byte may become six.
func encodedSize(key, value string) int {
	size := len(`"":"",`)
	for _, s := range [...]string{key, value} {
		for _, r := range s {
			if r < ' ' || r > '~' || r == '<' || r == '>' || r == '&' || r == '"' || r == '\\' {
				size += len(`\u003c`)
			} else {
				size++
			}
		}
	}
	return size
}
