package kubecache

import "slices"

// A leaders keeps one node in leadersShare, and at least minLeaders.
const leadersShare, minLeaders = 8, 8

// leaders counts nodes and keeps the first few in some order. When the very first goes the next is at hand, and all need to be
// looked at again only after a share of them has gone.
type leaders struct {
	order func(a, b *nodeObject) int
	count int
	first []*nodeObject
}

// add reports whether the node is now the very first.
func (l *leaders) add(n *nodeObject) bool {
	at, _ := slices.BinarySearchFunc(l.first, n, l.order)
	// After the last one kept, others that were not kept may come before it.
	kept := at < len(l.first) || len(l.first) == l.count
	if l.count++; kept {
		l.first = slices.Insert(l.first, at, n)
		l.first = slices.Delete(l.first, min(len(l.first), max(l.count/leadersShare, minLeaders)), len(l.first))
	}
	return kept && at == 0
}

// remove reports whether the node was the very first.
func (l *leaders) remove(n *nodeObject) bool {
	at, kept := slices.BinarySearchFunc(l.first, n, l.order)
	if l.count--; kept {
		l.first = slices.Delete(l.first, at, at+1)
	}
	return kept && at == 0
}

// refresh takes a new version of a node whose place is the same.
func (l *leaders) refresh(n *nodeObject) {
	if at, kept := slices.BinarySearchFunc(l.first, n, l.order); kept {
		l.first[at] = n
	}
}

// exhausted is true when there are nodes, and none is kept.
func (l *leaders) exhausted() bool { return l.count > 0 && len(l.first) == 0 }
