package kubecache

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// maxHeld bounds the updates that wait in one namespace. At the bound they all go on.
const maxHeld = 4096

// heldUpdate is an update of a pod or an Event that overtook its owner, whose kind has a watch of its own.
// Sent at once, it could be put under the wrong workload.
type heldUpdate struct {
	object  Object
	deleted bool
	since   time.Time
}

// SetWatched says whether objects of a kind will arrive. Pods wait for owners of such a kind.
func (b *Builder) SetWatched(kind string, watched bool) { b.watched[kind] = watched }

func (b *Builder) hold(object Object, deleted bool) bool {
	namespace, ref := dependency(object)
	s := b.spaces[namespace]
	behind := false
	if s != nil {
		_, behind = s.heldKeys[object.Key()]
	}
	if !behind && (deleted || !b.awaits(s, object, ref)) {
		return false
	}
	s = b.space(namespace)
	s.held = append(s.held, heldUpdate{object, deleted, b.now})
	s.heldKeys[object.Key()] = struct{}{}
	b.holding[s] = struct{}{}
	if len(s.held) >= maxHeld {
		b.retryHeld(s, b.now)
	}
	return true
}

func dependency(object Object) (namespace string, ref *event.Ref) {
	switch o := object.(type) {
	case *podObject:
		return o.key.Namespace, o.parent
	case *eventObject:
		return o.bare.Namespace, &o.bare.Object
	}
	return "", nil
}

func (b *Builder) awaits(s *space, object Object, ref *event.Ref) bool {
	if ref == nil || !builtin(*ref) {
		return false
	}
	if _, isPod := object.(*podObject); isPod && s != nil && s.pods[object.Key().Name] != nil &&
		s.pods[object.Key().Name].uid() == object.identity().uid {
		return false
	}
	namespace, _ := dependency(object)
	o := s.find(*ref)
	if o == nil {
		return b.watched[ref.Kind] && b.sees(ref.Kind, namespace)
	}
	// An owner that already has pods was waited for once.
	if len(o.pods) > 0 {
		return false
	}
	for ; o != nil && builtin(o.ref); o = o.parent {
		if o.object == nil && b.watched[o.ref.Kind] && !b.stale(o) {
			return true
		}
	}
	return false
}

// retryHeld lets go of what no longer waits, and of what has waited since the given time or longer.
func (b *Builder) retryHeld(s *space, overdue time.Time) {
	held := s.held
	if len(held) == 0 {
		return
	}
	var still []heldUpdate
	clear(s.heldKeys)
	for _, h := range held {
		_, ref := dependency(h.object)
		if _, behind := s.heldKeys[h.object.Key()]; behind || h.since.After(overdue) && !h.deleted && b.awaits(s, h.object, ref) {
			still = append(still, h)
			s.heldKeys[h.object.Key()] = struct{}{}
			continue
		}
		h.object.enter(b, h.deleted)
	}
	if s.held = still; len(still) == 0 {
		delete(b.holding, s)
		b.prune(s)
	}
}

// Release stops waiting for the owners of what has been held since the given time or longer.
// It also resends the snapshots that carry an object which has changed, and is to be called regularly.
func (b *Builder) Release(now, overdue time.Time) {
	b.advance(now)
	b.compactor.pool.expire(b.now)
	b.configs.expire(b.now)
	b.volumes = nil
	b.services.expire(b.now)
	waiting := make(map[string]*space, len(b.holding))
	for s := range b.holding {
		waiting[s.name] = s
	}
	for _, s := range inOrder(waiting) {
		b.retryHeld(s, overdue)
	}
	b.resendChanged()
	b.dropPlacements()
}

// SentUpTo returns the given time, or the earlier one at which an update was observed that still waits.
func (b *Builder) SentUpTo(limit time.Time) time.Time {
	for s := range b.holding {
		if since := s.held[0].since; since.Before(limit) {
			limit = since
		}
	}
	return limit
}
