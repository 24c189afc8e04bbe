package kubecache

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/redact"
)

// A table starts over when it is full or old, which costs only a few more copies.
const (
	poolSize = 1 << 14
	poolLife = 5 * time.Second
)

// pool makes objects that come close together, as in a list, share their strings, traits and owner.
type pool struct {
	mu      sync.Mutex
	strings map[string]string
	// traits and refs hold each value by its hash.
	traits map[uint64]*traits
	refs   map[uint64]*event.Ref
	seed   maphash.Seed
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
	p := &pool{seed: maphash.MakeSeed()}
	p.startOver()
	return p
}

func (p *pool) startOver() {
	p.strings, p.traits, p.refs = map[string]string{}, map[uint64]*traits{}, map[uint64]*event.Ref{}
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

func (p *pool) set(labels map[string]string) labelSet {
	return labelSet(p.str(string(labelSetOf(labels))))
}

// pooled returns a copy of the value that nobody may change.
func pooled[T comparable](p *pool, table *map[uint64]*T, value T) *T {
	return shared(value, remembered(p, table, maphash.Comparable(p.seed, value), func() *T { return new(value) }))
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
