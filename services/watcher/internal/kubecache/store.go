package kubecache

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// store finds the objects of a kind, which a Builder keeps wherever its joins need them.
type store interface {
	// get returns nil for an object that is not kept, or was deleted.
	get(b *Builder, key Key) Object
	// keys may also name objects for which get returns nil.
	keys(b *Builder, kind string, visit func(namespace, name string))
}

func (b *Builder) lookup(key Key) Object { return KindNamed(key.Kind).store.get(b, key) }

// each visits the objects of a kind, and the updates of them that are held.
func (b *Builder) each(kind string, visit func(Object)) {
	store := KindNamed(kind).store
	store.keys(b, kind, func(namespace, name string) {
		if o := store.get(b, Key{kind, namespace, name}); o != nil {
			visit(o)
		}
	})
	for s := range b.holding {
		for _, h := range s.held {
			if h.object.Key().Kind == kind {
				visit(h.object)
			}
		}
	}
}

type podStore struct{}

func (podStore) get(b *Builder, key Key) Object {
	if s := b.spaces[key.Namespace]; s != nil && s.pods[key.Name] != nil {
		return s.pods[key.Name].object()
	}
	return nil
}

func (podStore) keys(b *Builder, _ string, visit func(namespace, name string)) {
	for _, s := range b.spaces {
		for name := range s.pods {
			visit(s.name, name)
		}
	}
}

type eventStore struct{}

func (eventStore) get(b *Builder, key Key) Object {
	if e := b.events[key]; e != nil {
		return e.eventObject
	}
	return nil
}

func (eventStore) keys(b *Builder, _ string, visit func(namespace, name string)) {
	for key := range b.events {
		visit(key.Namespace, key.Name)
	}
}

type nodeStore struct{}

func (nodeStore) get(b *Builder, key Key) Object {
	if n := b.nodes[key.Name]; n != nil && n.live {
		return n.object
	}
	return nil
}

func (nodeStore) keys(b *Builder, _ string, visit func(namespace, name string)) {
	for name := range b.nodes {
		visit("", name)
	}
}

type namespaceStore struct{}

func (namespaceStore) get(b *Builder, key Key) Object {
	if s := b.spaces[key.Name]; s != nil && s.object != nil {
		return s.object
	}
	return nil
}

func (namespaceStore) keys(b *Builder, _ string, visit func(namespace, name string)) {
	for name := range b.spaces {
		visit("", name)
	}
}

type ownerStore struct{}

func (ownerStore) get(b *Builder, key Key) Object {
	if o := b.spaces[key.Namespace].find(event.Ref{Kind: key.Kind, Name: key.Name}); o != nil && o.live {
		kept := o.object
		return &ownerObject{meta{key, o.ref.UID, kept.rv, kept.parent, kept.marks, kept.secrets}, kept.ownerFacts}
	}
	return nil
}

func (ownerStore) keys(b *Builder, kind string, visit func(namespace, name string)) {
	for _, s := range b.spaces {
		for name, namesakes := range s.owners {
			if slices.ContainsFunc(namesakes, func(o *owner) bool { return o.ref.Kind == kind && builtinGroup(o.ref) }) {
				visit(s.name, name)
			}
		}
	}
}
