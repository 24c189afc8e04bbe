package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestProbeExitsOneAndRecordsOnlyWhatRanAndFailed(t *testing.T) {
	// One server plays both the API server and the container.
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	defer server.Close()
	mux.HandleFunc("/api/v1/namespaces/shop/pods/web", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "web"},
			"spec": {"containers": [
				{"name": "app", "livenessProbe": {"httpGet": {"port": %d, "path": "/absent"}, "timeoutSeconds": 60},
					"env": [{"name": "PIN_SECRET", "value": "statuscode"}]},
				{"name": "waiting", "readinessProbe": {"exec": {"command": ["true"]}}}]},
			"status": {"podIP": "127.0.0.1", "containerStatuses": [{"name": "app", "state": {"running": {}}}]}}`,
			server.Listener.Addr().(*net.TCPAddr).Port)
	})
	events := make(chan string, 6)
	mux.HandleFunc("/api/v1/namespaces/shop/events", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		events <- string(body)
	})
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	content := fmt.Sprintf(`{"clusters": [{"name": "c", "cluster": {"server": %q}}],
		"contexts": [{"name": "c", "context": {"cluster": "c", "namespace": "shop"}}]}`, server.URL)
	if err := os.WriteFile(kubeconfig, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}

	root := rootCommand()
	var out strings.Builder
	root.SetOut(&out)
	root.SetArgs([]string{"probe", "web", "--kubeconfig", kubeconfig, "--context", "c", "--direct", "--record"})
	if err := root.ExecuteContext(t.Context()); !errors.Is(err, exitStatus(1)) {
		t.Fatalf("got %v, want exit status 1", err)
	}
	if !strings.Contains(out.String(), "1m0s      HTTP probe failed with statuscode: 404") {
		t.Errorf("the timeout and the output are missing from:\n%s", &out)
	}
	if len(events) != 1 || !strings.Contains(<-events, "Liveness probe failed: HTTP probe failed with [REDACTED]: 404") {
		t.Error("want one Event, about the liveness probe, with the pod's credential masked")
	}
}
