package kubecache

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/redact"
)

// A table starts over when it is full or old, which costs only a few more copies.
const (
	poolSize = 1 << 14
	poolLife = time.Minute
)

// pool makes the objects of one template share their strings, label sets and owner.
type pool struct {
	mu      sync.Mutex
	strings map[string]string
	sets    map[string]map[string]string
	refs    map[event.Ref]*event.Ref
	// secrets holds the credentials of a pod spec by its hash.
	secrets map[uint64]redact.Secrets
	// fields holds short texts as they are once redacted.
	fields map[unredacted]string
	began  time.Time
}

// unredacted is a text with all that its redaction depends on.
type unredacted struct {
	rules   *rules
	secrets redact.Secrets
	text    string
}

func newPool() *pool {
	p := &pool{}
	p.startOver()
	return p
}

func (p *pool) startOver() {
	p.strings, p.sets, p.refs = map[string]string{}, map[string]map[string]string{}, map[event.Ref]*event.Ref{}
	p.secrets, p.fields = map[uint64]redact.Secrets{}, map[unredacted]string{}
}

// expire lets go of what only the pool still holds, once those objects are gone.
func (p *pool) expire(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.began).Abs() >= poolLife {
		p.began = now
		p.startOver()
	}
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

// ref returns a reference that nobody may change.
func (p *pool) ref(r event.Ref) *event.Ref {
	p.mu.Lock()
	defer p.mu.Unlock()
	return share(p.refs, r, &r)
}

// remembered calls find, outside the lock, only for the first object of a template.
func remembered[K comparable, V any](p *pool, table *map[K]V, key K, find func() V) V {
	p.mu.Lock()
	value, known := (*table)[key]
	p.mu.Unlock()
	if known {
		return value
	}
	value = find()
	p.mu.Lock()
	defer p.mu.Unlock()
	return share(*table, key, value)
}

func share[K comparable, V any](table map[K]V, key K, value V) V {
	if shared, ok := table[key]; ok {
		return shared
	}
	if len(table) >= poolSize {
		clear(table)
	}
	table[key] = value
	return value
}
