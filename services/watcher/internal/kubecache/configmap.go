package kubecache

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	// keptConfigChanges is how many of a ConfigMap's changes are remembered. So many within frequentWithin are frequent.
	keptConfigChanges = 5
	frequentWithin    = 2 * time.Hour
	// configChangeLife is how long a change may wait for a pod's next start.
	configChangeLife = 30 * 24 * time.Hour
	// recreatedWithin is how soon a ConfigMap must be back for that to count as a change.
	recreatedWithin = time.Hour
)

// configHistory holds the past of the ConfigMaps that have changed, by namespace and name.
type configHistory struct {
	pasts map[string]map[string]*configPast
	swept time.Time
}

type configPast struct {
	// changes is oldest first.
	changes []*configChange
	// last is its last version, if it was deleted at that time.
	last    *configMapObject
	deleted time.Time
}

type configChange struct {
	at, undone time.Time
	// before holds the earlier hash of each key that changed.
	before map[string]uint64
	// nextStart has an entry for each workload that used one of the keys and was ready. It is zero until one of its containers starts.
	nextStart map[ownerKey]time.Time
	frequent  bool
}

func (h *configHistory) past(key Key) *configPast {
	if h.pasts == nil {
		h.pasts = map[string]map[string]*configPast{}
	}
	if h.pasts[key.Namespace] == nil {
		h.pasts[key.Namespace] = map[string]*configPast{}
	}
	if h.pasts[key.Namespace][key.Name] == nil {
		h.pasts[key.Namespace][key.Name] = &configPast{}
	}
	return h.pasts[key.Namespace][key.Name]
}

// expire forgets what is too old to explain anything.
func (h *configHistory) expire(now time.Time) {
	if now.Sub(h.swept).Abs() < recreatedWithin {
		return
	}
	h.swept = now
	maps.DeleteFunc(h.pasts, func(_ string, pasts map[string]*configPast) bool {
		maps.DeleteFunc(pasts, func(_ string, past *configPast) bool {
			past.changes = slices.DeleteFunc(past.changes, func(c *configChange) bool { return now.Sub(c.at) > configChangeLife })
			return past.last != nil && now.Sub(past.deleted) > recreatedWithin || past.last == nil && len(past.changes) == 0
		})
		return len(pasts) == 0
	})
}

func (o *configMapObject) enter(b *Builder, deleted bool) {
	old, _ := b.lookup(o.key).(*configMapObject)
	takeRelated(b, o, deleted)
	// To delete one and create it again is a common way to change it.
	if past := b.configs.pasts[o.key.Namespace][o.key.Name]; past != nil && past.last != nil && !deleted {
		if b.now.Sub(past.deleted) <= recreatedWithin {
			old = past.last
		}
		past.last = nil
	}
	switch {
	case old == nil:
	case deleted:
		past := b.configs.past(o.key)
		past.last, past.deleted = old, b.now
	case !slices.Equal(old.Keys, o.Keys):
		b.noteConfigChange(old, o)
	}
}

func (b *Builder) noteConfigChange(old, next *configMapObject) {
	change := &configChange{at: b.now, before: map[string]uint64{}, nextStart: map[ownerKey]time.Time{}}
	for _, key := range slices.Concat(old.Keys, next.Keys) {
		if was := old.hash(key.Name); was != next.hash(key.Name) {
			change.before[key.Name] = was
		}
	}
	var earlier []*configChange
	if past := b.configs.pasts[next.key.Namespace][next.key.Name]; past != nil {
		earlier = past.changes
	}
	for _, c := range earlier {
		if c.undone.IsZero() && c.isUndoneBy(next) {
			// To go back to what worked is no change to suspect.
			c.undone = b.now
			maps.DeleteFunc(change.before, func(key string, _ uint64) bool { _, reverted := c.before[key]; return reverted })
		}
	}
	affects := map[packed[[]configUse]]bool{}
	for _, p := range cmp.Or(b.spaces[next.key.Namespace], &space{}).pods {
		if _, known := affects[p.configUses]; !known {
			affects[p.configUses] = slices.ContainsFunc(items(p.configUses), func(u configUse) bool {
				return u.ConfigMap == next.key.Name && len(change.keysOf(u)) > 0
			})
		}
		if affects[p.configUses] && p.readiness.ready {
			change.nextStart[keyOf(p.chain.workload)] = time.Time{}
		}
	}
	if len(change.nextStart) == 0 {
		return
	}
	past := b.configs.past(next.key)
	past.changes = append(past.changes[max(0, len(past.changes)+1-keptConfigChanges):], change)
	if len(past.changes) == keptConfigChanges && b.now.Sub(past.changes[0].at) < frequentWithin {
		for _, c := range past.changes {
			c.frequent = true
		}
	}
}

func (c *configChange) isUndoneBy(m *configMapObject) bool {
	for key, was := range c.before {
		if m.hash(key) != was {
			return false
		}
	}
	return true
}

// keysOf returns the changed keys that a use reads.
func (c *configChange) keysOf(use configUse) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.before)), func(key string) bool { return len(use.Keys) > 0 && !slices.Contains(use.Keys, key) })
}

// configChanges visits the changes that concern a pod, once for each way in which it uses their keys.
func (b *Builder) configChanges(p *pod, visit func(*configChange, configUse, []string)) {
	pasts := b.configs.pasts[p.space.name]
	if len(pasts) == 0 || !bool(b.compactor.rules.Load().ConfigMaps) {
		return
	}
	for _, use := range items(p.configUses) {
		if pasts[use.ConfigMap] == nil {
			continue
		}
		for _, change := range pasts[use.ConfigMap].changes {
			if _, wasReady := change.nextStart[keyOf(p.chain.workload)]; !wasReady {
				continue
			}
			if keys := change.keysOf(use); len(keys) > 0 {
				visit(change, use, keys)
			}
		}
	}
}

// noteStarts remembers, for each change, the first start since that has read it.
func (b *Builder) noteStarts(p *pod, s *snapshot.Pod) {
	workload := keyOf(p.chain.workload)
	b.configChanges(p, func(change *configChange, use configUse, _ []string) {
		for i := range s.Containers {
			c := &s.Containers[i]
			if c.Name != use.Container && (use.Container != "" || c.Role != snapshot.Init) {
				continue
			}
			for _, end := range []*snapshot.End{c.Previous, c.Ended, {StartedAt: c.StartedAt}} {
				// The kubelet gives whole seconds.
				if end != nil && change.nextStart[workload].IsZero() && !end.StartedAt.Before(change.at.Truncate(time.Second)) {
					change.nextStart[workload] = end.StartedAt
				}
			}
		}
	})
}

// addConfigChanges completes a snapshot as it is sent. A change alone resends nothing: a failure that it causes will.
func (b *Builder) addConfigChanges(s *snapshot.Pod) {
	space := b.spaces[s.Namespace]
	if space == nil || space.pods[s.Name] == nil {
		return
	}
	p := space.pods[s.Name]
	b.configChanges(p, func(change *configChange, use configUse, keys []string) {
		s.ConfigChanges = append(s.ConfigChanges, snapshot.ConfigChange{
			ConfigMap: use.ConfigMap, Keys: first(keys, maxNames), Container: use.Container, Mounted: use.Mounted,
			At: change.at, Undone: change.undone, NextStart: change.nextStart[keyOf(p.chain.workload)], Frequent: change.frequent,
		})
	})
	const most = 32
	slices.SortStableFunc(s.ConfigChanges, func(a, b snapshot.ConfigChange) int { return b.At.Compare(a.At) })
	s.ConfigChanges = first(s.ConfigChanges, most)
}
