package build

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
	began   time.Time
}

func newPool() *pool {
	p := &pool{}
	p.startOver()
	return p
}

func (p *pool) startOver() {
	p.strings, p.sets, p.refs = map[string]string{}, map[string]map[string]string{}, map[event.Ref]*event.Ref{}
	p.secrets = map[uint64]redact.Secrets{}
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

// secretsOf calls find only for the first object of a template.
func (p *pool) secretsOf(hash uint64, find func() redact.Secrets) redact.Secrets {
	p.mu.Lock()
	secrets, known := p.secrets[hash]
	p.mu.Unlock()
	if known {
		return secrets
	}
	secrets = find()
	p.mu.Lock()
	defer p.mu.Unlock()
	return share(p.secrets, hash, secrets)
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
