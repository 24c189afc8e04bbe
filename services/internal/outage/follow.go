package outage

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// follow walks from an entry to what it blames, and on for as long as that is a workload whose incident blames something else.
// A cycle ends at the incident that opened first.
func (x *Index) follow(from *entry) finding {
	if f, known := x.found[from]; known {
		return f
	}
	if x.found == nil {
		x.found = map[*entry]finding{}
	}
	var path []*entry
	var last finding
	for e := from; e != nil; e = last.via {
		f, known := x.found[e]
		switch {
		case !known:
			last = x.step(e)
			x.found[e], path = finding{via: last.via, onPath: true}, append(path, e)
		case f.onPath:
			first := slices.MinFunc(path[slices.Index(path, e):], earlier)
			last, x.found[first] = finding{root: first.self}, finding{}
		default:
			last = finding{root: f.root}
		}
	}
	for _, e := range path {
		x.found[e] = finding{root: last.root, via: x.found[e].via}
	}
	return x.found[from]
}

// step returns either the incident that an entry blames, or its root.
func (x *Index) step(e *entry) finding {
	switch {
	case e.suspects && x.confirmed(e):
		return finding{root: x.qualified(e)}
	case e.suspects, e.target == e.self:
		return finding{root: e.self}
	}
	// Of the culprit's incidents, the latest that was open together with this one says why it is down.
	culprits := x.own[e.target]
	before, _ := slices.BinarySearchFunc(culprits, e.end, func(c *entry, end int64) int {
		if c.start < end {
			return -1
		}
		return 1
	})
	if before > 0 && culprits[before-1].overlaps(e) {
		return finding{via: culprits[before-1]}
	}
	return finding{root: e.target}
}

// confirmed reports whether another workload suspected the same root at the same time.
func (x *Index) confirmed(e *entry) bool {
	peers, at := x.blaming[e.target], x.blaming.position(e.target, e)
	confirms := func(peer *entry) bool {
		return peer.self != e.self && peer.overlaps(e) && (e.target.Kind != event.KindZone || lostTogether(e, peer))
	}
	for _, peer := range peers[at+1:] {
		if peer.lost >= e.end {
			break
		}
		if confirms(peer) {
			return true
		}
	}
	for _, peer := range slices.Backward(peers[:at]) {
		if peer.longest.end <= e.start {
			break
		}
		if confirms(peer) || confirms(peer.longest) {
			return true
		}
	}
	return false
}

// qualified returns the root that an entry suspects. Nodes that a zone lost long after others are another outage.
func (x *Index) qualified(e *entry) Root {
	root := e.target
	if root.Kind == event.KindZone {
		root.Qualifier = e.firstLost.ID
	}
	return root
}

func lostTogether(a, b *entry) bool {
	return max(a.lost-b.lost, b.lost-a.lost) <= zoneWindow.Milliseconds()
}
