package build

import (
	"cmp"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// pod is a podObject with its joins, which take the place of the bare snapshot.
type pod struct {
	snapshot *snapshot.Pod
	marks
	mirror string
	claims []string
	// uid is empty for a hand-written pod, whose snapshot has a made-up one.
	uid string

	space *space
	owner *owner
	node  *node
	// ownerSlot and nodeSlot are its places in those two's lists, so that it leaves them in constant time.
	ownerSlot, nodeSlot int32
	warned, gone        bool
}

func (p *pod) object() *podObject {
	s := p.snapshot
	o := &podObject{
		meta: meta{key: Key{KindPod, s.Namespace, s.Name}, uid: p.uid, rv: s.ResourceVersion, marks: p.marks},
		bare: s, mirror: p.mirror, claims: p.claims,
	}
	if p.owner != nil {
		o.parent = new(p.owner.ref)
	}
	return o
}

func (p *pod) ref() event.Ref {
	return event.Ref{APIVersion: "v1", Kind: KindPod, Name: p.snapshot.Name, UID: p.snapshot.UID}
}

func (b *Builder) takePod(o *podObject, deleted bool) {
	s := b.space(o.key.Namespace)
	defer b.prune(s)
	p := s.pods[o.key.Name]
	if p != nil && p.snapshot.UID != o.bare.UID {
		b.removePod(p)
		p = nil
	}
	isNew := p == nil
	if isNew {
		p = &pod{space: s, snapshot: &snapshot.Pod{}}
		s.pods[o.key.Name] = p
	}
	old := p.snapshot
	p.marks, p.mirror, p.uid = o.marks, o.mirror, o.uid
	b.setOwner(p, o.parent)
	b.setNode(p, o.bare.Node.Name)
	p.snapshot = b.join(p, o.bare)
	b.setClaims(p, o.claims)
	if p.owner != nil && p.owner.learnHash(p) {
		b.sendWorkload(p.owner)
	}

	ended := b.noteEnds(p, old, deleted)
	switch {
	case deleted:
		b.placeOnNode(p, old)
		b.removePod(p)
	case !samePod(old, p.snapshot):
		b.sendPod(p, &snapshot.Snapshot{})
		b.placeOnNode(p, old)
	}
	if isNew && !deleted {
		b.sendEarlyEvents(p)
	}
	if ended {
		b.out.Ended(s.name, b.now)
	}
}

func (b *Builder) removePod(p *pod) {
	b.sendPod(p, &snapshot.Snapshot{Deleted: true})
	p.gone = true
	delete(p.space.pods, p.snapshot.Name)
	b.setClaims(p, nil)
	b.setOwner(p, nil)
	b.setNode(p, "")
}

func (b *Builder) setOwner(p *pod, ref *event.Ref) {
	var next *owner
	if ref != nil {
		next = b.ownerFor(p.space, *ref)
		b.guessDeployment(next, p.labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	old := p.owner
	if old == next {
		return
	}
	if old != nil {
		old.pods = removeSlot(old.pods, p, func(p *pod) *int32 { return &p.ownerSlot })
	}
	if p.owner = next; next != nil {
		p.ownerSlot, next.pods = int32(len(next.pods)), append(next.pods, p)
	}
	b.release(old)
}

// removeSlot moves the last pod into the place of the one that leaves.
func removeSlot(pods []*pod, p *pod, slot func(*pod) *int32) []*pod {
	at, last := *slot(p), len(pods)-1
	pods[at], *slot(pods[last]) = pods[last], at
	pods[last] = nil
	return pods[:last]
}

// join returns a copy of the snapshot with the pod's present chain and node.
func (b *Builder) join(p *pod, bare *snapshot.Pod) *snapshot.Pod {
	joined := *bare
	self := event.Ref{APIVersion: "v1", Kind: KindPod, Name: bare.Name, UID: cmp.Or(p.mirror, bare.UID)}
	joined.Chain = b.chain(p.space, p.owner, self, &p.marks)
	if p.node != nil {
		joined.Node = p.node.facts()
	}
	return &joined
}

// rejoin resends a pod if what is known around it has changed.
func (b *Builder) rejoin(p *pod) {
	old := p.snapshot
	if old.UID == "" {
		// It is still being added.
		return
	}
	if next := b.join(p, old); next.Node != old.Node || !reflect.DeepEqual(next.Chain, old.Chain) {
		p.snapshot = next
		b.sendPod(p, &snapshot.Snapshot{})
		b.placeOnNode(p, old)
	}
}

func samePod(a, b *snapshot.Pod) bool {
	other := *a
	other.ResourceVersion = b.ResourceVersion
	return reflect.DeepEqual(&other, b)
}

func (b *Builder) sendPod(p *pod, envelope *snapshot.Snapshot) {
	envelope.Pod = b.withPromises(p.snapshot)
	b.send(envelope)
}

// setClaims counts a pod as a claim's user until it has ended, as Kubernetes' own claim protection does.
func (b *Builder) setClaims(p *pod, claims []string) {
	if b.options.ClaimChanged == nil {
		return
	}
	if p.snapshot.Terminal() {
		claims = nil
	}
	if slices.Equal(p.claims, claims) {
		return
	}
	users := p.space.claims
	for _, claim := range p.claims {
		if users[claim] = without(users[claim], p.snapshot.Name); len(users[claim]) == 0 {
			delete(users, claim)
		}
		b.options.ClaimChanged(p.space.name, claim)
	}
	p.claims = claims
	for _, claim := range claims {
		users[claim] = append(users[claim], p.snapshot.Name)
		b.options.ClaimChanged(p.space.name, claim)
	}
}

// ClaimUsers returns the sorted names of the pods that use a claim. It needs Options.ClaimChanged.
func (b *Builder) ClaimUsers(namespace, claim string) []string {
	s := b.spaces[namespace]
	if s == nil {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(s.claims[claim])))
}
