package kubecache

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// pod is a podObject with its joins.
type pod struct {
	name string
	// uid is empty for a hand-written pod. Its snapshotUID is a made-up one.
	uid, snapshotUID string
	rv               uint64
	bare             packedPod
	marks
	mirror     string
	claims     []string
	demand     *demand
	secrets    redact.Secrets
	configUses configUses

	joins
	presence presence
	space    *space
	owner    *owner
	node     *node
	// ownerSlot and nodeSlot are its places in those two's lists, so that it leaves them in constant time.
	ownerSlot, nodeSlot int32
	readiness           readiness
	warned, gone        bool
}

// joins is what a pod's snapshot says of other objects.
type joins struct {
	// chain is read-only, since the pods of one owner share it.
	chain  *snapshot.Chain
	onNode snapshot.PodNode
	supply *snapshot.Supply
}

// noChain is that of a pod which is still being added.
var noChain snapshot.Chain

func (j *joins) equal(other *joins) bool {
	return j.onNode == other.onNode && j.chain.Equal(other.chain) && (j.supply == other.supply || reflect.DeepEqual(j.supply, other.supply))
}

func (p *pod) object() *podObject {
	o := &podObject{
		meta: meta{key: Key{KindPod, p.space.name, p.name}, uid: p.uid, rv: p.rv, marks: p.marks, secrets: p.secrets},
		bare: p.bare, mirror: p.mirror, claims: p.claims, demand: p.demand, configUses: p.configUses,
	}
	if p.owner != nil {
		o.parent = new(p.owner.ref)
	}
	return o
}

func (p *pod) ref() event.Ref {
	return event.Ref{APIVersion: "v1", Kind: KindPod, Name: p.name, UID: p.snapshotUID}
}

// snapshot makes a new one on each call.
func (p *pod) snapshot() *snapshot.Pod { return p.complete(p.bare.unpack()) }

func (p *pod) complete(bare *snapshot.Pod) *snapshot.Pod {
	bare.ResourceVersion, bare.Chain, bare.Node, bare.Supply = p.rv, *p.chain, p.onNode, p.supply
	if p.onNode.Known && !p.onNode.Down && p.node != nil &&
		slices.ContainsFunc(bare.Containers, func(c snapshot.Container) bool {
			return c.Role != snapshot.Init && (c.Ended != nil || c.Previous != nil)
		}) {
		bare.NodeReadySince = p.node.object.bare.Ready.Since
	}
	return bare
}

func (b *Builder) takePod(o *podObject, deleted bool) {
	s := b.space(o.key.Namespace)
	defer b.prune(s)
	p, next := s.pods[o.key.Name], o.bare.unpack()
	if p != nil && p.snapshotUID != next.UID {
		b.removePod(p)
		p = nil
	}
	isNew := p == nil
	if isNew {
		p = &pod{space: s, name: o.key.Name, snapshotUID: cmp.Or(o.uid, next.UID), joins: joins{chain: &noChain}}
		s.pods[p.name] = p
	}
	oldBare, oldJoins := p.bare, p.joins
	b.services.labels[s].addPod(p, o.labels)
	p.marks, p.mirror, p.uid, p.demand = o.sharing(&p.marks), o.mirror, o.uid, o.demand
	if p.secrets != o.secrets {
		p.secrets = o.secrets
	}
	if b.setOwner(p, o.parent); isNew && p.owner != nil {
		// The pool forgets, so pods that came at other times have copies of their own.
		sibling := p.owner.pods[0]
		if p.marks = p.sharing(&sibling.marks); p.secrets == sibling.secrets {
			p.secrets = sibling.secrets
		}
	}
	b.setNode(p, next.Node.Name)
	p.bare, p.rv, p.joins = o.bare, o.rv, b.join(p)
	p.complete(next)
	p.readiness, p.configUses = readinessOf(next), o.configUses
	b.noteStarts(p, next)
	if next.Terminal() {
		// As in Kubernetes' own claim protection, a pod that has ended uses none.
		b.setClaims(p, nil)
	} else {
		b.setClaims(p, o.claims)
	}
	if p.owner != nil && p.owner.learnHash(p) {
		b.sendWorkload(p.owner)
	}

	changed := !oldBare.equal(p.bare)
	ended := changed && b.noteEnds(p, oldBare, next, deleted)
	switch {
	case deleted:
		b.placeOnNode(p, next)
		b.removePod(p)
	case changed || !oldJoins.equal(&p.joins):
		b.sendPod(&snapshot.Snapshot{Pod: next})
		b.placeOnNode(p, next)
	}
	if isNew && !deleted {
		b.sendEarlyEvents(p)
	}
	if ended {
		b.out.Ended(s.name, b.now)
	}
}

