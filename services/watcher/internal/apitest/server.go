// Package apitest is a small Kubernetes API server on loopback, for tests. It speaks JSON.
package apitest

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// Object is any that kube.Scheme knows.
type Object interface {
	runtime.Object
	metav1.Object
}

type key struct{ resource, namespace, name string }

type change struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
	key    key
}

// Server stores objects and serves lists and watches of them. Its fields are set before the first request.
type Server struct {
	Config *rest.Config
	// Mux takes the requests that a test answers itself.
	Mux *http.ServeMux
	// NoStreaming refuses streamed lists, as older servers do.
	NoStreaming bool
	// NoBookmarks leaves out the bookmark that ends a streamed list, as some proxies do.
	NoBookmarks bool
	server      *httptest.Server
	intercept   atomic.Pointer[Interceptor]

	mu      sync.Mutex
	objects map[key]Object
	// history's length is the resourceVersion, and watches from before expired get a 410.
	history []change
	expired int
	changed chan struct{}
	denied  map[string]bool
	// Watches of an earlier era hang in silence.
	era    int
	paused bool
}

// New starts a server that ends with the test.
func New(t testing.TB) *Server {
	s := &Server{
		Mux: http.NewServeMux(), objects: map[key]Object{}, history: make([]change, 1),
		changed: make(chan struct{}), denied: map[string]bool{},
	}
	s.Mux.HandleFunc("/", s.serve)
	s.server = httptest.NewServer(s)
	t.Cleanup(func() {
		s.Cut()
		s.server.Close()
	})
	s.Config = &rest.Config{Host: s.server.URL, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
	return s
}

func (s *Server) edit(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Put creates or replaces copies of the objects.
func (s *Server) Put(objects ...Object) {
	for _, object := range objects {
		s.edit(func() { s.store(object, false) })
	}
}

// Delete removes an object, whose last state it is given.
func (s *Server) Delete(object Object) { s.edit(func() { s.store(object, true) }) }

func (s *Server) store(object Object, deleted bool) Object {
	object = object.DeepCopyObject().(Object)
	kinds, _, _ := kube.Scheme.ObjectKinds(object)
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	object.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	c := change{watch.Modified, object, key{resourceOf(kinds[0]), object.GetNamespace(), object.GetName()}}
	if s.objects[c.key] == nil {
		c.Type = watch.Added
	}
	if s.objects[c.key] = object; deleted {
		c.Type = watch.Deleted
		delete(s.objects, c.key)
	}
	s.history = append(s.history, c)
	return object
}

func resourceOf(kind schema.GroupVersionKind) string {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural.Resource
}

var route = regexp.MustCompile(`^/apis?/((?:\w[\w.]*/)?v1)(?:/namespaces/([^/]+))?/([a-z]+)(?:/([^/]+))?$`)

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	parts := route.FindStringSubmatch(r.URL.Path)
	if parts == nil {
		http.NotFound(w, r)
		return
	}
	at := key{parts[3], parts[2], parts[4]}
	verb := map[string]string{http.MethodGet: "get", http.MethodPost: "create", http.MethodPut: "update"}[r.Method]
	switch {
	case r.URL.Query().Has("watch"):
		verb = "watch"
	case verb == "get" && at.name == "":
		verb = "list"
	}
	s.mu.Lock()
	right := verb + " " + at.resource
	denied, object := s.denied[right] || s.denied[right+" in "+at.namespace], s.objects[at]
	s.mu.Unlock()
	switch {
	case denied:
		fail(w, apierrors.NewForbidden(schema.GroupResource{Resource: at.resource}, at.name, io.EOF))
	case verb == "watch":
		s.watch(w, r, at, parts[1])
	case verb == "list":
		s.list(w, r, at)
	case verb != "get":
		s.write(w, r, at)
	case object == nil:
		fail(w, apierrors.NewNotFound(schema.GroupResource{Resource: at.resource}, at.name))
	default:
		_ = json.NewEncoder(w).Encode(object)
	}
}

func status(err *apierrors.StatusError) *metav1.Status {
	err.ErrStatus.APIVersion, err.ErrStatus.Kind = "v1", "Status"
	return &err.ErrStatus
}

func fail(w http.ResponseWriter, err *apierrors.StatusError) {
	w.WriteHeader(int(err.ErrStatus.Code))
	_ = json.NewEncoder(w).Encode(status(err))
}

func (s *Server) write(w http.ResponseWriter, r *http.Request, at key) {
	body, _ := io.ReadAll(r.Body)
	decoded, _, err := kube.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		fail(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	object := decoded.(Object)
	at.name = object.GetName()
	s.edit(func() {
		if old := s.objects[at]; old != nil && old.GetResourceVersion() != object.GetResourceVersion() {
			fail(w, apierrors.NewConflict(schema.GroupResource{Resource: at.resource}, at.name, io.EOF))
			return
		}
		_ = json.NewEncoder(w).Encode(s.store(object, false))
	})
}

func (k key) covers(other key) bool {
	return k.resource == other.resource && (k.namespace == "" || k.namespace == other.namespace)
}

func (s *Server) matching(scope key) (objects []Object, version int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range slices.SortedFunc(maps.Keys(s.objects), func(a, b key) int { return strings.Compare(a.namespace+a.name, b.namespace+b.name) }) {
		if scope.covers(k) {
			objects = append(objects, s.objects[k])
		}
	}
	return objects, len(s.history)
}

// list gives pages of two, whatever the limit.
func (s *Server) list(w http.ResponseWriter, r *http.Request, scope key) {
	objects, version := s.matching(scope)
	if name, ok := strings.CutPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name="); ok {
		objects = slices.DeleteFunc(objects, func(o Object) bool { return o.GetName() != name })
	}
	from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	page := struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []Object        `json:"items"`
	}{metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}, objects[min(from, len(objects)):]}
	if len(page.Items) > 2 {
		page.Items, page.Metadata.Continue = page.Items[:2], strconv.Itoa(from+2)
	}
	_ = json.NewEncoder(w).Encode(page)
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request, scope key, groupVersion string) {
	query, out := r.URL.Query(), json.NewEncoder(w)
	next, _ := strconv.Atoi(query.Get("resourceVersion"))
	if query.Has("sendInitialEvents") {
		if s.NoStreaming {
			fail(w, apierrors.NewBadRequest("sendInitialEvents is forbidden"))
			return
		}
		var objects []Object
		objects, next = s.matching(scope)
		for _, object := range objects {
			_ = out.Encode(change{Type: watch.Added, Object: object})
		}
		if !s.NoBookmarks {
			_ = out.Encode(change{Type: watch.Bookmark, Object: endOfList(scope, groupVersion, next)})
		}
	}
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	timeout := time.After(time.Duration(seconds) * time.Second)
	s.mu.Lock()
	era := s.era
	s.mu.Unlock()
	for {
		s.mu.Lock()
		pending, changed, expired, paused, silent := s.history[min(next, len(s.history)):], s.changed, next < s.expired, s.paused, era != s.era
		s.mu.Unlock()
		switch {
		case silent:
			timeout = nil
		case paused:
		case expired:
			_ = out.Encode(change{Type: watch.Error, Object: status(apierrors.NewResourceExpired("too old"))})
			return
		default:
			for _, c := range pending {
				if next++; scope.covers(c.key) {
					_ = out.Encode(c)
				}
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}

func endOfList(scope key, groupVersion string, version int) runtime.Object {
	bookmark := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: strconv.Itoa(version), Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
	}}
	for kind := range kube.Scheme.AllKnownTypes() {
		if kind.GroupVersion().String() == groupVersion && resourceOf(kind) == scope.resource {
			bookmark.SetGroupVersionKind(kind)
		}
	}
	return bookmark
}
