package kubecache

import (
	"reflect"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// related is embedded by the objects that have no snapshot of their own, and are only carried by those of others.
// It holds no resourceVersion, so that two versions which say the same are equal.
type related struct {
	key Key
	uid string
}

func (r *related) Key() Key        { return r.key }
func (r *related) identity() *meta { return &meta{key: r.key, uid: r.uid} }

// kindIn is a kind in one namespace, or with none in the whole cluster.
type kindIn struct{ kind, namespace string }

type relatedStore struct{}

func (relatedStore) get(b *Builder, key Key) Object {
	return b.related[kindIn{key.Kind, key.Namespace}][key.Name]
}

func (relatedStore) keys(b *Builder, kind string, visit func(namespace, name string)) {
	for place, objects := range b.related {
		if place.kind == kind {
			for name := range objects {
				visit(place.namespace, name)
			}
		}
	}
}

func (b *Builder) takeRelated(o Object, deleted bool) {
	key := o.Key()
	place := kindIn{key.Kind, key.Namespace}
	switch objects := b.related[place]; {
	case deleted:
		if delete(objects, key.Name); len(objects) == 0 {
			delete(b.related, place)
		}
	case objects == nil:
		b.related[place] = map[string]Object{key.Name: o}
	case reflect.DeepEqual(objects[key.Name], o):
		return
	default:
		objects[key.Name] = o
	}
	b.index.touch(key)
}

// SetComplete says whether the builder has every object of an optional kind, in a namespace or with none in all.
// While it has, one that it lacks is missing. While it has not, what it keeps may be out of date and is not used.
// If nobody says, as with files, the objects that it was given are used and any other is unknown.
func (b *Builder) SetComplete(now time.Time, kind, namespace string, complete bool) {
	b.advance(now)
	if was, said := b.complete[kindIn{kind, namespace}]; !said || was != complete {
		b.complete[kindIn{kind, namespace}] = complete
		b.index.touchKind(kind)
	}
}

// usable returns the objects of a kind that may be relied on, and whether they are all that exist.
func (b *Builder) usable(kind, namespace string) (objects map[string]Object, complete bool) {
	complete, said := b.complete[kindIn{kind, namespace}]
	if !said {
		complete, said = b.complete[kindIn{kind, ""}]
	}
	if said && !complete {
		return nil, false
	}
	return b.related[kindIn{kind, namespace}], complete
}

// find looks an object up for a carrier, which is resent when the answer changes.
func find[T Object](b *Builder, c carrier, key Key) (T, snapshot.Presence) {
	b.index.add(c, key)
	objects, complete := b.usable(key.Kind, key.Namespace)
	object, exists := objects[key.Name].(T)
	if exists {
		return object, snapshot.Exists
	}
	return object, absence(complete)
}

// findAll is usable for a carrier, which is resent when any object of the kind changes there.
func (b *Builder) findAll(c carrier, kind, namespace string) (objects map[string]Object, complete bool) {
	b.index.add(c, Key{Kind: kind, Namespace: namespace})
	return b.usable(kind, namespace)
}

func absence(complete bool) snapshot.Presence {
	if complete {
		return snapshot.Missing
	}
	return snapshot.Unknown
}
