// Package recorder writes a cluster's watch streams as redacted JSON Lines.
package recorder

import (
	"bufio"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
)

type line struct {
	At     time.Time       `json:"at"`
	Type   watch.EventType `json:"type"`
	Object json.RawMessage `json:"object"`
}

// Recorder is safe for concurrent use.
type Recorder struct {
	scrubber *scrubber

	mu  sync.Mutex
	out *bufio.Writer
	err error
	// early holds the changes that came before Listed, since the first lists must lead the file.
	early       []line
	listed      bool
	start, last time.Time
}

// New starts a recording now.
func New(w io.Writer, p *policy.Policy) *Recorder {
	now := time.Now().UTC()
	return &Recorder{scrubber: newScrubber(p), out: bufio.NewWriter(w), start: now, last: now}
}

// Listed says that every first list is in.
func (r *Recorder) Listed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.early {
		r.write(l)
	}
	r.listed, r.early = true, nil
}

// Flush returns the first error that writing met.
func (r *Recorder) Flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = r.out.Flush()
	}
	return r.err
}

// Close writes the bookmark which says that nothing was missed up to that time.
func (r *Recorder) Close(watchedUntil time.Time) error {
	r.mu.Lock()
	r.write(line{watchedUntil.UTC(), watch.Bookmark, json.RawMessage(`{"apiVersion":"v1","kind":"Pod","metadata":{}}`)})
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

// Entry is one version of an object, scrubbed. Its data is nil if it is left out.
type Entry struct {
	name, version string
	data          json.RawMessage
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
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err == nil {
		h.scrubber.object(fields)
		entry.data, err = json.Marshal(fields)
	}
	if err != nil {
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
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.data == nil })
	if h.known == nil && !h.listed {
		h.known = map[string]Entry{}
		for _, e := range entries {
			h.known[e.name] = e
			h.write(line{h.start, watch.Added, e.data})
		}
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
	if e.data != nil {
		h.change(e, deleted)
	}
}

func (h *handler) change(e Entry, deleted bool) {
	l := line{time.Now().UTC(), watch.Added, e.data}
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
	if h.listed {
		h.write(l)
	} else {
		h.early = append(h.early, l)
	}
}
