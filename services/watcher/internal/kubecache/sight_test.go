package kubecache

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func TestStaleReplicaSetsSayNothingOfTheirDeployment(t *testing.T) {
	b := newBench(Options{})
	deployment, set := apitest.Deployment("web")
	deployment.Status.Replicas = 1
	set.Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Reason: failedCreate}}
	b.put(deployment, set)
	for namespace, speaks := range map[string]bool{"elsewhere": true, apitest.Namespace: false, "": false} {
		b.SetUnlisted(epoch, []snapshot.Unlisted{{Kind: KindReplicaSet, Namespace: namespace}})
		b.List(0, 1, false).Step(epoch, 10)
		if w := b.lastWorkload(); w.Lacking != speaks || (w.CreateFailure != nil) != speaks || (w.Revisions != nil) != speaks {
			t.Errorf("unlisted in %q: %+v", namespace, w)
		}
	}
}

func TestAnUnlistedCronJobIsNotDeletedWithItsLastJob(t *testing.T) {
	b := newBench(Options{})
	job := &batchv1.Job{ObjectMeta: apitest.Meta("report-1", KindCronJob, "report")}
	b.SetUnlisted(epoch, []snapshot.Unlisted{{Kind: KindCronJob}})
	b.put(job)
	b.expect(t, "workload report")
	b.remove(job)
	b.expect(t)
}

func TestPodsWaitForNoOwnerThatIsUnlistedInTheirNamespace(t *testing.T) {
	b := newBench(Options{})
	b.SetWatched(KindReplicaSet, true)
	b.SetUnlisted(epoch, []snapshot.Unlisted{{Kind: KindReplicaSet, Namespace: apitest.Namespace}})
	b.put(apitest.Pod("a", "web"))
	b.expect(t, "pod a of Deployment/")
}

func TestBoundsOfWhatWaitsAndOfWhatANodeNames(t *testing.T) {
	b := newBench(Options{})
	b.SetWatched(KindReplicaSet, true)
	for i := range maxHeld {
		if len(b.sent) > 0 {
			t.Fatalf("only %d updates waited", i)
		}
		b.put(apitest.Pod(fmt.Sprint("p", i), fmt.Sprint("d", i)))
	}
	if len(b.sent) != maxHeld {
		t.Errorf("%d of %d went on at the bound", len(b.sent), maxHeld)
	}
	b.put(apitest.Node(corev1.ConditionTrue))
	if n := b.sent[maxHeld].Node; n.Pods != maxHeld || len(n.Workloads) != maxNodeWorkloads {
		t.Errorf("the node has %d pods and names %d workloads", n.Pods, len(n.Workloads))
	}
}

func TestARolloutIsKnownWithoutItsReplicaSets(t *testing.T) {
	b := newBench(Options{})
	pod := apitest.Pod("a", "web")
	pod.Labels = map[string]string{"rollouts-pod-template-hash": apitest.Hash}
	b.put(pod)
	if w := b.sent[0].Pod.Workload; w.APIVersion != "argoproj.io/v1alpha1" || w.Kind != "Rollout" || w.Name != "web" {
		t.Errorf("the pod is under %+v", w)
	}
}
