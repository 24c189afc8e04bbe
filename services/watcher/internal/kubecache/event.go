package kubecache

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// maxEventsPerObject bounds what is kept for a list. The oldest go first.
const maxEventsPerObject = 64

// subject is what an Event is about, within a namespace.
type subject struct{ kind, name string }

type kubeEvent struct {
	*eventObject
	// early is true while the Event's pod has not been seen.
	early, gone bool
}

func (o *eventObject) subject() subject { return subject{o.bare.Object.Kind, o.bare.Object.Name} }

func (b *Builder) takeEvent(o *eventObject, deleted bool) {
	old := b.events[o.key]
	if old != nil {
		if !deleted && reflect.DeepEqual(old.bare, o.bare) {
			old.eventObject = o
			return
		}
		b.dropEvent(old)
	}
	if deleted {
		return
	}
	s := b.space(o.bare.Namespace)
	defer b.prune(s)
	e := &kubeEvent{eventObject: o}
	p := s.podOf(o)
	if p != nil && o.bare.Warning {
		p.warned = true
	}
	// A list may bring the Warning after the progress, so only a watched pod's is known to be of no use.
	if o.progress && b.out != nil && p != nil && !p.warned {
		return
	}
	b.events[o.key] = e
	s.events[o.subject()] = append(s.events[o.subject()], e)
	if all := s.events[o.subject()]; len(all) > maxEventsPerObject {
		b.dropEvent(slices.MinFunc(all, byTime))
	}
	switch about := o.bare.Object; {
	case about.Kind == KindClaim:
		b.index.touch(Key{KindClaim, s.name, about.Name})
	case o.bare.Reason == failedCreate:
		// The workload gains its Admission ahead of the refusal.
		if refused := s.find(about); refused != nil {
			b.sendWorkload(refused.workload())
		}
	}
	e.early = o.bare.Object.Kind == KindPod && p == nil
	b.sendEvent(s, e, false)
}

func (b *Builder) dropEvent(e *kubeEvent) {
	e.gone = true
	delete(b.events, e.key)
	s := b.spaces[e.bare.Namespace]
	if s.events[e.subject()] = without(s.events[e.subject()], e); len(s.events[e.subject()]) == 0 {
		delete(s.events, e.subject())
	}
	b.prune(s)
}

func byTime(a, b *kubeEvent) int {
	return cmp.Or(a.bare.Last.Compare(b.bare.Last), cmp.Compare(a.key.Name, b.key.Name))
}

// podOf is nil for an Event on an earlier pod of the same name.
func (s *space) podOf(o *eventObject) *pod {
	about := o.bare.Object
	if p := s.pods[about.Name]; p != nil && about.Kind == KindPod && (sameUID(p.uid(), about.UID) || about.UID == p.mirror) {
		return p
	}
	return nil
}

// sendEarlyEvents follows a new pod with the Events that overtook it.
func (b *Builder) sendEarlyEvents(p *pod) {
	var own []*kubeEvent
	for _, e := range p.space.events[subject{KindPod, p.name}] {
		if p.space.podOf(e.eventObject) == p {
			own = append(own, e)
			p.warned = p.warned || e.bare.Warning
		}
	}
	slices.SortFunc(own, byTime)
	for _, e := range own {
		if e.early {
			e.early = false
			b.sendEvent(p.space, e, false)
		}
	}
}

func (b *Builder) sendEvent(s *space, e *kubeEvent, listed bool) {
	if b.out == nil {
		return
	}
	joined := e.bare
	var secrets []redact.Secrets
	switch about := joined.Object; {
	case about.Kind == KindPod:
		p := s.podOf(e.eventObject)
		if p == nil || e.progress && !p.warned {
			return
		}
		joined.Object, joined.Chain = p.ref(), p.chain.snapshot()
		if joined.Reason == "Evicted" {
			joined.Node = p.onNode.Name
		}
		secrets = append(secrets, p.secrets)
	case about.Kind == KindNode:
		// The kubelet gives the node's name as its UID.
		joined.Object.APIVersion, joined.Object.UID = "v1", ""
		if n := b.nodes[about.Name]; n != nil && n.object != nil {
			joined.Object.UID, joined.Labels, joined.Ignored = n.object.uid, n.object.bare.Labels, n.object.bare.Ignored
		}
		joined.Workload = joined.Object
	case builtin(about):
		o := b.ownerFor(s, about)
		if match := templateHash.FindStringSubmatch(about.Name); match != nil {
			b.guessDeployment(o, match[1])
		}
		joined.Object, joined.Chain = o.ref, new(b.chain(s, o, o.ref, nil)).snapshot()
		secrets = o.secretsAround()
		b.release(o)
	default:
		o := s.find(about)
		joined.Chain, secrets = new(b.chain(s, o, about, nil)).snapshot(), o.appendSecrets(nil)
	}
	if f := b.compactor.filter(redact.Join(secrets...)); f.secrets != "" {
		joined.Reason, joined.Message = f.reason(joined.Reason), f.message(e.unmasked)
	}
	b.send(&snapshot.Snapshot{Event: &joined, Listed: listed})
}

// secretsAround returns the credentials that an Event on a built-in owner may quote: those of its whole workload. A Job that
// has been seen shares only its CronJob's template with the other Jobs, of which there may be thousands.
func (o *owner) secretsAround() []redact.Secrets {
	above := o.workload()
	if o.ref.Kind == KindJob && o.object != nil && above.object != nil {
		return o.appendSecrets([]redact.Secrets{above.object.secrets})
	}
	return above.appendSecrets(nil)
}

// appendSecrets adds the credentials of an owner's template and of all that is below it. The owner may be nil.
func (o *owner) appendSecrets(all []redact.Secrets) []redact.Secrets {
	if o == nil {
		return all
	}
	if o.object != nil {
		all = append(all, o.object.secrets)
	}
	for _, p := range o.pods {
		if len(all) == 0 || all[len(all)-1] != p.secrets {
			all = append(all, p.secrets)
		}
	}
	for _, child := range o.children {
		all = child.appendSecrets(all)
	}
	return all
}
