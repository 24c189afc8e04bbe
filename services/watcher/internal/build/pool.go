package build

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// poolSize bounds each table. A full one starts over, which costs only a few more copies.
const poolSize = 1 << 14

// pool makes the objects of one template share their strings and label sets.
type pool struct {
	mu      sync.Mutex
	strings map[string]string
	sets    map[string]map[string]string
}

func newPool() *pool {
	return &pool{strings: map[string]string{}, sets: map[string]map[string]string{}}
}

func (p *pool) str(s string) string {
	if s == "" {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return share(p.strings, s, s)
}

// set returns a map equal to m, which nobody may change from then on.
func (p *pool) set(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	var key strings.Builder
	for _, name := range slices.Sorted(maps.Keys(m)) {
		for _, part := range [...]string{name, "\x00", m[name], "\x00"} {
			key.WriteString(part)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return share(p.sets, key.String(), m)
}

func share[V any](table map[string]V, key string, value V) V {
	if shared, ok := table[key]; ok {
		return shared
	}
	if len(table) >= poolSize {
		clear(table)
	}
	table[key] = value
	return value
}
