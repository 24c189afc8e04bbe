package kubecache

import (
	"hash/maphash"
	"reflect"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// maxNodeWorkloads is a bound because any number of pods can name a node.
const maxNodeWorkloads = 500

type node struct {
	name string
	// object is nil until it is seen, and outlives its deletion.
	object *nodeObject
	live   bool
	// stale is true while nodes are unlisted. The node is then known only through its pods, like one never seen.
	stale bool
	pods  []*pod
	// active and ownPods are the snapshot's Pods and NodePods, kept up so that most pod updates need no recount.
	active, ownPods int
	// troubled is set once a pod has shown that the node was lost.
	troubled bool
	// wiped is true while wipedAt is set.
	wiped bool
	// sent is the hash of its last snapshot, or 0.
	sent uint64
	// told is what its pods were last told of it, which they share.
	told *snapshot.PodNode
}

// presence is what one pod adds to its node's snapshot.
type presence struct {
	active, own, stranded bool
	// vanished means that interrupted is only when its containers vanished, which alone says nothing of the node.
	vanished                   bool
	workload                   string
	strandedSince, interrupted time.Time
}

func presenceOf(p *snapshot.Pod) presence {
	var pr presence
	if pr.active = !p.Terminal(); pr.active {
		pr.own, pr.workload = p.Static || p.Workload.Kind == KindDaemonSet, p.Workload.Name
	}
	pr.strandedSince, pr.stranded = p.Stranded()
	for i := range p.Containers {
		for _, end := range []*snapshot.End{p.Containers[i].Ended, p.Containers[i].Previous} {
			if end.Interrupted() {
				pr.interrupted = instant.Latest(pr.interrupted, end.FinishedAt)
			}
		}
	}
	return pr
}

func (pr presence) troubled() bool { return pr.stranded || !pr.interrupted.IsZero() }

func (n *node) known() bool { return n.object != nil && !n.stale }

func (n *node) facts() snapshot.PodNode {
	if !n.known() {
		return snapshot.PodNode{Name: n.name, Wiped: n.wiped}
	}
	bare := &n.object.bare
	return snapshot.PodNode{Name: n.name, Known: true, Down: !n.live || !bare.Ready.True, Leaving: bare.Leaving, BootID: bare.BootID, Fault: n.object.fault}
}

func (b *Builder) nodeNamed(name string) *node {
	n := b.nodes[name]
	if n == nil {
		n = &node{name: name, stale: !b.sees(KindNode, "")}
		b.nodes[name] = n
	}
	return n
}

func (b *Builder) takeNode(o *nodeObject, deleted bool) {
	n := b.nodeNamed(o.key.Name)
	if n.object != nil && sameFault(n.object.fault, o.fault) {
		kept := *o
		kept.fault, o = n.object.fault, &kept
	}
	var old, next *nodeObject
	if n.live {
		old = n.object
	}
	if !deleted {
		next = o
	}
	b.replaceNode(old, next)
	if n.live && !deleted && !sameUID(n.object.uid, o.uid) {
		n.live = false
		b.sendNode(n)
	}
	before := n.facts()
	if deleted || !n.live || !reflect.DeepEqual(n.object.bare, o.bare) {
		n.object, n.live = o, !deleted
		n.sent = 0
		b.sendNode(n)
	}
	n.object = o
	if n.facts() != before {
		for _, p := range n.pods {
			b.rejoin(p)
		}
	}
	b.releaseNode(n)
}

func (b *Builder) releaseNode(n *node) {
	if !n.live && len(n.pods) == 0 {
		delete(b.nodes, n.name)
	}
}

func (b *Builder) setNode(p *pod, name string) {
	if old := p.node; old != nil && old.name != name {
		old.pods, p.node = removeSlot(old.pods, p, func(p *pod) *int32 { return &p.nodeSlot }), nil
		b.recount(old, *p.presence, presence{})
		p.presence = blank.presence
		if !old.known() && old.troubled && len(old.pods) == 0 {
			b.send(&snapshot.Snapshot{Node: old.summary(), Deleted: true})
		}
		b.releaseNode(old)
	}
	if p.node == nil && name != "" {
		p.node = b.nodeNamed(name)
		p.nodeSlot, p.node.pods = int32(len(p.node.pods)), append(p.node.pods, p)
	}
}

func (b *Builder) placeOnNode(p *pod, s *snapshot.Pod) {
	if p.node == nil {
		return
	}
	before, after := *p.presence, presenceOf(s)
	if !p.node.known() {
		after = after.withReboot(before, s)
	}
	p.presence = shared(after, p.presence, p.sibling().presence)
	b.recount(p.node, before, after)
	if before != after && (before.vanished || after.vanished) {
		b.noteWipe(p.node)
	}
}

func (b *Builder) recount(n *node, before, after presence) {
	if before == after {
		return
	}
	wasEmpty, hadOnlyOwn := n.active == 0, n.active == n.ownPods
	n.active += count(after.active) - count(before.active)
	n.ownPods += count(after.own) - count(before.own)
	n.troubled = n.troubled || after.troubled()

	troubleChanged := before.stranded != after.stranded || before.strandedSince != after.strandedSince || before.interrupted != after.interrupted
	switch {
	case !n.known() && (!n.troubled || len(n.pods) == 0):
	case !n.known(), n.facts().Down, troubleChanged, wasEmpty != (n.active == 0), hadOnlyOwn != (n.active == n.ownPods):
		b.sendNode(n)
	}
}

func count(one bool) int {
	if one {
		return 1
	}
	return 0
}

func (b *Builder) sendNode(n *node) {
	if b.out == nil || n.stale && !n.troubled {
		return
	}
	gone := n.known() && !n.live
	if next := n.summary(); b.noteSent(n, next) || gone {
		b.send(&snapshot.Snapshot{Node: next, Deleted: gone})
	}
}

func (b *Builder) noteSent(n *node, s *snapshot.Node) (changed bool) {
	last := n.sent
	n.sent = maphash.Comparable(b.compactor.seed, packedOf(s))
	return n.sent != last
}

func (n *node) summary() *snapshot.Node {
	s := snapshot.Node{Name: n.name}
	if n.known() {
		s = n.object.bare
	} else if n.object != nil {
		s.UID, s.Labels, s.Ignored = n.object.bare.UID, n.object.bare.Labels, n.object.bare.Ignored
	}
	for _, p := range n.pods {
		pr := p.presence
		s.Pods += count(pr.active)
		s.NodePods += count(pr.own)
		s.Stranded += count(pr.stranded)
		if !pr.vanished {
			s.Interrupted = instant.Latest(s.Interrupted, pr.interrupted)
		}
		if pr.active {
			s.Workloads = append(s.Workloads, p.space.name+"/"+pr.workload)
		}
		if !pr.strandedSince.IsZero() && (s.StrandedSince.IsZero() || pr.strandedSince.Before(s.StrandedSince)) {
			s.StrandedSince = pr.strandedSince
		}
	}
	s.Interrupted = instant.Latest(s.Interrupted, n.wipedAt())
	slices.Sort(s.Workloads)
	s.Workloads = slices.Compact(s.Workloads)
	s.Workloads = s.Workloads[:min(len(s.Workloads), maxNodeWorkloads)]
	return &s
}
