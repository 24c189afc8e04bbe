package kubecache

import (
	"slices"
	"time"
)

type label struct{ key, value string }

// members holds pods and owners of one namespace. Some may be gone, or have other labels by now.
type members struct {
	pods   []*pod
	owners []*owner
}

// labelIndex leads from a label's key and value to what has it, so that the cost of looking behind a Service does not grow
// with its namespace. A key is indexed when a selector first asks for it. Most of the time nobody asks, and there is no index.
type labelIndex map[string]map[string]members

// labelIndexLife is how long an index is kept up before it is dropped, along with what has gone stale in it.
const labelIndexLife = time.Minute

func (x *services) expire(now time.Time) {
	if now.Sub(x.indexed).Abs() >= labelIndexLife {
		x.indexed = now
		clear(x.labels)
	}
}

// addPod comes before a pod is given its labels, which may be its first.
func (x labelIndex) addPod(p *pod, labels labelSet) {
	for key, byValue := range x {
		was, had := p.labels.get(key)
		if value, has := labels.get(key); has && (!had || was != value) {
			byValue[value] = members{append(byValue[value].pods, p), byValue[value].owners}
		}
	}
}

// addOwner comes before an owner is given its object, which may be its first.
func (x labelIndex) addOwner(o *owner, next *keptOwner) {
	for key, byValue := range x {
		if value, has := next.podLabels.get(key); has && (o.object == nil || o.object.podLabels != next.podLabels) {
			byValue[value] = members{byValue[value].pods, append(byValue[value].owners, o)}
		}
	}
}

func (b *Builder) withLabel(s *space, l label) members {
	if b.services.labels[s] == nil {
		b.services.labels[s] = labelIndex{}
	}
	if b.services.labels[s][l.key] == nil {
		byValue := map[string]members{}
		for _, p := range s.pods {
			if value, has := p.labels.get(l.key); has {
				byValue[value] = members{append(byValue[value].pods, p), byValue[value].owners}
			}
		}
		for o := range s.eachOwner {
			if value, has := o.object.podLabels.get(l.key); has {
				byValue[value] = members{byValue[value].pods, append(byValue[value].owners, o)}
			}
		}
		b.services.labels[s][l.key] = byValue
	}
	return b.services.labels[s][l.key][l.value]
}

// candidates returns those that have the rarest of a selector's labels. Only pods have a label that a controller adds.
func (b *Builder) candidates(s *space, selector []label) (among members) {
	ownersSet := false
	for i, l := range selector {
		with := b.withLabel(s, l)
		if i == 0 || len(with.pods) < len(among.pods) {
			among.pods = with.pods
		}
		if !slices.Contains(controllerLabels, l.key) && (!ownersSet || len(with.owners) < len(among.owners)) {
			among.owners, ownersSet = with.owners, true
		}
	}
	return among
}

// eachOwner visits, in no order, those whose object has been seen.
func (s *space) eachOwner(yield func(*owner) bool) {
	for _, owners := range s.owners {
		for _, o := range owners {
			if o.object != nil && !yield(o) {
				return
			}
		}
	}
}
