package watcher

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func shop(t *testing.T) (*apitest.Server, *bus.Bus, *reader) {
	t.Parallel()
	api, b := apitest.New(t), bustest.New(t, 1)
	deployment, set := apitest.Deployment("web")
	api.Put(apitest.Node(corev1.ConditionTrue), deployment, set, apitest.Pod("a", "web"), apitest.Pod("b", "web"), apitest.Pod("c", "web"))
	return api, b, &reader{t: t, bus: b}
}

func TestCrashComesWithItsLogAndATick(t *testing.T) {
	api, b, stream := shop(t)
	api.Mux.HandleFunc("/api/v1/namespaces/shop/pods/a/log", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "previous=%t\ndial postgres://app:hunter2@db/shop\n", r.URL.Query().Has("previous"))
	})
	start(t, b, Config{Kube: api.Config}, solo).ready(t)
	if s := stream.pod("a"); !s.Listed || s.Pod.Workload.UID != "uid-web" || !s.Pod.Node.Known || s.Pod.Inventory == nil {
		t.Errorf("listed as %+v", s.Pod)
	}
	stream.synced()

	api.Put(apitest.Ended(apitest.Pod("a", "web"), 1))
	crash := stream.pod("a")
	log := stream.until("the log", func(s *snapshot.Snapshot) bool { return s.Log != nil }).Log
	if !crash.Pod.Containers[0].Ended.LogPending || log.ContainerID != "a-0" ||
		log.Text != "previous=false\ndial postgres://app:[REDACTED]@db/shop" {
		t.Errorf("end %+v, log %+v", crash.Pod.Containers[0].Ended, log)
	}
	tick := stream.until("a tick", func(s *snapshot.Snapshot) bool { return s.Tick != nil && s.At.Sub(crash.At) >= 3*time.Second })
	if tick.Tick.Alive.IsZero() || tick.Tick.Alive.After(tick.At) {
		t.Errorf("tick at %v is alive at %v", tick.At, tick.Tick.Alive)
	}
}

