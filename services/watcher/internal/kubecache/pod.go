package kubecache

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// pod is a podObject with its joins. A watcher may keep 150,000, so it points to all that it can share with others.
type pod struct {
	name, snapshotUID string
	rv                uint64
	// own is empty while the pod is being added.
	own packed[ownPod]
	*traits
	demand *demand

	joins
	presence *presence
	space    *space
	owner    *owner
	node     *node
	// ownerSlot and nodeSlot are its places in those two's lists, so that it leaves them in constant time.
	ownerSlot, nodeSlot       int32
	readiness                 readiness
	handWritten, warned, gone bool
}

// joins is what a pod's snapshot says of other objects. What it points to is read-only.
type joins struct {
	chain  *chain
	onNode *snapshot.PodNode
	supply *snapshot.Supply
}

// blank is what a new pod starts from.
var blank = pod{traits: &traits{}, joins: joins{chain: &chain{}, onNode: &snapshot.PodNode{}}, presence: &presence{}}

func (j *joins) equal(other *joins) bool {
	return *j.onNode == *other.onNode && *j.chain == *other.chain && (j.supply == other.supply || reflect.DeepEqual(j.supply, other.supply))
}

// uid is empty for a hand-written pod.
func (p *pod) uid() string {
	if p.handWritten {
		return ""
	}
	return p.snapshotUID
}

func (p *pod) bare() packedPod { return packedPod{p.own, p.alike} }

func (p *pod) object() *podObject {
	o := &podObject{
		meta:        meta{key: Key{KindPod, p.space.name, p.name}, uid: p.uid(), rv: p.rv},
		snapshotUID: p.snapshotUID, nodeName: p.onNode.Name, own: p.own, traits: p.traits, demand: p.demand,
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
func (p *pod) snapshot() *snapshot.Pod { return p.complete(p.bare().unpack()) }

func (p *pod) complete(bare *snapshot.Pod) *snapshot.Pod {
	bare.Namespace, bare.Name, bare.UID, bare.ResourceVersion = p.space.name, p.name, p.snapshotUID, p.rv
	bare.Chain, bare.Node, bare.Supply = p.chain.snapshot(), *p.onNode, p.supply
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
	p := s.pods[o.key.Name]
	if p != nil && p.snapshotUID != o.snapshotUID {
		b.removePod(p)
		p = nil
	}
	isNew := p == nil
	if isNew {
		p = new(blank)
		p.space, p.name, p.snapshotUID = s, o.key.Name, o.snapshotUID
		s.pods[p.name] = p
	}
	oldBare, oldJoins := p.bare(), p.joins
	b.services.labels[s].addPod(p, o.traits.labels)
	b.setOwner(p, o.parent, o.traits.labels)
	b.setNode(p, o.nodeName)
	p.setTraits(o.traits)
	p.own, p.rv, p.handWritten, p.demand = o.own, o.rv, o.uid == "", o.demand
	p.joins = b.join(p)
	next := p.snapshot()
	p.readiness = readinessOf(next)
	b.noteStarts(p, next)
	if next.Terminal() {
		// As in Kubernetes' own claim protection, a pod that has ended uses none.
		b.setClaims(p, "")
	} else {
		b.setClaims(p, p.claims)
	}
	if p.owner != nil && p.owner.learnHash(p) {
		b.sendWorkload(p.owner)
	}

	changed := oldBare != p.bare()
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

// sibling is another pod of its owner, from which it may share, or else the pod itself.
func (p *pod) sibling() *pod {
	if p.owner == nil {
		return p
	}
	return p.owner.pods[max(p.ownerSlot-1, 0)]
}

// setTraits shares what it can, since the pool forgets.
func (p *pod) setTraits(next *traits) {
	switch kept, sibling := p.traits, p.sibling().traits; {
	case *next == *kept:
	case *next == *sibling:
		p.traits = sibling
	case kept == blank.traits:
		p.traits = next
	default:
		p.traits = new(*next)
		p.reuse(&kept.marks)
		reuse(&p.secrets, kept.secrets)
		reuse(&p.configUses, kept.configUses)
		reuse(&p.claims, kept.claims)
	}
}

func (b *Builder) removePod(p *pod) {
	b.sendPod(&snapshot.Snapshot{Pod: p.snapshot(), Deleted: true})
	p.gone = true
	b.index.forget(p)
	delete(p.space.pods, p.name)
	b.setClaims(p, "")
	b.setOwner(p, nil, "")
	b.setNode(p, "")
}

func (b *Builder) setOwner(p *pod, ref *event.Ref, labels labelSet) {
	var next *owner
	if ref != nil {
		next = b.ownerFor(p.space, *ref)
		b.guessOwner(next, labels)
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
	var sent *chain
	if p.owner != nil && p.owner.workload().sent != nil {
		sent = p.owner.workload().sent.chain
	}
	j := joins{shared(b.chain(p.space, p.owner, self, &p.marks), p.sibling().chain, p.chain, sent), blank.onNode, b.supply(p)}
	if p.node != nil {
		p.node.told = shared(p.node.facts(), p.node.told)
		j.onNode = p.node.told
	}
	return j
}

// rejoin resends a pod if what is known around it has changed.
func (b *Builder) rejoin(p *pod) {
	if p.own == "" {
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

func (b *Builder) setClaims(p *pod, claims packed[[]string]) {
	if b.options.ClaimChanged == nil || p.space.claimsOf[p] == claims {
		return
	}
	users := p.space.claims
	for _, claim := range items(p.space.claimsOf[p]) {
		if users[claim] = without(users[claim], p.name); len(users[claim]) == 0 {
			delete(users, claim)
		}
		b.options.ClaimChanged(p.space.name, claim)
	}
	if p.space.claimsOf[p] = claims; claims == "" {
		delete(p.space.claimsOf, p)
	}
	for _, claim := range items(claims) {
		users[claim] = append(users[claim], p.name)
		b.options.ClaimChanged(p.space.name, claim)
	}
}

// ClaimUse returns the sorted names of the pods that use a claim, and its InUseAnnotation. It needs Options.ClaimChanged.
func (b *Builder) ClaimUse(namespace, name string) (users []string, annotation string, exists bool) {
	if s := b.spaces[namespace]; s != nil {
		users = slices.Compact(slices.Sorted(slices.Values(s.claims[name])))
	}
	if claim, ok := b.lookup(Key{KindClaim, namespace, name}).(*claimObject); ok {
		return users, claim.InUse, true
	}
	return users, "", false
}

// AnnounceClaims calls Options.ClaimChanged for every claim.
func (b *Builder) AnnounceClaims() {
	relatedStore[claimObject]{}.keys(b, KindClaim, b.options.ClaimChanged)
}
