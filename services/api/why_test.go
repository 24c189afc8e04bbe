package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/inventory/describe"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// pod adds one to the inventory. Its workload is its name up to the first dash, and with restarts it is in a crash loop.
func (w *world) pod(path string, age time.Duration, restarts int32, ignored string) {
	namespace, name, _ := strings.Cut(path, "/")
	workload, _, _ := strings.Cut(name, "-")
	status := corev1.ContainerStatus{Name: "app", Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	if restarts > 0 {
		status = corev1.ContainerStatus{Name: "app", RestartCount: restarts, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}
	}
	object := &corev1.Pod{
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "app", Image: workload + ":1.9.0", Ports: []corev1.ContainerPort{{ContainerPort: 8080}}}},
			Volumes:    []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: workload + "-data"}}}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.0.0.7", ContainerStatuses: []corev1.ContainerStatus{status}},
	}
	object.Labels = map[string]string{"app": workload}
	w.commit(partitionOf(namespace), inventory.Put("prod", &snapshot.Listing{
		Namespace: namespace, Name: name, UID: "uid-" + name, Created: ago(age), Node: "node-" + namespace,
		Workload: deployment(workload), Ignored: ignored, Inventory: describe.Pod(object, nil),
	}))
}

func TestPodsAndClaims(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start(api.Config{})
	equal(t, "totals at first", get[client.List[client.Pod]](r, "pods").Total+get[client.List[client.Claim]](r, "claims").Total, 0)
	w.pod("shop/cart-a", time.Hour, 4, "")
	w.pod("shop/cart-b", time.Minute, 0, "")
	w.pod("data/db-0", 2*time.Hour, 1, "")
	for query, want := range map[string]string{
		"": "cart-b cart-a db-0", "sort=-restarts": "cart-a db-0 cart-b", "namespace=data": "db-0", "cluster=edge": "", "node=node-data": "db-0",
		"status=Running": "cart-b", "workload=cart": "cart-b cart-a", "labelSelector=app!=cart": "db-0", "name=cart-a": "cart-a",
	} {
		equal(t, "pods?"+query, each(pages[client.Pod](r, "pods?limit=2&"+query), func(p client.Pod) string { return p.Name }), strings.Fields(want))
	}
	equal(t, "claims", pages[client.Claim](r, "claims?namespace=shop"),
		[]client.Claim{{Cluster: "prod", Namespace: "shop", Name: "cart-data", Pods: []string{"cart-a", "cart-b"}}})
}

func TestWhy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.source(false)
	w.pod("shop/cart-a", time.Hour, 4, "")
	w.pod("shop/calm-a", time.Hour, 0, "")
	w.pod("ci/runner-a", time.Hour, 2, "ignore[0]")
	cart, old := incident("shop/cart", event.OOMKilled, time.Hour), incident("shop/old", event.AbnormalExit, 2*time.Hour)
	opened := w.open(cart)
	w.crash(cart, "cart-gone", time.Hour)
	w.deliver(opened, "chat", client.Retrying, "500")
	w.deliver(opened, "chat", client.Delivered, "")
	w.deliver(opened, "pager", client.Silenced, "silence s1")
	w.open(old)
	w.resolve(old, time.Hour)
	put(w, "shop", store.Verdicts, "web", &record.Verdicts{
		Cluster: "prod", Namespace: "shop", Workload: deployment("web"),
		Recent: []record.Verdict{{At: ago(0), Pod: "web-7d9f-x2k", Seen: "exit 143", Rule: "an end that was asked for"}},
	}, record.VerdictsPrefix("shop", "web")+"web")
	r := w.start(api.Config{})
	decode[client.Silence](t, r.do("POST silences", silenceBody), http.StatusCreated)
	why := func(path string) client.Why {
		namespace, name, _ := strings.Cut(path, "/")
		return get[client.Why](r, fmt.Sprintf("why?namespace=%s&name=%s", namespace, name))
	}

	const told = "An incident is open for OOMKilled. Told: chat. Not told: pager (silenced: silence s1)."
	const routine = "No incident is open. Last seen: exit 143. Rule: an end that was asked for."
	for path, want := range map[string]string{
		"shop/cart": told, "shop/cart-a": told, "shop/cart-gone": told, "shop/web": routine, "shop/web-7d9f-x2k": routine,
		"shop/old":       "Its last incident, for AbnormalExit, ended as recovered. Nobody was told, because no sink is set up.",
		"ci/runner":      "Nobody is told, because it is ignored by ignore[0].",
		"shop/calm":      "Nothing has happened to it that counts as a failure.",
		"shop/web-other": "Nothing is known",
		"data/cart":      "Nothing is known",
		"/cart":          told, "/deploy/cart": told, "/shop/cart": told, "/shop/pod/cart-a": told, "shop/sts/cart": "Nothing is known", "/node-9": "Nothing is known",
	} {
		if got := why(path).Answer; !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	found := why("shop/cart").Workloads[0]
	equal(t, "pods, deliveries and silences", []int{len(found.Pods), len(found.Incidents[0].Deliveries), len(found.Incidents[0].Silences)}, []int{1, 3, 1})
	decode[client.Silence](t, r.do("POST silences", `{"match": {"workloads": ["old"]}, "duration": "1h", "author": "ops"}`), http.StatusCreated)
	equal(t, "silences on an incident that ended before them", why("shop/old").Workloads[0].Incidents[0].Silences, nil)

	w.source(true)
	r = w.start(api.Config{})
	if blind := why("shop/calm"); !strings.Contains(blind.Answer, "crashfeed is blind") || len(blind.Problems) != 1 {
		t.Errorf("while blind: %+v", blind)
	}
}
