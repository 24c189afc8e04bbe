// Package recorder writes a cluster's watch streams as redacted JSON Lines.
package recorder

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/timeline"
)

type line struct {
	At     time.Time       `json:"at"`
	Type   watch.EventType `json:"type"`
	Object json.RawMessage `json:"object"`
	// event stands in for Object until the credentials of the object that it is about are known.
	event *corev1.Event
}

// Recorder is safe for concurrent use.
type Recorder struct {
	scrubber *scrubber

	mu  sync.Mutex
	out *bufio.Writer
	err error
	// queue holds the lines that wait: all but the first lists until Listed, since those must lead the file, and
	// from then on the lines behind an Event that overtook its object.
	queue       []line
	subjects    subjects
	listed      bool
	start, last time.Time
	// follower is nil unless logs are recorded.
	follower *follower
}

// New starts a recording now.
func New(w io.Writer, p *policy.Policy) *Recorder {
	now := time.Now().UTC()
	return &Recorder{scrubber: newScrubber(p), out: bufio.NewWriter(w), subjects: subjects{}, start: now, last: now}
}

// Listed says that every first list is in.
func (r *Recorder) Listed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listed = true
	r.drain(r.start)
	r.follower.listed()
}

// drain writes the queue, up to an Event that came after overdue and whose object is still unknown.
func (r *Recorder) drain(overdue time.Time) {
	for ; r.listed && len(r.queue) > 0; r.queue = r.queue[1:] {
		l := &r.queue[0]
		if !r.complete(l, !l.At.After(overdue)) {
			return
		}
		r.write(*l)
		*l = line{}
	}
}

// complete encodes a line's Event, unless it is worth waiting for its object.
func (r *Recorder) complete(l *line, overdue bool) bool {
	if l.event == nil {
		return true
	}
	e := *l.event
	about, known := r.subjects.find(&e.InvolvedObject)
	switch {
	case !known && !overdue && l.Type != watch.Deleted:
		return false
	case e.InvolvedObject.Kind != kubecache.KindPod:
		about.secrets = r.subjects.inNamespace(e.InvolvedObject.Namespace, about.secrets)
	case !known:
		// Nothing tells what that pod's credentials were, and a replay passes over its Events.
		e.Message = redact.Mask
	}
	var err error
	l.Object, err = r.scrubber.encode(&e, e.Namespace, about.secrets)
	l.event, r.err = nil, cmp.Or(r.err, err)
	return true
}

// Flush returns the first error that writing met.
func (r *Recorder) Flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drain(time.Now().Add(-timeline.OwnerWait)); r.err == nil {
		r.err = r.out.Flush()
	}
	return r.err
}

// Close writes the bookmark which says that nothing was missed up to that time.
func (r *Recorder) Close(watchedUntil time.Time) error {
	r.mu.Lock()
	r.drain(time.Now())
	r.write(line{At: watchedUntil.UTC(), Type: watch.Bookmark, Object: json.RawMessage(`{"apiVersion":"v1","kind":"Pod","metadata":{}}`)})
	r.mu.Unlock()
	return r.Flush()
}

func (r *Recorder) write(l line) {
	if l.At.After(r.last) {
		r.last = l.At
	}
	if l.At = r.last; r.err == nil {
		r.err = json.NewEncoder(r.out).Encode(l)
	}
}

// Entry is one version of an object: an Event as it came, and any other scrubbed. Its name is empty if it is left out.
type Entry struct {
	name, version string
	subject       subject
	data          json.RawMessage
	event         *corev1.Event
	// compact is for the follower, if there is one.
	compact kubecache.Object
}

// Handler records one scope.
func (r *Recorder) Handler(scope apiwatch.Scope) apiwatch.Handler[Entry] {
	return &handler{Recorder: r, scope: scope}
}

type handler struct {
	*Recorder
	scope apiwatch.Scope
	// known is nil before the first list. It lets a later one be written as what changed.
	known map[string]Entry
}

func (h *handler) Compact(object runtime.Object) Entry {
	m, ok := object.(metav1.Object)
	if !ok || foreignRevision(object) {
		return Entry{}
	}
	object.GetObjectKind().SetGroupVersionKind(h.scope.GroupVersionKind)
	name := types.NamespacedName{Namespace: m.GetNamespace(), Name: m.GetName()}
	entry := Entry{name: name.String() + "/" + string(m.GetUID()), version: m.GetResourceVersion()}
	entry.subject = subjectOf(h.scope.Kind, object, m)
	if e, ok := object.(*corev1.Event); ok {
		entry.event = e.DeepCopy()
		entry.event.ManagedFields = nil
		return entry
	}
	var err error
	entry.compact = h.follower.compact(object)
	if entry.data, err = h.scrubber.encode(object, m.GetNamespace(), entry.subject.secrets); err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.err = err
	}
	return entry
}

// foreignRevision reports whether a ControllerRevision holds an operator's own data, which cannot be scrubbed.
func foreignRevision(object runtime.Object) bool {
	revision, ok := object.(*appsv1.ControllerRevision)
	if !ok {
		return false
	}
	owner := metav1.GetControllerOf(revision)
	return owner == nil || owner.APIVersion != appsv1.SchemeGroupVersion.String()
}

func (h *handler) Replace(entries []Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.name == "" })
	if h.known == nil && !h.listed {
		h.known = map[string]Entry{}
		var events []line
		for _, e := range entries {
			h.known[e.name] = e
			h.subjects.note(e.subject, false)
			h.follower.take(e.compact, false)
			if l := (line{h.start, watch.Added, e.data, e.event}); l.event != nil {
				events = append(events, l)
			} else {
				h.write(l)
			}
		}
		h.queue = append(events, h.queue...)
		return
	}
	gone := maps.Clone(h.known)
	for _, e := range entries {
		delete(gone, e.name)
	}
	for _, e := range gone {
		h.change(e, true)
	}
	for _, e := range entries {
		if h.known[e.name].version != e.version {
			h.change(e, false)
		}
	}
}

func (h *handler) Take(e Entry, deleted bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e.name != "" {
		h.change(e, deleted)
	}
}

func (h *handler) change(e Entry, deleted bool) {
	l := line{time.Now().UTC(), watch.Added, e.data, e.event}
	if _, known := h.known[e.name]; known {
		l.Type = watch.Modified
	}
	if h.known == nil {
		h.known = map[string]Entry{}
	}
	if h.known[e.name] = e; deleted {
		l.Type = watch.Deleted
		delete(h.known, e.name)
	}
	h.subjects.note(e.subject, deleted)
	h.follower.take(e.compact, deleted)
	// An Event takes its object's credentials at once if it can, since that may be gone when its turn comes.
	h.complete(&l, false)
	h.queue = append(h.queue, l)
	h.drain(l.At.Add(-timeline.OwnerWait))
}
