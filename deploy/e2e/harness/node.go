package harness

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeName is the node that runs every pod.
const NodeName = "node-1"

// containerLogs is the kubelet's log endpoint, which the API server calls for pods/log.
type containerLogs struct {
	// runs maps "namespace/pod" to its lastRuns.
	runs sync.Map
}

// lastRuns holds the logs of the containers in state and in lastState. One that waits has its last run's in both.
type lastRuns struct{ current, previous string }

func (l *containerLogs) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	stored, _ := l.runs.Load(r.PathValue("namespace") + "/" + r.PathValue("pod"))
	runs, _ := stored.(lastRuns)
	text := runs.current
	if r.URL.Query().Get("previous") == "true" {
		text = runs.previous
	}
	if text == "" {
		http.Error(w, fmt.Sprintf("previous terminated container %q in pod %q not found", r.PathValue("container"), r.PathValue("pod")), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, text)
}

func (k *Kube) startNode(t testing.TB) {
	t.Helper()
	k.logs = new(containerLogs)
	mux := http.NewServeMux()
	mux.Handle("GET /containerLogs/{namespace}/{pod}/{container}", k.logs)
	kubelet := httptest.NewUnstartedServer(mux)
	kubelet.Config.ErrorLog = log.New(io.Discard, "", 0) // A killed API server breaks off handshakes.
	kubelet.StartTLS()
	t.Cleanup(kubelet.Close)

	addr := kubelet.Listener.Addr().(*net.TCPAddr)
	k.Create(t, "/api/v1/nodes", &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: addr.IP.String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(addr.Port)}},
			NodeInfo:        corev1.NodeSystemInfo{BootID: "boot-1"},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastTransitionTime: metav1.Now(),
			}},
		},
	})
}
