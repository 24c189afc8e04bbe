package kubecache

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/platform"
)

const maxOwnerDepth = 10

// ownerKey has no group for Kubernetes' own kinds.
type ownerKey struct{ group, kind, name string }

func keyOf(ref event.Ref) ownerKey {
	if builtinGroup(ref) {
		return ownerKey{kind: ref.Kind, name: ref.Name}
	}
	return ownerKey{group(ref), ref.Kind, ref.Name}
}

// owner is one link of a chain. It stays, deleted or never seen, for as long as anything below it does.
type owner struct {
	ref   event.Ref
	space *space
	// object is nil until it is seen, and outlives its deletion.
	object *keptOwner
	live   bool

	parent   *owner
	children []*owner
	// tellers is what telling last returned, and the children that have changed since. Nil stands for all children.
	tellers []*owner
	pods    []*pod

	sent *sentWorkload
	// past is nil until it has one.
	past *revisionPast
}

// find prefers the newest of the owners that a reference without a UID could mean.
func (s *space) find(ref event.Ref) *owner {
	if s == nil {
		return nil
	}
	for _, o := range slices.Backward(s.owners[ref.Name]) {
		if keyOf(o.ref) == keyOf(ref) && sameUID(o.ref.UID, ref.UID) {
			return o
		}
	}
	return nil
}

func (b *Builder) ownerFor(s *space, ref event.Ref) *owner {
	o := s.find(ref)
	switch {
	case o == nil:
		if builtin(ref) {
			ref.APIVersion = builtinVersions[ref.Kind]
		}
		o = &owner{ref: ref, space: s}
		s.owners[ref.Name] = append(s.owners[ref.Name], o)
		if !builtin(ref) && b.options.FetchOwner != nil {
			b.options.FetchOwner(s.name, ref)
		}
		b.guessCronJob(o)
	case o.ref.UID == "" && ref.UID != "":
		o.ref.UID = ref.UID
		b.rejoinBelow(o)
	}
	return o
}

func (s *space) allOwners() []*owner {
	var all []*owner
	for _, namesakes := range inOrder(s.owners) {
		all = append(all, namesakes...)
		slices.SortStableFunc(all[len(all)-len(namesakes):], func(x, y *owner) int {
			return cmp.Or(cmp.Compare(x.ref.Kind, y.ref.Kind), cmp.Compare(keyOf(x.ref).group, keyOf(y.ref).group))
		})
	}
	return all
}

func (b *Builder) takeOwner(object *ownerObject, deleted bool) {
	s := b.space(object.key.Namespace)
	defer b.prune(s)
	ref := event.Ref{Kind: object.key.Kind, Name: object.key.Name, UID: object.uid}
	for _, o := range slices.Clone(s.owners[ref.Name]) {
		if same := sameUID(o.ref.UID, ref.UID); o.live && same == deleted && keyOf(o.ref) == keyOf(ref) {
			// Either this is its deletion, or a new object has taken its name.
			o.change(func() { o.live = false })
			b.sendWorkload(o.workload())
			b.release(o)
		}
	}
	if deleted {
		return
	}
	o := b.ownerFor(s, ref)
	o.noteRevision(b.now, object.revision)
	first := o.object == nil
	o.change(func() { o.live = true })
	b.setObject(o, object)
	if first {
		b.retryHeld(s, time.Time{})
	}
}

// SetCustomOwner answers Options.FetchOwner.
func (b *Builder) SetCustomOwner(now time.Time, namespace string, ref event.Ref, m *metav1.ObjectMeta) {
	b.advance(now)
	if o := b.spaces[namespace].find(ref); o != nil && sameUID(o.ref.UID, string(m.UID)) {
		b.setObject(o, &ownerObject{meta: b.compactor.meta(ref.Kind, m)})
	}
}

// RefetchOwners asks again for every custom owner, since nothing watches them.
func (b *Builder) RefetchOwners() {
	for _, s := range b.spaces {
		for _, owners := range s.owners {
			for _, o := range owners {
				if !builtin(o.ref) {
					b.options.FetchOwner(s.name, o.ref)
				}
			}
		}
	}
}

