package kubecache

import (
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// related is embedded by the objects that have no snapshot of their own, and are only carried by those of others.
// They are kept packed, so each field must be exported and have a tag. They hold no resourceVersion, so that two versions
// which say the same are equal.
type related struct {
	key Key
	UID string `json:"uid"`
}

func (r *related) Key() Key        { return r.key }
func (r *related) identity() *meta { return &meta{key: r.key, uid: r.UID} }
func (r *related) setKey(key Key)  { r.key = key }

// kindIn is a kind in one namespace, or with none in the whole cluster.
type kindIn struct{ kind, namespace string }

// relatedSet is the objects of a kindIn, which are each a T. Its zero value has none.
type relatedSet[T any] struct {
	place  kindIn
	packed map[string]string
}

// get returns nil for one that it lacks.
func (s relatedSet[T]) get(name string) *T {
	o := packed[T](s.packed[name]).unpack()
	if o != nil {
		any(o).(interface{ setKey(Key) }).setKey(Key{s.place.kind, s.place.namespace, name})
	}
	return o
}

func (s relatedSet[T]) inOrder() []*T {
	all := make([]*T, 0, len(s.packed))
	for _, name := range slices.Sorted(maps.Keys(s.packed)) {
		all = append(all, s.get(name))
	}
	return all
}

type relatedStore[T any] struct{}

func (relatedStore[T]) get(b *Builder, key Key) Object {
	place := kindIn{key.Kind, key.Namespace}
	if o := (relatedSet[T]{place, b.related[place]}).get(key.Name); o != nil {
		return any(o).(Object)
	}
	return nil
}

func (relatedStore[T]) keys(b *Builder, kind string, visit func(namespace, name string)) {
	for place, objects := range b.related {
		if place.kind == kind {
			for name := range objects {
				visit(place.namespace, name)
			}
		}
	}
}

func takeRelated[T any](b *Builder, o *T, deleted bool) {
	key := any(o).(Object).Key()
	place, data := kindIn{key.Kind, key.Namespace}, string(packedOf(o))
	switch objects := b.related[place]; {
	case deleted:
		if delete(objects, key.Name); len(objects) == 0 {
			delete(b.related, place)
		}
	case objects == nil:
		b.related[place] = map[string]string{key.Name: data}
	case objects[key.Name] == data:
		return
	default:
		objects[key.Name] = data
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
func usable[T any](b *Builder, kind, namespace string) (objects relatedSet[T], complete bool) {
	complete, said := b.complete[kindIn{kind, namespace}]
	if !said {
		complete, said = b.complete[kindIn{kind, ""}]
	}
	if said && !complete {
		return objects, false
	}
	return relatedSet[T]{kindIn{kind, namespace}, b.related[kindIn{kind, namespace}]}, complete
}

// find looks an object up for a carrier, which is resent when the answer changes.
func find[T any](b *Builder, c carrier, key Key) (*T, snapshot.Presence) {
	b.index.add(c, key)
	objects, complete := usable[T](b, key.Kind, key.Namespace)
	if object := objects.get(key.Name); object != nil {
		return object, snapshot.Exists
	}
	return nil, absence(complete)
}

// findAll is usable for a carrier, which is resent when any object of the kind changes there.
func findAll[T any](b *Builder, c carrier, kind, namespace string) (objects relatedSet[T], complete bool) {
	b.index.add(c, Key{Kind: kind, Namespace: namespace})
	return usable[T](b, kind, namespace)
}

func absence(complete bool) snapshot.Presence {
	if complete {
		return snapshot.Missing
	}
	return snapshot.Unknown
}
