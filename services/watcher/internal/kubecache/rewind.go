package kubecache

import "time"

// unversionedFor outlasts the time for which a classifier lets a pod's resourceVersion outrank a lower one.
const unversionedFor = 6 * time.Minute

// NoteRewind comes before the Take of an object from a fresh list. It reports whether that is an older version of a
// pod than the one that is kept, as after a restore of etcd. Pods are then sent without their version for a while,
// or they would be taken for stale.
func (b *Builder) NoteRewind(now time.Time, object Object) bool {
	o, isPod := object.(*podObject)
	if !isPod || b.spaces[o.key.Namespace] == nil {
		return false
	}
	p := b.spaces[o.key.Namespace].pods[o.key.Name]
	if p == nil || p.uid() != o.uid || o.rv >= p.rv {
		return false
	}
	b.unversionedUntil = now.Add(unversionedFor)
	return true
}

// StepClock moves the times that the builder waits from, when its caller's clock is moved ahead or back.
func (b *Builder) StepClock(by time.Duration) {
	b.now, b.unversionedUntil = b.now.Add(by), b.unversionedUntil.Add(by)
	for s := range b.holding {
		for i := range s.held {
			s.held[i].since = s.held[i].since.Add(by)
		}
	}
}
