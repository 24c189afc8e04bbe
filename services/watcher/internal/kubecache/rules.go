package kubecache

import (
	"maps"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// rules is a policy with what is derived from it.
type rules struct {
	*policy.Policy
	redactor *redact.Redactor
}

// sharing returns the marks with the other's maps where those are equal, since the pool forgets.
func (m *marks) sharing(other *marks) marks {
	shared := *m
	if maps.Equal(m.labels, other.labels) {
		shared.labels = other.labels
	}
	if maps.Equal(m.allowed, other.allowed) {
		shared.allowed = other.allowed
	}
	if m.tuning.Equal(other.tuning) {
		shared.tuning = other.tuning
	}
	return shared
}

// layer is one object whose labels and annotations count for those below it.
type layer struct {
	kind string
	*marks
}

// chain places an object. Its nearest owner may be nil or the object itself; own is set for a pod.
func (b *Builder) chain(s *space, nearest *owner, self event.Ref, own *marks) snapshot.Chain {
	chain := snapshot.Chain{Workload: self}
	layers := make([]layer, 0, 4)
	kinds := make([]string, 0, 4)
	if own != nil {
		layers = append(layers, layer{KindPod, own})
	}
	if nearest == nil {
		kinds = append(kinds, self.Kind)
	} else {
		workload := nearest.workload()
		chain.Workload = workload.ref
		above := false
		for o := nearest; o != nil; o = o.parent {
			kinds = append(kinds, o.ref.Kind)
			if above {
				chain.Owners = append(chain.Owners, o.ref)
			}
			// A ReplicaSet keeps annotations that were since taken off its Deployment, so what lies below the workload has no say.
			if above = above || o == workload; above && o.object != nil {
				layers = append(layers, layer{o.ref.Kind, &o.object.marks})
			}
		}
	}
	if s.object != nil {
		layers = append(layers, layer{KindNamespace, &s.object.marks})
	}

	p := b.compactor.rules.Load()
	chain.Labels = b.compactor.merge(layers, func(l layer) map[string]string { return l.allowed })
	if !fits(chain.Labels) {
		chain.Labels = b.compactor.pool.set(p.fitted(chain.Labels))
	}
	chain.Annotations = p.annotationsOf(layers)
	for _, l := range layers {
		if chain.Ignored = p.optOut(l.marks, l.kind); chain.Ignored != "" {
			return chain
		}
	}
	if len(p.Ignore) > 0 {
		chain.Ignored = short(p.Ignored(policy.Subject{
			Namespace: s.name, Workload: chain.Workload, Kinds: kinds,
			Labels: b.compactor.merge(layers, func(l layer) map[string]string { return l.labels }),
		}))
	}
	return chain
}

// merge lets the nearest layer win, and copies only when a farther one adds something.
func (c *Compactor) merge(layers []layer, of func(layer) map[string]string) map[string]string {
	var merged map[string]string
	copied := false
	for _, l := range layers {
		if len(merged) == 0 {
			merged = of(l)
			continue
		}
		for key, value := range of(l) {
			if _, has := merged[key]; has {
				continue
			}
			if !copied {
				merged, copied = maps.Clone(merged), true
			}
			merged[key] = value
		}
	}
	if copied {
		return c.pool.set(merged)
	}
	return merged
}
