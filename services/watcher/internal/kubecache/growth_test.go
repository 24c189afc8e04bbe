//go:build unix

package kubecache

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/growthtest"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

// live gives a Builder one change at a time, as a watch does.
type live struct {
	*Builder
	now time.Time
}

func (l *live) take(deleted bool, objects ...runtime.Object) {
	for _, o := range objects {
		l.now = l.now.Add(time.Millisecond)
		l.Take(l.now, l.compactor.Compact(o), deleted)
		l.Release(l.now, l.now)
	}
}

func BenchmarkGrowth(b *testing.B) {
	growthtest.Compare(b, "Jobs of a CronJob", 500, keptJobs)
	growthtest.Compare(b, "Services in a namespace", 200, crashesAmongServices)
	growthtest.Compare(b, "nodes and an unschedulable pod", 500, nodesAndARefusedPod)
	growthtest.Compare(b, "Events on five pods", 10_000, floodOfEvents)
}

// keptJobs runs each Job with its pod, fails every tenth, and deletes them all at the end.
func keptJobs(_ *testing.B, jobs int) func() {
	l := &live{loaded(0, 1), epoch}
	l.take(false, nightly())
	return func() {
		for i := range jobs {
			job := runOfNightly(i, i)
			pod := apitest.Pod(job.Name+"-x", "")
			pod.ObjectMeta = apitest.Meta(pod.Name, "Job", job.Name)
			l.take(false, job, pod, apitest.Ended(pod, 0), endedRun(job, i%10 == 0))
			if i%10 == 0 {
				l.take(false, apitest.Warning("Job", job.Name, "BackoffLimitExceeded"))
			}
		}
		for i := range jobs {
			job := runOfNightly(i, i)
			l.take(true, job, &corev1.Pod{ObjectMeta: apitest.Meta(job.Name+"-x", "Job", job.Name)})
		}
	}
}

// crashesAmongServices has the pod behind each Service crash, with a log that names another Service.
func crashesAmongServices(b *testing.B, services int) func() {
	l := &live{loaded(services, 1), epoch}
	return func() {
		for i := range services {
			l.take(false, apitest.Ended(typicalPod(i, 1), 1))
			if l.dependency(apitest.Namespace, fmt.Sprintf("FATAL dial tcp checkout-%06d:80: connect: connection refused", (i+1)%services)) == nil {
				b.Fatal("the Service was not found")
			}
		}
	}
}

// nodesAndARefusedPod has each node join, be cordoned and go, in the order of their names, which is the costliest.
func nodesAndARefusedPod(_ *testing.B, nodes int) func() {
	l, pod := &live{loaded(0, 1), epoch}, refusedPod()
	pod.Spec.NodeSelector = map[string]string{"disk": "ssd"}
	l.take(false, pod)
	node := func(i int, cordoned bool) *corev1.Node {
		n := worker(fmt.Sprintf("worker-%05d", i), map[string]string{"zone": fmt.Sprint(i % 3)})
		n.Spec.Unschedulable = cordoned
		return n
	}
	return func() {
		for i := range nodes {
			l.take(false, node(i, false))
		}
		for i := range nodes {
			l.take(false, node(i, true))
			l.take(true, node(i, true))
		}
	}
}

// floodOfEvents is 1,000 a second, each with a name and a message of its own.
func floodOfEvents(_ *testing.B, events int) func() {
	const pods = 5
	l := &live{loaded(pods, pods), epoch}
	var about [pods]corev1.ObjectReference
	for i := range about {
		pod := typicalPod(i, pods)
		about[i] = corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
	}
	return func() {
		for i := range events {
			e := apitest.Warning("Pod", fmt.Sprint(i), "Unhealthy")
			e.InvolvedObject, e.LastTimestamp = about[i%pods], metav1.NewTime(l.now)
			e.Message = fmt.Sprint("Readiness probe failed: request ", i, " timed out")
			l.take(false, e)
		}
	}
}