func (b *Builder) removePod(p *pod) {
	b.sendPod(&snapshot.Snapshot{Pod: p.snapshot(), Deleted: true})
	p.gone = true
	b.index.forget(p)
	delete(p.space.pods, p.name)
	b.setClaims(p, nil)
	b.setOwner(p, nil)
	b.setNode(p, "")
}

func (b *Builder) setOwner(p *pod, ref *event.Ref) {
	var next *owner
	if ref != nil {
		next = b.ownerFor(p.space, *ref)
		b.guessOwner(next, p.labels)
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

// join returns the pod's present chain, node and supply.
func (b *Builder) join(p *pod) joins {
	self := p.ref()
	self.UID = cmp.Or(p.mirror, self.UID)
	j := joins{chain: p.shared(b.chain(p.space, p.owner, self, &p.marks)), supply: b.supply(p)}
	if p.node != nil {
		j.onNode = p.node.facts()
	}
	return j
}

// shared returns an equal chain that the pod or a sibling already has, or else a new one.
func (p *pod) shared(chain snapshot.Chain) *snapshot.Chain {
	switch {
	case p.owner != nil && p.owner.pods[0].chain.Equal(&chain):
		return p.owner.pods[0].chain
	case p.chain.Equal(&chain):
		return p.chain
	}
	return new(chain)
}

// rejoin resends a pod if what is known around it has changed.
func (b *Builder) rejoin(p *pod) {
	if p.bare.isZero() {
		// It is still being added.
		return
	}
	if next := b.join(p); !next.equal(&p.joins) {
		p.joins = next
		joined := p.snapshot()
		b.sendPod(&snapshot.Snapshot{Pod: joined})
		b.placeOnNode(p, joined)
	}
}

// sendPod takes a pod's snapshot that has not been sent before.
func (b *Builder) sendPod(s *snapshot.Snapshot) {
	b.markPromises(s.Pod)
	b.addConfigChanges(s.Pod)
	b.send(s)
}

func (b *Builder) setClaims(p *pod, claims []string) {
	if b.options.ClaimChanged == nil || slices.Equal(p.claims, claims) {
		return
	}
	users := p.space.claims
	for _, claim := range p.claims {
		if users[claim] = without(users[claim], p.name); len(users[claim]) == 0 {
			delete(users, claim)
		}
		b.options.ClaimChanged(p.space.name, claim)
	}
	p.claims = claims
	for _, claim := range claims {
		users[claim] = append(users[claim], p.name)
		b.options.ClaimChanged(p.space.name, claim)
	}
}

// ClaimUse returns the sorted names of the pods that use a claim, and its InUseAnnotation. It needs Options.ClaimChanged.
func (b *Builder) ClaimUse(namespace, name string) (users []string, annotation string, exists bool) {
	if s := b.spaces[namespace]; s != nil {
		users = slices.Compact(slices.Sorted(slices.Values(s.claims[name])))
	}
	if claim, ok := b.related[kindIn{KindClaim, namespace}][name].(*claimObject); ok {
		return users, claim.inUse, true
	}
	return users, "", false
}

// AnnounceClaims calls Options.ClaimChanged for every claim.
func (b *Builder) AnnounceClaims() {
	relatedStore{}.keys(b, KindClaim, b.options.ClaimChanged)
}