func TestExpiredWatchReportsWhatItMissed(t *testing.T) {
	for _, streaming := range []bool{true, false} {
		t.Run(fmt.Sprint("streaming=", streaming), func(t *testing.T) {
			api, b, stream := shop(t)
			api.NoStreaming = !streaming
			start(t, b, Config{Kube: api.Config}, solo).ready(t)
			stream.synced()
			api.Unseen(func() {
				api.Delete(apitest.Pod("a", "web"))
				api.Put(apitest.Restarted(apitest.Ended(apitest.Pod("c", "web"), 1)))
			})
			var got []string
			stream.until("the deletion", func(s *snapshot.Snapshot) bool {
				if s.Pod != nil {
					got = append(got, fmt.Sprint(s.Pod.Name, s.Pod.Containers[0].RestartCount, s.Deleted))
				}
				return s.Pod != nil && s.Deleted
			})
			if want := []string{"c1 false", "a0 true"}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestResyncAndDeletedStream(t *testing.T) {
	api, b, stream := shop(t)
	start(t, b, Config{Kube: api.Config}, solo).ready(t)
	first := stream.synced()
	if err := b.JS.DeleteStream(t.Context(), bus.SnapshotsStream); err != nil {
		t.Fatal(err)
	}
	stream.read = 0
	for _, partition := range []int{-1, 7, 0, 0} {
		if err := b.PublishResync("default", bus.Resync{Source: "all", Partition: partition}); err != nil {
			t.Fatal(err)
		}
	}
	listed := stream.until("a list", func(s *snapshot.Snapshot) bool { return s.Listed })
	if second := stream.synced(); second.Epoch != first.Epoch || second.Synced.From != listed.N || listed.N <= first.N {
		t.Errorf("first list ended at %v; the second began at %v and says %d", first.Position, listed.Position, second.Synced.From)
	}
}

func TestOverflowLeavesAGapKeepsDeletionsAndRelists(t *testing.T) {
	t.Parallel()
	api, nats := apitest.New(t), bustest.Start(t)
	b := nats.Connect(1)
	stream := &reader{t: t, bus: b}
	w := start(t, b, Config{Kube: api.Config, Buffer: 4}, solo).ready(t)
	last := stream.synced().N
	nats.Stop()
	for i := range 10 {
		api.Put(apitest.Pod(fmt.Sprint("p", i), ""))
	}
	api.Delete(apitest.Ended(apitest.Pod("p8", ""), 1))
	api.Put(apitest.Pod("x", ""), apitest.Pod("y", ""))
	apitest.Eventually(t, "the pods", func() bool { return metric(t, w, "crashfeed_watcher_pods") == 11 })
	nats.Restart()

	gaps, listed, deleted := 0, 0, ""
	stream.until("Synced", func(s *snapshot.Snapshot) bool {
		if s.N > last+1 {
			gaps++
		}
		if last = max(last, s.N); s.Pod != nil && s.Deleted {
			deleted = s.Pod.Name
		} else if s.Pod != nil && s.Listed {
			listed++
		}
		return s.Synced != nil
	})
	if merged := metric(t, w, "crashfeed_watcher_snapshots_merged_total"); gaps != 1 || listed != 11 || deleted != "p8" || merged < 8 {
		t.Errorf("%d gaps, %d pods listed, %q deleted, %v merged", gaps, listed, deleted, merged)
	}
}

func metric(t *testing.T, w running, name string) float64 {
	families, err := w.env.Metrics.(prometheus.Gatherer).Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetGauge().GetValue() + family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	return -1
}

func TestStandbyTakesOverWhenTheLeaderStops(t *testing.T) {
	api, b, stream := shop(t)
	// The Lease outlasts the test's patience unless it is released.
	leader := start(t, b, Config{Kube: api.Config, LeaseDuration: time.Hour})
	first := stream.synced()
	standby := start(t, b, Config{Kube: api.Config, LeaseDuration: 10 * time.Second}).ready(t)
	if metric(t, standby, "crashfeed_watcher_leader") != 0 || metric(t, standby, "crashfeed_watcher_pods") != 3 {
		t.Error("the standby leads, or is cold")
	}
	if err := leader.stop(); err != nil {
		t.Fatal(err)
	}
	if second := stream.synced(); second.Epoch <= first.Epoch {
		t.Errorf("epoch %d follows %d", second.Epoch, first.Epoch)
	}
}

func TestTwoClustersCannotShareAName(t *testing.T) {
	t.Parallel()
	b := bustest.New(t, 1)
	cluster := func(uid types.UID) Config {
		api := apitest.New(t)
		api.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: uid}})
		return Config{Kube: api.Config, Cluster: "prod"}
	}
	if err := start(t, b, cluster("one")).ready(t).stop(); err != nil {
		t.Fatal(err)
	}
	if err := start(t, b, cluster("two")).wait(); err == nil || !strings.Contains(err.Error(), `"prod" belongs to another cluster`) {
		t.Fatalf("got %v", err)
	}
	if err := Forget(t.Context(), b, "prod"); err != nil {
		t.Fatal(err)
	}
	start(t, b, cluster("two")).ready(t)
}

func TestMissingRights(t *testing.T) {
	for right, want := range map[string]string{
		"watch pods":    "missing RBAC right: watch pods across the cluster",
		"create leases": "missing RBAC right: create leases in namespace default",
	} {
		t.Run(right, func(t *testing.T) {
			api, b, _ := shop(t)
			api.Deny(right)
			if err := start(t, b, Config{Kube: api.Config, LeaseDuration: 3 * time.Second}).wait(); err == nil || err.Error() != want {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
}

func TestNamespaceRoleSaysWhatItCannotSee(t *testing.T) {
	api, b, stream := shop(t)
	api.Deny("list nodes", "watch nodes", "list namespaces", "watch namespaces", "get namespaces")
	other := apitest.Pod("0", "")
	other.Namespace = "elsewhere"
	api.Put(other)
	start(t, b, Config{Kube: api.Config, Namespaces: []string{"shop"}})
	pod := stream.until("a pod", func(s *snapshot.Snapshot) bool { return s.Pod != nil }).Pod
	if s := stream.synced(); pod.Name != "a" || pod.Node.Known || s.Source != "shop" || !slices.Equal(s.Synced.Unseen, []string{"nodes", "namespaces"}) {
		t.Errorf("source %s lacks %q, and first sent %+v", s.Source, s.Synced.Unseen, pod)
	}

	scan, err := ScanCluster(t.Context(), api.Config, []string{"shop"}, "c", policy.Default())
	if err != nil || scan.builder.Pods() != 3 || len(scan.Warnings()) != 2 {
		t.Errorf("scan: %+v, %v", scan, err)
	}
}

func TestPolicyReloadResendsPods(t *testing.T) {
	api, b, stream := shop(t)
	path := filepath.Join(t.TempDir(), "policy.yaml")
	write := func(content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("{}")
	live, err := policy.Open(path, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	go live.Watch(t.Context())
	start(t, b, Config{Kube: api.Config}, solo, func(env *service.Env) { env.Policy = live })
	stream.synced()
	write("ignore: [{namespaces: [shop]}]\nlabels: [pod-template-hash]")
	stream.until("an ignored pod with the label", func(s *snapshot.Snapshot) bool {
		return s.Pod != nil && s.Pod.Ignored == "ignore[0]" && s.Pod.Labels["pod-template-hash"] == apitest.Hash
	})
}

func TestCustomOwnersAreClimbed(t *testing.T) {
	api, b, stream := shop(t)
	for path, body := range map[string]string{
		"/apis/db.example/v1": `{"resources":[{"name":"shards/status","kind":"Shard"},{"name":"shards","kind":"Shard","namespaced":true}]}`,
		"/apis/db.example/v1/namespaces/shop/shards/s": `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata",` +
			`"metadata":{"name":"s","uid":"uid-s","ownerReferences":[{"apiVersion":"db.example/v1","kind":"Database","name":"orders"}]}}`,
	} {
		api.Mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, body)
		})
	}
	deployment, _ := apitest.Deployment("web")
	deployment.ObjectMeta = apitest.Meta("web", "Shard", "s")
	deployment.OwnerReferences[0].APIVersion = "db.example/v1"
	api.Put(deployment)
	start(t, b, Config{Kube: api.Config}, solo)
	pod := stream.until("two owners", func(s *snapshot.Snapshot) bool { return s.Pod != nil && len(s.Pod.Owners) == 2 }).Pod
	if pod.Workload.Name != "web" || pod.Owners[1].Name != "orders" {
		t.Errorf("chain %+v", pod.Chain)
	}
}

func TestClaimsAreAnnotatedAndCleared(t *testing.T) {
	api, b, _ := shop(t)
	patches := make(chan string, 16)
	api.Mux.HandleFunc("PATCH /api/v1/namespaces/shop/persistentvolumeclaims/data", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		patches <- string(body)
	})
	awaitPatch := func(value string) {
		apitest.Eventually(t, "a patch to "+value, func() bool {
			return len(patches) > 0 && <-patches == `{"metadata":{"annotations":{"crashfeed.io/in-use-pods":`+value+`}}}`
		})
	}
	claim, pod := &corev1.PersistentVolumeClaim{ObjectMeta: apitest.Meta("data")}, apitest.Pod("db", "")
	claim.Annotations = map[string]string{"crashfeed.io/in-use-pods": "gone"}
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	api.Put(claim, pod)
	start(t, b, Config{Kube: api.Config, AnnotateClaims: true}, solo)
	awaitPatch(`"db"`)
	api.Delete(pod)
	awaitPatch("null")
}

func TestDemoEndsAtThePresentAndPlaysOnce(t *testing.T) {
	t.Parallel()
	b := bustest.New(t, 1)
	stream, config := &reader{t: t, bus: b}, Config{Play: Demo, PlaySpeed: 1000}
	first := start(t, b, config)
	var crash *snapshot.Snapshot
	stream.until("the last panic", func(s *snapshot.Snapshot) bool {
		crash = s
		return s.Pod != nil && s.Pod.Namespace == "media" && s.Pod.Containers[0].RestartCount == 2
	})
	finished := crash.Pod.Containers[0].Previous.FinishedAt
	if age := time.Since(finished); crash.Listed || age < 0 || age > 10*time.Minute || finished.After(crash.At) {
		t.Errorf("a crash at %v was seen at %v", finished, crash.At)
	}
	stream.until("a tick after the end", func(s *snapshot.Snapshot) bool { return s.Tick != nil && time.Since(s.At) < 3*time.Second })
	if err := first.stop(); err != nil {
		t.Fatal(err)
	}

	start(t, b, config)
	again := stream.until("the same pod", func(s *snapshot.Snapshot) bool {
		return s.Epoch > crash.Epoch && s.Pod != nil && s.Pod.UID == crash.Pod.UID
	})
	if !again.Listed || !again.Pod.Created.Equal(crash.Pod.Created) || again.Pod.Containers[0].RestartCount != 2 {
		t.Errorf("after a restart: %+v", again.Pod)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for variable, config := range map[string]Config{
		"CLUSTER": {Cluster: "a.b"}, "SOURCE": {Source: "a b"}, "NAMESPACES": {Namespaces: []string{"ci-*"}},
		"LEASE_DURATION": {LeaseDuration: time.Millisecond}, "BUFFER": {Buffer: -1}, "PLAY_SPEED": {PlaySpeed: -1},
	} {
		if err := config.Validate(); err == nil || !strings.HasPrefix(err.Error(), "CRASHFEED_"+variable+":") {
			t.Errorf("%s: got %v", variable, err)
		}
	}
}
