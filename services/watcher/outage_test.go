package watcher

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/sender"
)

func hangUp(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }

func kubeSystem(uid types.UID) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: uid}}
}

// hastened makes ten seconds pass for the tasks in each real one.
func hastened(env *service.Env) {
	began := time.Now()
	env.Health.Clock = func() time.Time { return began.Add(10 * time.Since(began)) }
}

func TestAnAddressThatAcceptsAndCloses(t *testing.T) {
	const reason = "closes them with no answer"
	api, b, stream := shop(t)
	api.Intercept(hangUp)
	w := start(t, b, Config{Kube: api.Config}, solo, hastened)
	note := stream.until("a note", func(s *snapshot.Snapshot) bool {
		return s.Unsynced != nil && strings.Contains(s.Unsynced.Problem, reason)
	})
	if err := w.env.Health.Ready(); note.Unsynced.For <= 0 || note.At.IsZero() || err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("the note is %+v, and readiness %v", note.Unsynced, err)
	}
	apitest.Eventually(t, "a stuck task", func() bool { return metric(t, w, "crashfeed_stuck_tasks") > 0 })
	if err := w.env.Health.Alive(); err != nil {
		t.Errorf("a restart would mend nothing, and yet: %v", err)
	}

	api.Intercept(nil)
	stream.synced()
	// A watch that is cut in its first second is followed by a list.
	stream.until("a tick", func(s *snapshot.Snapshot) bool { return s.Tick != nil })
	w.ready(t)
	api.Intercept(hangUp)
	api.Cut()
	stream.until("a tick with the reason", func(s *snapshot.Snapshot) bool { return s.Tick != nil && strings.Contains(s.Tick.Problem, reason) })
	if w.env.Health.Ready() == nil {
		t.Error("it is ready")
	}
	crashed := apitest.Ended(apitest.Pod("a", "web"), 1)
	api.Put(crashed, apitest.Restarted(crashed))
	api.Intercept(nil)
	if stream.pod("a").Pod.Containers[0].Ended == nil {
		t.Error("the watch did not go on where it was")
	}
}

func TestALeaderThatLosesItsLeaseSaysWhy(t *testing.T) {
	api, b, stream := shop(t)
	start(t, b, Config{Kube: api.Config, LeaseDuration: 3 * time.Second})
	stream.synced()
	api.Deny("update leases")
	stream.until("the reason", func(s *snapshot.Snapshot) bool {
		return s.Unsynced != nil && s.Unsynced.Problem == "missing RBAC right: update leases in namespace default"
	})
}

func TestAProxyThatDropsBookmarks(t *testing.T) {
	api, b, stream := shop(t)
	api.NoBookmarks = true
	start(t, b, Config{Kube: api.Config}, solo)
	// New Events keep their own streamed list from ever going quiet.
	go func() {
		for i := 0; t.Context().Err() == nil; i++ {
			api.Put(apitest.Warning("Pod", "a", fmt.Sprint("Reason", i)))
			time.Sleep(time.Second)
		}
	}()
	if first := stream.synced(); first.Synced.Unlisted != nil {
		t.Errorf("the first list lacks %v", first.Synced.Unlisted)
	}
}

func TestARestoreOfEtcdIsFollowedByAList(t *testing.T) {
	api, b, stream := shop(t)
	restore := api.Backup()
	api.Put(apitest.Ended(apitest.Pod("a", "web"), 1), apitest.Pod("since", ""))
	start(t, b, Config{Kube: api.Config}, solo)
	stream.synced()
	restore()
	if pod := stream.pod("a").Pod; !pod.Containers[0].Running || pod.ResourceVersion != 0 {
		t.Errorf("the restored pod has version %d and %+v", pod.ResourceVersion, pod.Containers[0])
	}
	if !stream.pod("since").Deleted {
		t.Error("a pod that the backup lacks is still there")
	}
}

func TestATunnelThatIsSwitchedToAnotherCluster(t *testing.T) {
	api, b, stream := shop(t)
	api.Put(kubeSystem("one"))
	other := apitest.New(t)
	other.Put(kubeSystem("two"))
	for i := range 20 {
		other.Put(apitest.Pod(fmt.Sprint("foreign-", i), ""))
	}
	start(t, b, Config{Kube: api.Config}, solo)
	stream.synced()
	unmoved := func(s *snapshot.Snapshot) {
		if s.Deleted || s.Pod != nil && strings.HasPrefix(s.Pod.Name, "foreign") {
			t.Fatalf("sent %s, deleted: %t", s.About(), s.Deleted)
		}
	}
	api.Intercept(func(w http.ResponseWriter, r *http.Request) bool { other.ServeHTTP(w, r); return true })
	api.Cut()
	stream.until("the reason", func(s *snapshot.Snapshot) bool {
		unmoved(s)
		return s.Tick != nil && strings.Contains(s.Tick.Problem, "another cluster")
	})
	api.Intercept(nil)
	api.Put(apitest.Pod("back", ""))
	stream.until("the first cluster", func(s *snapshot.Snapshot) bool { unmoved(s); return s.Pod != nil && s.Pod.Name == "back" })
}

func TestADataDirectoryIsNotTakenOver(t *testing.T) {
	t.Parallel()
	b := bustest.New(t, 1)
	cluster := func(uid types.UID) Config {
		api := apitest.New(t)
		api.Put(kubeSystem(uid))
		return Config{Kube: api.Config}
	}
	if err := start(t, b, cluster("one"), solo).ready(t).stop(); err != nil {
		t.Fatal(err)
	}
	second := cluster("two")
	if err := start(t, b, second, solo).wait(); err == nil || !strings.Contains(err.Error(), "another cluster (UID one, and this one's is two)") {
		t.Errorf("got %v", err)
	}
	second.Identified = func(identity kube.Identity) error { return errors.New(identity.UID()) }
	if err := start(t, b, second, solo).wait(); err == nil || err.Error() != "two" {
		t.Errorf("the caller's own check gave %v", err)
	}
	if clusters, err := Clusters(t.Context(), b); err != nil || len(clusters) != 1 || clusters["default"].UID() != "one" {
		t.Errorf("got %v, %v", clusters, err)
	}
}

func TestAHungBuilderFailsHealthz(t *testing.T) {
	api, b, _ := shop(t)
	env := service.NewEnv(slog.New(slog.DiscardHandler))
	hastened(&env)
	f := &sender.Sender{Cluster: "c", Source: "all", Bus: b, Health: env.Health, Log: env.Log}
	c, err := newCluster(t.Context(), Config{Kube: api.Config}, env, f)
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = c.follow(t.Context()) }()
	<-c.settled
	f.Do(func(*kubecache.Builder, time.Time) {
		apitest.Eventually(t, "/healthz to fail", func() bool { return strings.Contains(fmt.Sprint(env.Health.Alive()), "building snapshots") })
	})
	apitest.Eventually(t, "/healthz to pass", func() bool { return env.Health.Alive() == nil })
}
