package kubecache

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/heaptest"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func TestTheHeapThatAPodTakesWithItsShareOfItsWorkload(t *testing.T) {
	const pods = 1000
	for _, c := range []struct{ perWorkload, mostBytes int }{{1, 4200}, {10, 850}} {
		loaded(1, 1) // The first use of each packed type compiles its codec.
		before := heaptest.Live()
		b := loaded(pods, c.perWorkload)
		b.List(0, 1, true).Step(epoch, 10*pods)
		b.Release(epoch.Add(time.Hour), epoch)
		if got := (heaptest.Live() - before) / pods; got > c.mostBytes {
			t.Errorf("among %d in a workload, a pod takes %d bytes; want at most %d", c.perWorkload, got, c.mostBytes)
		} else {
			t.Logf("among %d in a workload, a pod takes %d bytes", c.perWorkload, got)
		}
		runtime.KeepAlive(b)
	}
}

func TestWhatPodsShareGoesWithTheLastOfThem(t *testing.T) {
	b, now := loaded(3, 3), epoch
	b.options.ClaimChanged = func(string, string) {}
	// Each round brings pods with a template, labels, a claim and a node of their own, to a ReplicaSet that stays.
	churn := func(from, rounds int) int {
		for round := from; round < from+rounds; round++ {
			own := fmt.Sprint("round-", round)
			for _, deleted := range []bool{false, true} {
				for i := range 2 {
					pod := typicalPod(i, 3)
					pod.Name, pod.UID = fmt.Sprint(own, "-", i), apitest.Meta(fmt.Sprint(own, "-", i)).UID
					pod.Labels["version"], pod.Spec.Containers[0].Image, pod.Spec.NodeName = own, own, own
					pod.Spec.Volumes = []corev1.Volume{{Name: "data"}}
					pod.Spec.Volumes[0].PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: own}
					b.Take(now, b.compactor.Compact(pod), deleted)
				}
			}
		}
		now = now.Add(time.Hour)
		b.Release(now, now)
		return heaptest.Live()
	}
	const rounds, mostBytes = 1000, 100
	before := churn(0, 100)
	if left := (churn(100, rounds) - before) / rounds; left > mostBytes || b.Pods() != 3 {
		t.Errorf("a round leaves %d bytes, and %d pods are kept; want at most %d, and 3", left, b.Pods(), mostBytes)
	} else {
		t.Logf("a round leaves %d bytes", left)
	}
}
