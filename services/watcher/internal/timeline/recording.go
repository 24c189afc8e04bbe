package timeline

import (
	"io"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

// Audience follows a recording.
type Audience interface {
	// Listed says that the objects which predate the recording have all been given.
	Listed(at time.Time) error
	// Reach comes before each change after that, and after the last. Its times never decrease.
	Reach(at time.Time) error
	Take(at time.Time, object kubecache.Object, deleted bool)
}

// Walk reads a recording with all its times moved by shift, and returns the time of its last line.
func Walk(name string, r io.Reader, shift time.Duration, compactor *kubecache.Compactor, audience Audience) (time.Time, error) {
	var start, now time.Time
	listing := true
	reach := func(at time.Time) error {
		if listing {
			listing = false
			if err := audience.Listed(now); err != nil {
				return err
			}
		}
		if at.After(now) {
			now = at
		}
		return audience.Reach(now)
	}
	err := objects.ReadRecording(name, r, func(change objects.Change) error {
		if change.At = change.At.Add(shift); shift != 0 && change.Object != nil {
			shiftTimes(reflect.ValueOf(change.Object), shift)
		}
		at := change.At.UTC()
		if start.IsZero() {
			start, now = at, at
		}
		switch {
		case !listing || !predates(change, start):
			if err := reach(at); err != nil {
				return err
			}
		case at.After(now):
			now = at
		}
		if change.Object != nil {
			audience.Take(now, compactor.Compact(change.Object), change.Type == watch.Deleted)
		}
		return nil
	})
	if err != nil || start.IsZero() {
		return now, err
	}
	return now, reach(now)
}

// predates tells an object that a watch began with from one whose creation it saw.
func predates(change objects.Change, start time.Time) bool {
	if change.Type != watch.Added {
		return false
	}
	object, ok := change.Object.(metav1.Object)
	if !ok || change.At.Equal(start) {
		return true
	}
	// Creation times are cut to the second.
	const seenWithin = 2 * time.Second
	created := object.GetCreationTimestamp().Time
	return !created.IsZero() && (!created.After(start) || change.At.Sub(created) > seenWithin)
}

// AwaitOwners makes a recording's pods wait for their ReplicaSets and Jobs, which another watch recorded.
func AwaitOwners(b *kubecache.Builder) {
	b.SetWatched(kubecache.KindReplicaSet, true)
	b.SetWatched(kubecache.KindJob, true)
}
