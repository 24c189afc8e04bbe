package watcher

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func rightsTo(resources ...string) (rights []string) {
	for _, resource := range resources {
		rights = append(rights, "list "+resource, "watch "+resource)
	}
	return rights
}

// listWithout returns the objects of the next list that leaves out just that, and fails if anything is deleted on the way.
func (r *reader) listWithout(unseen ...string) (list []*snapshot.Snapshot, synced *snapshot.Synced) {
	r.t.Helper()
	end := r.until(fmt.Sprint("a list without ", unseen), func(s *snapshot.Snapshot) bool {
		if s.Deleted {
			r.t.Errorf("%s is sent as deleted", s.About())
		}
		if s.Listed {
			list = append(list, s)
		}
		return s.Synced != nil && slices.Equal(s.Synced.Unseen, unseen)
	})
	return slices.DeleteFunc(list, func(s *snapshot.Snapshot) bool { return s.N < end.Synced.From }), end.Synced
}

func objectsOf(list []*snapshot.Snapshot) (objects []string) {
	for _, s := range list {
		if s.Pod == nil {
			objects = append(objects, s.About())
		}
	}
	return objects
}

func TestRightsThatAreTakenAwayAndGivenBack(t *testing.T) {
	api, b, stream := shop(t)
	db := &appsv1.StatefulSet{ObjectMeta: apitest.Meta("db"), Spec: appsv1.StatefulSetSpec{Replicas: new(int32(0))}}
	db.Labels = map[string]string{"app.kubernetes.io/name": "db"}
	api.Put(db, apitest.Node(corev1.ConditionFalse))
	start(t, b, Config{Kube: api.Config, CommandContext: "prod"}, solo)
	whole, synced := stream.listWithout()
	if len(objectsOf(whole)) != 3 || synced.Context != "prod" || synced.Namespaces != nil {
		t.Fatalf("listed %q, %+v", objectsOf(whole), synced)
	}

	api.Deny(rightsTo("nodes", "replicasets", "deployments", "statefulsets")...)
	api.Cut()
	list, synced := stream.listWithout("nodes", "replicasets", "deployments", "statefulsets")
	if got := objectsOf(list); got != nil || len(list) != 3 || synced.Unlisted[3] != (snapshot.Unlisted{Kind: "StatefulSet"}) {
		t.Errorf("listed %q among %d, without %v", got, len(list), synced.Unlisted)
	}
	member := apitest.Pod("db-0", "")
	member.ObjectMeta = apitest.Meta("db-0", "StatefulSet", "db")
	api.Put(apitest.Ended(member, 1), apitest.Ended(apitest.Pod("new-0", "new"), 1))
	if pod := stream.pod("db-0").Pod; pod.Workload.UID != "uid-db" || pod.Labels["app.kubernetes.io/name"] != "db" || pod.Node.Known || pod.Node.Down {
		t.Errorf("a pod of a StatefulSet that is out of sight: %+v, on %+v", pod.Chain, pod.Node)
	}
	if w := stream.pod("new-0").Pod.Workload; w.Kind != "Deployment" || w.Name != "new" {
		t.Errorf("a new Deployment's pod is under %+v", w)
	}

	api.AllowAll()
	if list, _ := stream.listWithout(); !slices.Equal(objectsOf(list), objectsOf(whole)) {
		t.Errorf("in the end it listed %q, want %q", objectsOf(list), objectsOf(whole))
	}
}

func TestAListThatFailsHoldsUpNoOther(t *testing.T) {
	api, b, stream := shop(t)
	api.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		fails := strings.HasSuffix(r.URL.Path, "/deployments") || strings.Contains(r.URL.Path, "v1/namespaces")
		if fails {
			http.Error(w, "broken", http.StatusInternalServerError)
		}
		return fails
	})
	start(t, b, Config{Kube: api.Config}, solo)
	if list, _ := stream.listWithout("namespaces", "deployments"); !slices.Contains(objectsOf(list), "Deployment shop/web") {
		t.Errorf("listed %q", objectsOf(list))
	}
	api.Intercept(nil)
	stream.listWithout()
}

