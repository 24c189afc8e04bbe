package kubecache

import (
	"encoding/binary"
	"maps"
	"slices"
)

// labelSet holds labels in the order of their keys, each key and value after its length. That takes a fifth of a map's room.
type labelSet string

func labelSetOf(labels map[string]string) labelSet {
	keys, set := make([]string, 0, 16), make([]byte, 0, 512)
	for key := range labels {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range keys {
		for _, text := range [...]string{key, labels[key]} {
			set = append(binary.AppendUvarint(set, uint64(len(text))), text...)
		}
	}
	return labelSet(set)
}

func (l labelSet) all(yield func(key, value string) bool) {
	for l != "" {
		key, rest := l.cut()
		value, rest := rest.cut()
		if l = rest; !yield(key, value) {
			return
		}
	}
}

func (l labelSet) cut() (text string, rest labelSet) {
	size, n := binary.Uvarint([]byte(l[:min(len(l), binary.MaxVarintLen32)]))
	return string(l[n:][:size]), l[n:][size:]
}

func (l labelSet) get(key string) (value string, has bool) {
	for name, value := range l.all {
		if name == key {
			return value, true
		}
	}
	return "", false
}

// value is empty for a key that it lacks.
func (l labelSet) value(key string) string {
	value, _ := l.get(key)
	return value
}

// asMap is nil for an empty set.
func (l labelSet) asMap() map[string]string {
	if l == "" {
		return nil
	}
	return maps.Collect(l.all)
}

// over adds the labels of another set whose keys it lacks.
func (l labelSet) over(other labelSet) labelSet {
	if l == "" || l == other {
		return other
	}
	for key := range other.all {
		if _, has := l.get(key); !has {
			merged := other.asMap()
			maps.Insert(merged, l.all)
			return labelSetOf(merged)
		}
	}
	return l
}
