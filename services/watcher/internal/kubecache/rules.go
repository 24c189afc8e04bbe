package kubecache

import (
	"maps"
	"slices"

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

// reuse is for a new version of an object, since the pool forgets.
func (m *marks) reuse(kept *marks) {
	reuse(&m.labels, kept.labels)
	reuse(&m.allowed, kept.allowed)
	reuse(&m.tuning, kept.tuning)
}

// chain is a snapshot.Chain as it is kept.
type chain struct {
	workload event.Ref
	labels   labelSet
	// rest is empty unless it has one of the other fields.
	rest packed[snapshot.Chain]
}

func (c *chain) snapshot() (s snapshot.Chain) {
	if c.rest != "" {
		s = *c.rest.unpack()
	}
	s.Workload, s.Labels = c.workload, c.labels.asMap()
	return s
}

// layer is one object whose labels and annotations count for those below it.
type layer struct {
	kind string
	*marks
}

// chain places an object. Its nearest owner may be nil or the object itself; own is set for a pod.
func (b *Builder) chain(s *space, nearest *owner, self event.Ref, own *marks) chain {
	c := chain{workload: self}
	var rest snapshot.Chain
	layers := make([]layer, 0, 4)
	kinds := make([]string, 0, 4)
	if own != nil {
		layers = append(layers, layer{KindPod, own})
	}
	if nearest == nil {
		kinds = append(kinds, self.Kind)
	} else {
		workload := nearest.workload()
		c.workload = workload.ref
		above := false
		for o := nearest; o != nil; o = o.parent {
			kinds = append(kinds, o.ref.Kind)
			if above {
				rest.Owners = append(rest.Owners, o.ref)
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
	for _, l := range layers {
		c.labels = c.labels.over(l.allowed)
		if rest.Ignored == "" {
			rest.Ignored = p.optOut(l.marks, l.kind)
		}
	}
	if !fits(c.labels.all) {
		c.labels = labelSetOf(p.fitted(c.labels.asMap()))
	}
	if rest.Ignored == "" && len(p.Ignore) > 0 {
		labels := map[string]string{}
		for _, l := range slices.Backward(layers) {
			maps.Insert(labels, l.labels.all)
		}
		rest.Ignored = short(p.Ignored(policy.Subject{Namespace: s.name, Workload: c.workload, Kinds: kinds, Labels: labels}))
	}
	if rest.Annotations = p.annotationsOf(layers); !rest.Equal(&snapshot.Chain{}) {
		c.rest = packedOf(new(rest))
	}
	return c
}
