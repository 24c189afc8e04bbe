package kubecache

import (
	"cmp"
	"math/bits"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	maxNodeGroups = 32
	// kindPlacement is the Kind of a placement's key in the index.
	kindPlacement = "placement"
)

// placement sorts the nodes by their objections to one set of constraints, for all the refused pods that have it.
// The nodes are all looked at once. After that a change to a node costs one comparison, and a heartbeat none.
type placement struct {
	*constraints
	key Key
	// only names the one node that counts, if the constraints tie the pod to it.
	only   string
	groups map[snapshot.Objections]*nodeGroup
	// recount is set when a group has lost all the nodes that it could name, and facts is nil when it must be made again.
	recount bool
	facts   []snapshot.NodeGroup
}

type nodeGroup struct {
	// named ranks the nodes by name, and failed those that are not Ready by who stopped last.
	named, failed leaders
}

// supply returns what the cluster has for a pod, and notes in the index what that depends on.
func (b *Builder) supply(p *pod) *snapshot.Supply {
	b.index.forget(p)
	if p.demand == nil {
		return nil
	}
	var s snapshot.Supply
	var volumes []boundVolume
	mayLackClaim := false
	for _, name := range p.demand.claims {
		claim := b.claimFacts(p, name)
		if claim.Presence != snapshot.Unknown {
			s.Claims = append(s.Claims, claim)
		}
		mayLackClaim = mayLackClaim || claim.Presence != snapshot.Exists
		if p.demand.refused && claim.Volume != "" {
			if v, _ := find[volumeObject](b, p, Key{KindVolume, "", claim.Volume}); v != nil && v.Affinity != "" {
				volumes = append(volumes, boundVolume{name, v.Affinity})
			}
		}
	}
	if p.demand.refused && mayLackClaim {
		s.Quotas, _ = b.quotaFacts(p, corev1.ResourceRequestsStorage, corev1.ResourcePersistentVolumeClaims, "count/persistentvolumeclaims")
	}
	if p.demand.constraints != "" {
		s.Nodes = b.nodeGroups(p, volumes)
	}
	if len(s.Nodes)+len(s.Claims)+len(s.Quotas) == 0 {
		return nil
	}
	return &s
}

func (b *Builder) nodeGroups(p *pod, volumes []boundVolume) []snapshot.NodeGroup {
	key := Key{Kind: kindPlacement, Name: p.demand.constraints}
	for _, v := range volumes {
		key.Name = strings.Join([]string{key.Name, v.claim, v.affinity}, "\x00")
	}
	b.index.add(p, key)
	if !b.sees(KindNode, "") {
		return nil
	}
	pl := b.placements[key]
	if pl == nil {
		pl = &placement{key: key, recount: true}
		pl.constraints, pl.only = parseConstraints(p.demand.constraints, volumes)
		b.placements[key] = pl
	}
	if pl.recount {
		pl.countAll(b.nodes)
	}
	if pl.facts == nil {
		pl.facts = pl.describe(b.compactor.filter(""))
	}
	return pl.facts
}

func (pl *placement) countAll(nodes map[string]*node) {
	pl.groups, pl.recount, pl.facts = map[snapshot.Objections]*nodeGroup{}, false, nil
	if pl.only != "" {
		nodes = map[string]*node{pl.only: nodes[pl.only]}
	}
	for _, n := range nodes {
		if n != nil && n.live {
			pl.add(n.object, pl.objections(n.object))
		}
	}
}

// add reports whether the group's description has changed by enough to resend its pods.
func (pl *placement) add(n *nodeObject, objections snapshot.Objections) (changed bool) {
	g := pl.groups[objections]
	if g == nil {
		g = &nodeGroup{named: leaders{order: byNodeName}, failed: leaders{order: byLatestFault}}
		pl.groups[objections] = g
	}
	changed = g.named.add(n)
	if n.fault != nil && objections.Condition != "" {
		changed = g.failed.add(n) || changed
	}
	return changed || bits.OnesCount(uint(g.named.count)) == 1
}

func byNodeName(a, b *nodeObject) int { return cmp.Compare(a.key.Name, b.key.Name) }

// byLatestFault puts a node that has been Ready before one that never was.
func byLatestFault(a, b *nodeObject) int {
	return cmp.Or(count(a.fault.Joining)-count(b.fault.Joining), b.fault.Ready.Since.Compare(a.fault.Ready.Since), byNodeName(a, b))
}

func (pl *placement) remove(n *nodeObject, objections snapshot.Objections) (changed bool) {
	g := pl.groups[objections]
	changed = g.named.remove(n)
	if n.fault != nil && objections.Condition != "" {
		changed = g.failed.remove(n) || changed
	}
	if pl.recount = g.named.exhausted() || g.failed.exhausted(); g.named.count == 0 {
		delete(pl.groups, objections)
	}
	return changed || bits.OnesCount(uint(g.named.count)) == 1
}

// replaceNode keeps the placements up with a change to a node. Either version is nil if the node does not exist then.
func (b *Builder) replaceNode(old, next *nodeObject) {
	if len(b.placements) == 0 || old == next || old != nil && next != nil && old.fault == next.fault && reflect.DeepEqual(old.offer, next.offer) {
		return
	}
	name := cmp.Or(old, next).key.Name
	for _, pl := range b.placements {
		if pl.recount || pl.only != "" && pl.only != name {
			continue
		}
		var was, is snapshot.Objections
		if old != nil {
			was = pl.objections(old)
		}
		if next != nil {
			is = pl.objections(next)
		}
		if old != nil && next != nil && was == is && old.fault == next.fault && pl.groups[was].named.first[0].key != old.key {
			pl.groups[was].named.refresh(next)
			continue
		}
		changed := old != nil && pl.remove(old, was)
		if next != nil && pl.add(next, is) || changed {
			pl.facts = nil
			b.index.touch(pl.key)
		}
	}
}

// dropPlacements lets go of those that no pod has any more.
func (b *Builder) dropPlacements() {
	for key := range b.placements {
		if b.index.carriers[key] == nil {
			delete(b.placements, key)
		}
	}
}

func (pl *placement) describe(f *filter) []snapshot.NodeGroup {
	var groups []snapshot.NodeGroup
	for objections, g := range pl.groups {
		named := g.named.first[0]
		group := snapshot.NodeGroup{Objections: objections, Count: g.named.count, First: named.key.Name}
		if i := slices.IndexFunc(named.offer.taints, func(t corev1.Taint) bool { return t.Key == objections.Taint }); i >= 0 {
			group.FirstTaint = f.label(named.offer.taints[i].ToString())
		}
		if objections.TooSmall != "" {
			group.Room = pl.roomOn(named)
		}
		if g.failed.count > 0 {
			group.Newest, group.Fault = g.failed.first[0].key.Name, g.failed.first[0].fault
		}
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b snapshot.NodeGroup) int {
		return cmp.Or(distance(&a.Objections)-distance(&b.Objections), b.Count-a.Count, cmp.Compare(a.First, b.First))
	})
	return first(groups, maxNodeGroups)
}

// distance counts objections. Those by which the pod was not meant for the node at all count most.
func distance(o *snapshot.Objections) int {
	const unmeant = 5
	labels := strings.Count(o.Selector+o.Affinity, ",") + count(o.Selector != "") + count(o.Affinity != "")
	return unmeant*(labels+count(o.Claim != "")) + count(o.Cordoned) + count(o.Condition != "") + count(o.Taint != "") + count(o.TooSmall != "")
}
