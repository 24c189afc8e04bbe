package kubecache

import (
	"cmp"
	"maps"
	"slices"
)

// carrier is a pod or a workload whose snapshot holds facts about objects that are neither its owners nor its node.
type carrier interface {
	key() Key
	// resend sends its snapshot if that has changed.
	resend(*Builder)
}

func (p *pod) key() Key            { return Key{KindPod, p.space.name, p.name} }
func (p *pod) resend(b *Builder)   { b.rejoin(p) }
func (o *owner) key() Key          { return Key{o.ref.Kind, o.space.name, o.ref.Name} }
func (o *owner) resend(b *Builder) { b.sendWorkload(o) }

// index leads from an object to the snapshots that carry it. A key with no name stands for all of a kind in its namespace.
// It is filled by the look-ups that a snapshot is built from, so no join has to declare what it depends on.
type index struct {
	carriers map[Key]map[carrier]struct{}
	keys     map[carrier][]Key
	// changed holds what has changed since the carriers were last resent.
	changed map[Key]struct{}
}

func newIndex() index {
	return index{map[Key]map[carrier]struct{}{}, map[carrier][]Key{}, map[Key]struct{}{}}
}

func (x *index) add(c carrier, key Key) {
	if x.carriers[key] == nil {
		x.carriers[key] = map[carrier]struct{}{}
	}
	if _, has := x.carriers[key][c]; !has {
		x.carriers[key][c], x.keys[c] = struct{}{}, append(x.keys[c], key)
	}
}

// forget comes before a carrier's facts are gathered again, and when it goes.
func (x *index) forget(c carrier) {
	for _, key := range x.keys[c] {
		if delete(x.carriers[key], c); len(x.carriers[key]) == 0 {
			delete(x.carriers, key)
		}
	}
	delete(x.keys, c)
}

// touch notes that an object has changed.
func (x *index) touch(key Key) {
	for _, k := range [...]Key{key, {key.Kind, key.Namespace, ""}} {
		if x.carriers[k] != nil {
			x.changed[k] = struct{}{}
		}
	}
}

// touchKind notes that any object of a kind may have changed.
func (x *index) touchKind(kind string) {
	for key := range x.carriers {
		if key.Kind == kind {
			x.changed[key] = struct{}{}
		}
	}
}

// resendChanged runs with each Release and List and not with each change, so that a burst of changes costs a carrier one look.
func (b *Builder) resendChanged() {
	if len(b.index.changed) == 0 {
		return
	}
	due := map[carrier]struct{}{}
	for key := range b.index.changed {
		maps.Copy(due, b.index.carriers[key])
	}
	clear(b.index.changed)
	for _, c := range slices.SortedFunc(maps.Keys(due), func(x, y carrier) int {
		a, b := x.key(), y.key()
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	}) {
		c.resend(b)
	}
}
