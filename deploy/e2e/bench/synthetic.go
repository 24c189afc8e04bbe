package bench

import (
	"bufio"
	"encoding/binary"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

type object interface {
	runtime.Object
	metav1.Object
}

var wire = protobuf.NewSerializer(nil, nil)

func encodeObject(o runtime.Object) []byte {
	data, err := runtime.Encode(wire, o)
	if err != nil {
		panic(err) // Kubernetes' own types always encode.
	}
	return data
}

// synthetic stands in for the API server of a cluster that is too large to seed. It serves streaming lists and
// watches as protobuf over HTTP/2, logs and one Lease, and takes Events.
// Its resourceVersion is 1 plus the number of updates released.
type synthetic struct {
	shape
	kubeconfig string
	// crashing, if set before the first watch, gives the nodes an address and makes each update a crash in another workload.
	crashing bool

	sets     []*appsv1.ReplicaSet
	released atomic.Int64
	lease    atomic.Pointer[[]byte]
}

// crashedEvery says how many workloads there are to each one with a crashed pod, so that a list opens incidents.
const crashedEvery = 100

func startSynthetic(t testing.TB, of shape) *synthetic {
	t.Helper()
	s := &synthetic{shape: of}
	for w := range s.workloads() {
		s.sets = append(s.sets, s.replicaSet(s.deployment(w), w))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/{resource}", s.serveWatch)
	mux.HandleFunc("GET /apis/{group}/v1/{resource}", s.serveWatch)
	mux.HandleFunc("GET /api/v1/namespaces/{name}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(encodeObject(s.namespace(0))) })
	mux.HandleFunc("/apis/coordination.k8s.io/v1/namespaces/", s.serveLease)
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/pods/{pod}/log", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, logEndingIn("panic: no price for item "+r.PathValue("pod")+"\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:12 +0x1d"))
	})
	mux.HandleFunc("POST /api/v1/namespaces/{namespace}/events", func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		mux.ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	s.kubeconfig = harness.WriteFile(t, "kubeconfig", `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "`+server.URL+`", "insecure-skip-tls-verify": true}}]}`)
	return s
}

// release lets so many more updates happen. Every pod turns unready, then every pod ready again, and so on.
func (s *synthetic) release(updates int) { s.released.Add(int64(updates)) }

// update returns the pod that the update with that number changes. Each changes another workload than the last.
func (s *synthetic) update(n int) object {
	if s.crashing {
		return s.podAs((n+1)*s.perWorkload-1, failed)
	}
	w, f := n%s.workloads(), []form{unready, healthy}[n/s.pods%2]
	return s.podAs(w*s.perWorkload+n%s.pods/s.workloads(), f)
}

func (s *synthetic) listedPod(p int) object {
	if p%(crashedEvery*s.perWorkload) == 0 && !s.crashing {
		return s.podAs(p, terminated)
	}
	return s.podAs(p, healthy)
}

func (s *synthetic) listedNode(n int) object {
	node := s.node(n)
	if s.crashing {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
	}
	return node
}

// ownership is about as long as the managedFields that a real server adds to such a pod.
var ownership = []metav1.ManagedFieldsEntry{{Manager: "kubelet", FieldsV1: metav1.NewFieldsV1(strings.Repeat(" ", 3000))}}

func (s *synthetic) podAs(p int, f form) object {
	pod := s.pod(s.sets[p/s.perWorkload], p, f)
	pod.ManagedFields = ownership
	return pod
}

type collection struct {
	kind  string
	count int
	item  func(int) object
}

func (s *synthetic) collections() map[string]collection {
	return map[string]collection{
		"pods":        {"Pod", s.pods, s.listedPod},
		"nodes":       {"Node", s.nodes(), s.listedNode},
		"namespaces":  {"Namespace", s.namespaces, func(n int) object { return s.namespace(n) }},
		"deployments": {"Deployment", s.workloads(), func(w int) object { return s.deployment(w) }},
		"replicasets": {"ReplicaSet", s.workloads(), func(w int) object { return new(*s.sets[w]) }},
		"services":    {"Service", s.workloads(), func(w int) object { return s.service(w) }},
		"configmaps":  {"ConfigMap", s.workloads(), func(w int) object { return s.configMap(w) }},

		"persistentvolumeclaims": {"PersistentVolumeClaim", s.workloads(), func(w int) object { return s.claim(w) }},
		"persistentvolumes":      {"PersistentVolume", s.workloads(), func(w int) object { return s.volume(w) }},
		"storageclasses":         {"StorageClass", 1, func(int) object { return s.class() }},

		"resourcequotas": {kind: "ResourceQuota"}, "serviceaccounts": {kind: "ServiceAccount"},
		"events": {kind: "Event"}, "statefulsets": {kind: "StatefulSet"}, "daemonsets": {kind: "DaemonSet"},
		"controllerrevisions": {kind: "ControllerRevision"}, "jobs": {kind: "Job"}, "cronjobs": {kind: "CronJob"},
	}
}

// serveWatch lists the cluster as it was before any update, and goes on from there.
func (s *synthetic) serveWatch(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	c, served := s.collections()[r.PathValue("resource")]
	if !served || query.Get("watch") != "true" {
		http.NotFound(w, r)
		return
	}
	out := watchWriter{bufio.NewWriterSize(w, 64<<10)}
	version, _ := strconv.Atoi(query.Get("resourceVersion"))
	if query.Get("sendInitialEvents") == "true" {
		version = 1
		for i := 0; i < c.count && r.Context().Err() == nil; i++ {
			out.send(watch.Added, c.item(i), version)
		}
		end := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}}
		end.SetGroupVersionKind(schema.GroupVersionKind{Group: r.PathValue("group"), Version: "v1", Kind: c.kind})
		out.send(watch.Bookmark, end, version)
	}
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	until := time.Now().Add(time.Duration(seconds) * time.Second)
	for r.Context().Err() == nil && (seconds == 0 || time.Now().Before(until)) {
		if c.kind == "Pod" && version <= int(s.released.Load()) {
			out.send(watch.Modified, s.update(version-1), version+1)
			version++
			continue
		}
		_, _ = out.Flush(), http.NewResponseController(w).Flush() // A client that has gone ends the context.
		time.Sleep(20 * time.Millisecond)
	}
	_ = out.Flush()
}

type watchWriter struct{ *bufio.Writer }

func (w watchWriter) send(change watch.EventType, o object, version int) {
	o.SetResourceVersion(strconv.Itoa(version))
	frame, _ := (&metav1.WatchEvent{Type: string(change), Object: runtime.RawExtension{Raw: encodeObject(o)}}).Marshal()
	_, _ = w.Write(binary.BigEndian.AppendUint32(w.AvailableBuffer(), uint32(len(frame))))
	_, _ = w.Write(frame)
}

func (s *synthetic) serveLease(w http.ResponseWriter, r *http.Request) {
	if body, err := io.ReadAll(r.Body); err == nil && len(body) > 0 {
		s.lease.Store(&body)
	}
	if lease := s.lease.Load(); lease != nil {
		_, _ = w.Write(*lease)
	} else {
		http.NotFound(w, r)
	}
}
