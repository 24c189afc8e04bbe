package timeline

import (
	"cmp"
	"io"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

// Listener follows a recording.
type Listener interface {
	// Listed says that the objects which predate the recording have all been given.
	Listed(at time.Time) error
	// Reach comes before each change after that, and after the last. Its times never decrease.
	Reach(at time.Time) error
	// Take is given nil for a line that holds no object. It and Reach must end by calling Logs.Answer.
	Take(at time.Time, object kubecache.Object, deleted bool)
}

// Compactor makes what a Listener is given of each object.
type Compactor interface {
	Compact(runtime.Object) kubecache.Object
}

// Walk reads a recording with all its times moved by shift, and returns the time of its last line.
// It reads logWait ahead of the listener, so that logs can tell which of them are coming.
func Walk(name string, r io.Reader, shift time.Duration, compactor Compactor, logs *Logs, listener Listener) (time.Time, error) {
	w := walk{listener: listener, logs: logs}
	var start time.Time
	listing := true
	readErr := objects.ReadRecording(name, r, func(change objects.Change) error {
		if change.At = change.At.Add(shift); shift+change.Ahead != 0 && change.Object != nil {
			shiftTimes(reflect.ValueOf(change.Object), shift+change.Ahead)
		}
		if start.IsZero() {
			start = change.At
		}
		listing = listing && predates(change, start)
		l := line{at: change.At.UTC(), log: change.Log, deleted: change.Type == watch.Deleted, listed: listing}
		if change.Object != nil {
			l.object = compactor.Compact(change.Object)
		}
		if err := w.playBefore(l.at.Add(-logs.policy.Thresholds.LogWait)); err != nil {
			return err
		}
		if w.ahead = append(w.ahead, l); l.log != nil {
			logs.expect(l.log)
		}
		return nil
	})
	if len(w.ahead) == 0 || w.err != nil {
		return w.now, readErr
	}
	// What was read before a fault is still played.
	if err := cmp.Or(w.playBefore(w.ahead[len(w.ahead)-1].at.Add(1)), readErr); err != nil || start.IsZero() {
		return w.now, err
	}
	return w.now, w.reach(w.now)
}

// line is a line of the recording in compact form.
type line struct {
	at      time.Time
	object  kubecache.Object
	log     *objects.Log
	deleted bool
	// listed is set on the objects that the recording's watches began with.
	listed bool
}

type walk struct {
	listener Listener
	logs     *Logs
	// ahead holds the lines that have been read and not yet played.
	ahead  []line
	now    time.Time
	synced bool
	err    error
}

func (w *walk) playBefore(limit time.Time) error {
	for ; len(w.ahead) > 0 && w.ahead[0].at.Before(limit); w.ahead = w.ahead[1:] {
		l := w.ahead[0]
		if w.ahead[0] = (line{}); w.now.IsZero() {
			w.now = l.at
		}
		if !l.listed {
			if w.err = w.reach(l.at); w.err != nil {
				return w.err
			}
		}
		w.now = l.at
		w.logs.reach(l.at, l.log)
		w.listener.Take(l.at, l.object, l.deleted)
	}
	return nil
}

func (w *walk) reach(at time.Time) error {
	if !w.synced {
		w.synced = true
		if err := w.listener.Listed(w.now); err != nil {
			return err
		}
	}
	return w.listener.Reach(at)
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
