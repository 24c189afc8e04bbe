package kubecache

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func (b *bench) lastPod() *snapshot.Pod { return b.sent[len(b.sent)-1].Pod }

func TestAnnotationsReachPodsNearestFirst(t *testing.T) {
	const causes, stuck = policy.IgnoreCausesAnnotation, policy.ThresholdAnnotation + "stuckAfter"
	b := newBench(Options{})
	deployment, set := apitest.Deployment("web")
	pod := apitest.Pod("a", "web")
	set.Annotations, pod.Annotations = map[string]string{causes: "stale"}, map[string]string{stuck: " 9m\n", "other": "x"}
	b.put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: apitest.Namespace, Annotations: map[string]string{causes: "Evicted"}}}, deployment, set, pod)
	deployment.Annotations = map[string]string{causes: "OOMKilled"}
	b.put(deployment)
	want := []snapshot.Annotation{{Key: stuck, Value: "9m", On: "Pod"}, {Key: causes, Value: "OOMKilled", On: "Deployment"}, {Key: causes, Value: "Evicted", On: "Namespace"}}
	if got := b.lastPod().Annotations.All(); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	deployment.Annotations = nil
	b.put(deployment)
	if got := b.lastPod().Annotations.All(); !slices.Equal(got, slices.Delete(want, 1, 2)) {
		t.Errorf("once it is removed: %+v", got)
	}
}

func TestAnnotationsAreBoundedText(t *testing.T) {
	b, pod := newBench(Options{}), apitest.Pod("a", "")
	pod.Annotations = map[string]string{
		policy.IgnoreAnnotation: "\x1b[2Jpostgres://app:hunter2hunter2@db", policy.IgnoreCausesAnnotation: strings.Repeat("x", 1<<16),
	}
	for i := range 100 {
		pod.Annotations[fmt.Sprint(policy.ThresholdAnnotation, i, strings.Repeat("k", 1000))] = "1s"
	}
	b.put(pod)
	got := b.lastPod().Annotations.All()
	if all := fmt.Sprint(got); len(got) != policy.MaxAnnotations || !got[1].TooLong || len(all) > 4096 || strings.Contains(all, "hunter2") || strings.Contains(all, "\x1b") {
		t.Errorf("got %d: %.300q", len(got), all)
	}
}

func TestAnIgnoreAnnotationThatIsNotAllowedIsOnlyPassedOn(t *testing.T) {
	for _, allowed := range []bool{true, false} {
		b, p, pod := newBench(Options{}), policy.Default(), apitest.Pod("a", "")
		p.Annotations.Ignore, pod.Annotations = policy.Switch(allowed), map[string]string{policy.IgnoreAnnotation: "true"}
		b.compactor.SetPolicy(p)
		b.put(pod)
		if got := b.lastPod().Chain; (got.Ignored != "") != allowed || (got.Annotations == nil) != allowed {
			t.Errorf("allowed=%t: %+v", allowed, got)
		}
	}
}