func TestAJobThatCannotBeSeenStaysUnderItsCronJob(t *testing.T) {
	minutes := time.Now().Unix() / 60
	for name, c := range map[string]struct {
		denied []string
		want   map[string]string
	}{
		"jobs": {[]string{"jobs"}, map[string]string{
			fmt.Sprint("report-", minutes): "CronJob", fmt.Sprint("other-", minutes): "Job", "report-20260301": "Job"}},
		"both": {[]string{"jobs", "cronjobs"}, map[string]string{fmt.Sprint("other-", minutes): "CronJob", "report-20260301": "Job"}},
	} {
		t.Run(name, func(t *testing.T) {
			api, b, stream := shop(t)
			put := func(job, suffix string) {
				pod := apitest.Pod(job+suffix, "")
				pod.ObjectMeta = apitest.Meta(pod.Name, "Job", job)
				api.Put(pod)
			}
			api.Put(&batchv1.CronJob{ObjectMeta: apitest.Meta("report")})
			for job := range c.want {
				put(job, "-x")
			}
			api.Deny(rightsTo(c.denied...)...)
			start(t, b, Config{Kube: api.Config}, solo)
			list, _ := stream.listWithout(c.denied...)
			for job, want := range c.want {
				i := slices.IndexFunc(list, func(s *snapshot.Snapshot) bool { return s.Pod != nil && s.Pod.Name == job+"-x" })
				if got := list[i].Pod.Workload; got.Kind != want {
					t.Errorf("Job %s is under %+v", job, got)
				}
			}
			next := fmt.Sprint("report-", minutes+1)
			put(next, "-y")
			if got := stream.pod(next + "-y").Pod.Workload; got.Kind != "CronJob" || got.Name != "report" {
				t.Errorf("the next run is under %+v", got)
			}
		})
	}
}

func TestPodsRefusedInOneNamespaceBlindNoOther(t *testing.T) {
	for _, when := range []string{"at start", "later"} {
		t.Run(when, func(t *testing.T) {
			api, b, stream := shop(t)
			if when == "at start" {
				api.Deny(rightsTo("pods in billing")...)
			}
			w := start(t, b, Config{Kube: api.Config, Namespaces: []string{"shop", "billing"}}, solo).ready(t)
			if when == "later" {
				api.Deny(rightsTo("pods in billing")...)
				api.Cut()
			}
			_, synced := stream.listWithout("pods in billing")
			if !slices.Equal(synced.Unlisted, []snapshot.Unlisted{{Kind: "Pod", Namespace: "billing"}}) ||
				!slices.Equal(synced.Namespaces, []string{"billing", "shop"}) {
				t.Errorf("got %+v", synced)
			}
			lost := time.Now()
			tick := stream.until("proof of life", func(s *snapshot.Snapshot) bool { return s.Tick != nil && s.Tick.Alive.After(lost) }).Tick
			if tick.Problem != "missing RBAC right: list pods in namespace billing" || w.env.Health.Ready() != nil {
				t.Errorf("the problem is %q, and readiness %v", tick.Problem, w.env.Health.Ready())
			}
			api.AllowAll()
			stream.listWithout()
		})
	}
}

func TestAnOptionalRightOnlyAddsFacts(t *testing.T) {
	api, b, stream := shop(t)
	api.Deny(rightsTo("persistentvolumes", "storageclasses", "resourcequotas", "serviceaccounts")...)
	pod := apitest.Pod("db", "")
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	api.Put(pod)
	start(t, b, Config{Kube: api.Config}, solo)
	if _, synced := stream.listWithout(); synced.Unlisted != nil {
		t.Errorf("it reports that it lacks %v", synced.Unlisted)
	}
	api.Put(&corev1.PersistentVolumeClaim{
		ObjectMeta: apitest.Meta("data"), Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("fast")},
		Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending},
	})
	claim := stream.until("the pod with its claim", func(s *snapshot.Snapshot) bool {
		return s.Pod != nil && s.Pod.Supply != nil && s.Pod.Supply.Claims[0].Presence == snapshot.Exists
	}).Pod.Supply.Claims[0]
	if claim.Class != "fast" || claim.ClassPresence != snapshot.Unknown {
		t.Errorf("a claim whose class may not be listed: %+v", claim)
	}
}
