package kubecache

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// List is a full list of one partition in progress. Updates may come between its steps: each object is
// sent as it is at its turn, and one that was deleted by then is not.
type List struct {
	builder *Builder
	first   bool
	owners  []*owner
	nodes   []*node
	pods    []*pod
	events  []*kubeEvent
}

// List starts one. The first for an Output also fetches the logs of the containers that are down.
func (b *Builder) List(partition, partitions int, first bool) *List {
	b.resendChanged()
	l := &List{builder: b, first: first}
	belongs := func(s snapshot.Snapshot) bool {
		s.Cluster = b.options.Cluster
		p, _ := s.Partition(partitions)
		return p == partition
	}
	for _, n := range inOrder(b.nodes) {
		if belongs(snapshot.Snapshot{Node: &snapshot.Node{Name: n.name}}) {
			l.nodes = append(l.nodes, n)
		}
	}
	for _, s := range inOrder(b.spaces) {
		own := snapshot.PartitionOf(b.options.Cluster, s.name, partitions) == partition
		if own {
			l.owners = append(l.owners, s.allOwners()...)
			l.pods = append(l.pods, inOrder(s.pods)...)
		} else if s.name != "" {
			continue
		}
		for _, events := range s.events {
			if belongs(snapshot.Snapshot{Event: &events[0].bare}) {
				l.events = append(l.events, events...)
			}
		}
	}
	slices.SortFunc(l.events, byTime)
	return l
}

// Step sends up to n more objects, and reports whether the list is complete. The caller closes it with Synced.
func (l *List) Step(now time.Time, n int) (done bool) {
	b := l.builder
	b.advance(now)
	for range n {
		switch {
		case len(l.owners) > 0:
			b.listWorkload(pop(&l.owners))
		case len(l.nodes) > 0:
			b.listNode(pop(&l.nodes))
		case len(l.pods) > 0:
			b.listPod(pop(&l.pods), l.first)
		case len(l.events) > 0:
			if e := pop(&l.events); !e.gone {
				b.sendEvent(b.spaces[e.bare.Namespace], e, true)
			}
		default:
			return true
		}
	}
	return false
}

func pop[T any](queue *[]T) T {
	head := (*queue)[0]
	*queue = (*queue)[1:]
	return head
}

func (b *Builder) listWorkload(o *owner) {
	if b.renewSent(o); o.sent != nil {
		b.send(&snapshot.Snapshot{Workload: o.sent.snapshot(o.space.name), Listed: true})
	}
}

func (b *Builder) listNode(n *node) {
	if n.known() && n.live || len(n.pods) > 0 && (n.known() || n.troubled) {
		s := n.summary()
		b.noteSent(n, s)
		b.send(&snapshot.Snapshot{Node: s, Listed: true, Deleted: n.known() && !n.live})
	}
}

func (b *Builder) listPod(p *pod, first bool) {
	if p.gone {
		return
	}
	s := p.snapshot()
	b.resolveLastWords(s)
	if first {
		b.fetchLogsOfDown(p.node, s)
	}
	b.sendPod(&snapshot.Snapshot{Pod: s, Listed: true})
}
