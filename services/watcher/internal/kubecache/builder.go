// Package kubecache keeps compact, redacted copies of a cluster's objects, and joins them into snapshots.
// It does no I/O and reads no clock.
//
// Kinds lists what is kept. A Compactor cuts an object down to an Object, and a Builder takes each Object in turn.
package kubecache

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Output receives what a Builder makes. It is called from within the Builder's methods.
type Output interface {
	// Send takes a snapshot whose position it may fill in.
	Send(*snapshot.Snapshot)
	// Ended follows the snapshot in which a container of that namespace first shows an end.
	Ended(namespace string, at time.Time)
}

// Options says whose snapshots a Builder makes. The hooks are optional and must not block.
type Options struct {
	Cluster, Source string
	// FetchLog reports whether it started a fetch, which Builder.Log must then answer.
	FetchLog func(LogRequest) bool
	// FetchOwner asks for a custom owner's metadata, for Builder.SetCustomOwner.
	FetchOwner func(namespace string, ref event.Ref)
	// ClaimChanged says that Builder.ClaimUse may have a new answer.
	ClaimChanged func(namespace, claim string)
}

// Builder keeps the compact state of one source and sends a snapshot when something that matters changes.
// It is not safe for concurrent use.
type Builder struct {
	options   Options
	compactor *Compactor
	// out is nil while nobody listens.
	out Output
	now time.Time

	// spaces has one entry for each namespace, and one under "" for what is outside any.
	spaces map[string]*space
	nodes  map[string]*node
	events map[Key]*kubeEvent
	// related holds the objects of the optional kinds by name, packed, and complete what SetComplete has said of them.
	related  map[kindIn]map[string]string
	complete map[kindIn]bool
	// volumes holds all of them unpacked, from when a claim is compared with them until the next change or Release.
	volumes    []*volumeObject
	index      index
	services   services
	configs    configHistory
	placements map[Key]*placement
	// pendingLogs holds the ids of the containers whose log was promised.
	pendingLogs map[string]struct{}

	// watched holds the kinds that are sure to arrive, and so are worth waiting for.
	watched map[string]bool
	holding map[*space]struct{}

	unlisted         map[snapshot.Unlisted]bool
	unversionedUntil time.Time
}

// space is one namespace.
type space struct {
	name   string
	object *namespaceObject
	pods   map[string]*pod
	// owners holds them by name, oldest first. It has two of one kind only while the pods of a deleted one linger.
	owners map[string][]*owner
	events map[subject][]*kubeEvent
	// claims leads from a claim to its pods, and claimsOf back. They are empty without Options.ClaimChanged.
	claims   map[string][]string
	claimsOf map[*pod]packed[[]string]

	held     []heldUpdate
	heldKeys map[Key]struct{}
}

// New returns a Builder that sends nothing until it has an Output.
func New(compactor *Compactor, options Options) *Builder {
	return &Builder{
		options: options, compactor: compactor,
		spaces: map[string]*space{}, nodes: map[string]*node{}, events: map[Key]*kubeEvent{},
		related: map[kindIn]map[string]string{}, complete: map[kindIn]bool{}, index: newIndex(), services: newServices(),
		placements:  map[Key]*placement{},
		pendingLogs: map[string]struct{}{}, watched: map[string]bool{}, holding: map[*space]struct{}{},
	}
}

// SetOutput starts, or with nil stops, the sending. A new Output needs a List.
func (b *Builder) SetOutput(out Output) {
	b.out = out
	clear(b.pendingLogs)
}

// Take is given each version of an object in turn, and its last again once it is deleted. It passes over nil.
func (b *Builder) Take(now time.Time, object Object, deleted bool) {
	if object == nil {
		return
	}
	b.advance(now)
	if !b.hold(object, deleted) {
		object.enter(b, deleted)
	}
}

func (b *Builder) takeNamespace(o *namespaceObject, deleted bool) {
	s := b.space(o.key.Name)
	defer b.prune(s)
	if deleted {
		s.object = nil
		return
	}
	s.object = o
	for _, o := range s.allOwners() {
		b.sendWorkload(o)
	}
	for _, p := range inOrder(s.pods) {
		b.rejoin(p)
	}
}

// Prune deletes the objects of a kind that a fresh list lacks. An empty namespace stands for all.
func (b *Builder) Prune(now time.Time, kind, namespace string, listed map[Key]struct{}) {
	var gone []Object
	b.each(kind, func(o Object) {
		if _, ok := listed[o.Key()]; !ok && (namespace == "" || o.Key().Namespace == namespace) {
			gone = append(gone, o)
		}
	})
	for _, o := range gone {
		b.Take(now, o, true)
	}
}

// Forget drops all that is kept of a kind that is no longer watched. An empty namespace stands for all.
func (b *Builder) Forget(now time.Time, kind, namespace string) {
	b.Prune(now, kind, namespace, nil)
	if kind == KindConfigMap {
		b.configs = configHistory{}
	}
}

// Refresh takes an object that was compacted again under a new policy, unless the watch has another version of it.
func (b *Builder) Refresh(now time.Time, object Object) {
	if object == nil {
		return
	}
	m := object.identity()
	if have := b.lookup(m.key); have != nil && have.identity().rv == m.rv && have.identity().uid == m.uid {
		b.Take(now, object, false)
	}
}

// Kept returns the compact form of this very version of a pod, if there is one, so that a relist needs no second copy.
func (b *Builder) Kept(p *corev1.Pod) Object {
	if s := b.spaces[p.Namespace]; s != nil {
		if have := s.pods[p.Name]; have != nil && have.rv != 0 && have.rv == resourceVersion(p.ResourceVersion) && have.uid() == string(p.UID) {
			return have.object()
		}
	}
	return nil
}

// Pods returns how many are kept.
func (b *Builder) Pods() (pods int) {
	for _, s := range b.spaces {
		pods += len(s.pods)
	}
	return pods
}

func (b *Builder) advance(now time.Time) { b.now = instant.Latest(b.now, now.UTC()) }

func (b *Builder) send(s *snapshot.Snapshot) {
	if b.out != nil {
		s.Cluster, s.Source, s.At = b.options.Cluster, b.options.Source, b.now
		if s.Pod != nil && b.now.Before(b.unversionedUntil) {
			s.Pod.ResourceVersion = 0
		}
		b.out.Send(s)
	}
}

func (b *Builder) space(name string) *space {
	s := b.spaces[name]
	if s == nil {
		s = &space{
			name: name, pods: map[string]*pod{}, owners: map[string][]*owner{}, events: map[subject][]*kubeEvent{},
			claims: map[string][]string{}, claimsOf: map[*pod]packed[[]string]{}, heldKeys: map[Key]struct{}{},
		}
		b.spaces[name] = s
	}
	return s
}

func (b *Builder) prune(s *space) {
	if s.object == nil && len(s.pods)+len(s.owners)+len(s.events)+len(s.held) == 0 && b.spaces[s.name] == s {
		delete(b.spaces, s.name)
	}
}