// keep shares with the last version of the object what has not changed, since the pool forgets.
func (o *owner) keep(object *ownerObject) *keptOwner {
	kept := &keptOwner{object.rv, object.parent, object.marks, object.secrets, object.ownerFacts}
	kept.workload = kept.workload.trimmed()
	if old := o.object; old != nil {
		kept.reuse(&old.marks)
		reuse(&kept.podLabels, old.podLabels)
		reuse(&kept.secrets, old.secrets)
	}
	return kept
}

func (b *Builder) setObject(o *owner, next *ownerObject) {
	object := o.keep(next)
	moved := o.object == nil || o.object.marks != object.marks || !reflect.DeepEqual(o.object.parent, object.parent)
	b.services.labels[o.space].addOwner(o, object)
	o.change(func() { o.object = object })
	if moved {
		b.setParent(o, object.parent)
	}
	if o.parent != nil && object.parent != nil && o.parent.ref == *object.parent && o.parent.ref.UID != "" {
		object.parent = &o.parent.ref // It no longer changes once it has a UID.
	}
	b.sendWorkload(o.workload())
	if moved {
		b.rejoinBelow(o)
	}
}

func (b *Builder) setParent(o *owner, ref *event.Ref) {
	var parent *owner
	if ref != nil {
		parent = b.ownerFor(o.space, *ref)
	}
	depth := 0
	for above := parent; above != nil; above = above.parent {
		if depth++; above == o || depth > maxOwnerDepth {
			b.release(parent)
			return
		}
	}
	old := o.parent
	if old == parent {
		return
	}
	if o.parent = parent; parent != nil {
		parent.addChild(o)
	}
	if old != nil {
		old.removeChild(o)
		b.sendWorkload(old.workload())
		b.release(old)
	}
}

// templateHash has the alphabet and the length of what the Deployment controller appends to a name.
var templateHash = regexp.MustCompile(`-([bcdfghjklmnpqrstvwxz2456789]{6,10})$`)

// guessOwner puts a ReplicaSet that was never seen under the controller that its name and its pod's labels imply.
func (b *Builder) guessOwner(o *owner, podLabels labelSet) {
	if o.object != nil || o.parent != nil {
		return
	}
	if hash, marks := platform.RevisionOf(podLabels.asMap()); hash != "" {
		b.guessByHash(o, hash, marks.Owner)
	}
}

func (b *Builder) guessDeployment(o *owner, hash string) {
	b.guessByHash(o, hash, event.Ref{Kind: KindDeployment})
}

func (b *Builder) guessByHash(o *owner, hash string, parent event.Ref) {
	if o.object != nil || o.parent != nil || o.ref.Kind != KindReplicaSet || !builtin(o.ref) {
		return
	}
	if name, ok := strings.CutSuffix(o.ref.Name, "-"+hash); ok {
		b.setParent(o, &event.Ref{APIVersion: parent.APIVersion, Kind: parent.Kind, Name: name})
		b.rejoinBelow(o)
	}
}

// rejoinBelow resends what a change to an owner's place or marks affects.
func (b *Builder) rejoinBelow(o *owner) {
	b.sendWorkload(o)
	for _, child := range o.children {
		b.rejoinBelow(child)
	}
	for _, p := range o.pods {
		b.rejoin(p)
	}
}

// release forgets an owner, and then those above it, once nothing needs it.
func (b *Builder) release(o *owner) {
	for ; o != nil && !o.live && len(o.pods)+len(o.children) == 0; o = o.parent {
		b.index.forget(o)
		name := o.ref.Name
		if o.space.owners[name] = without(o.space.owners[name], o); len(o.space.owners[name]) == 0 {
			delete(o.space.owners, name)
		}
		if o.parent != nil {
			o.parent.removeChild(o)
		}
	}
}

// workload climbs while the controllers are built-in, so what is learned later of custom owners never moves it.
// A ReplicaSet yields to any owner, and is the workload only when it has none. A Job yields to a custom kind that is like a CronJob.
func (o *owner) workload() *owner {
	for o.parent != nil && builtin(o.ref) && (o.ref.Kind == KindReplicaSet || builtin(o.parent.ref) || o.ref.Kind == KindJob && platform.MakesJobs(o.parent.ref)) {
		o = o.parent
	}
	return o
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}

func inOrder[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
