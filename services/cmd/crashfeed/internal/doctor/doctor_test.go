package doctor

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/datadir"
	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// expect compares each finding with a result and a piece of its detail, as "failed: piece".
func expect(t *testing.T, got []Finding, want ...string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %+v, want %q", got, want)
	}
	for i, finding := range got {
		if result, piece, _ := strings.Cut(want[i], ": "); string(finding.Result) != result || !strings.Contains(finding.Detail, piece) {
			t.Errorf("got %+v, want %q", finding, want[i])
		}
	}
}

func TestRBACNamesWhatIsMissing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authorizationv1.SelfSubjectAccessReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		asked := review.Spec.ResourceAttributes
		review.Status.Allowed = asked.Namespace != "bank" || asked.Resource != "pods" || asked.Verb == "list"
		review.Status.Allowed = review.Status.Allowed && (asked.Namespace != "lab" || asked.Resource != "resourcequotas")
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer server.Close()
	target := &kube.Target{Config: &rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}, Namespace: "ops"}
	expect(t, RBAC(t.Context(), target, nil), "ok: grants")
	expect(t, RBAC(t.Context(), target, []string{"shop", "bank"}), "failed: watch pods in namespace bank", "warning: get pods/log in namespace bank")
	expect(t, RBAC(t.Context(), target, []string{"lab"}), `warning: quota is raised. To grant it, add {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]} to a Role`)
}

func TestNATSIsOnlyRead(t *testing.T) {
	server := bustest.Start(t)
	expect(t, NATS(t.Context(), bus.Config{URL: server.URL}), "ok: JetStream", "ok: does not exist", "ok: does not exist")
	expect(t, NATS(t.Context(), bus.Config{URL: server.URL, Precreated: true}), "ok: JetStream", "failed: not found", "failed: not found")
	server.Connect(4)
	expect(t, NATS(t.Context(), bus.Config{URL: server.URL, Partitions: 4}), "ok: JetStream", "ok: SNAPSHOTS holds 0", "ok: EVENTS holds 0")
	expect(t, NATS(t.Context(), bus.Config{URL: server.URL}), "ok: JetStream", "failed: has 4 partitions", "failed: has 4 partitions")
}

func TestRedisProblemsFailAndWarningsDoNot(t *testing.T) {
	expect(t, Redis(t.Context(), store.RedisConfig{}), "skipped: CRASHFEED_REDIS_URL")
	expect(t, judgeRedis([]store.Server{
		{Version: "7.0.1", EvictionPolicy: "noeviction", Warnings: []string{"no AOF"}},
		{EvictionPolicy: "allkeys-lru", Problems: []string{"evicts"}},
		{EvictionPolicy: "volatile-lru"},
	}), "ok: 7.0.1 with maxmemory-policy noeviction", "warning: no AOF", "failed: evicts", "warning: volatile-lru")
}

func TestSinksNameAMissingSecret(t *testing.T) {
	expect(t, Sinks("", emitter.Config{}), "warning: no sink")
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte(`sinks: [{name: out, type: stdout}, {name: ops, type: webhook, url: "${DOCTOR_UNSET}"}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, Sinks(path, emitter.Config{}), "ok: out", "failed: DOCTOR_UNSET")
}

func TestClusterNamesAMisspeltNamespaceAndAnotherClustersDirectory(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/api/v1/namespaces":
			_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"NamespaceList","items":[{"metadata":{"name":"bank"}},{"metadata":{"name":"shop"}}]}`)
		case "/api/v1/namespaces/kube-system", "/api/v1/namespaces/shop":
			_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"Namespace","metadata":{"uid":"b"}}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	target, dir := &kube.Target{Config: &rest.Config{Host: server.URL}, Namespace: "shop"}, t.TempDir()
	_, err := datadir.Claim(t.Context(), dir, datadir.Cluster{Identity: kube.Identity{"kube-system": "a"}}, "default/all")
	if err := errors.Join(err, os.Mkdir(filepath.Join(dir, datadir.NATSDir), 0o700)); err != nil {
		t.Fatal(err)
	}
	expect(t, Cluster(t.Context(), target, []string{"shop", "shpo"}, dir), "ok: UID b", `failed: did you mean "shop"`, "failed: another cluster")
}
