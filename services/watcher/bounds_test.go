package watcher

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

func TestEveryTextInASnapshotIsCut(t *testing.T) {
	tooLong := strings.Repeat("x", 4097)
	objects := planter(func(string) string { return tooLong }).cluster(t, func(*corev1.PodSpec) {})
	for _, s := range watched(policy.Default(), objects) {
		if s.Pod != nil {
			// The inventory is bounded as a whole.
			s.Pod.Inventory = nil
		}
		if output := asJSON(t, []*snapshot.Snapshot{s}); strings.Contains(output, tooLong) {
			at := strings.Index(output, tooLong)
			t.Errorf("not cut after %s", output[max(0, at-60):at])
		}
	}
}

func TestAnAbsurdPodStillShowsItsCrash(t *testing.T) {
	pod := planted[corev1.Pod](func(string) string { return strings.Repeat("< ", 2500) }, "a")
	spec, status := pod.Spec.Containers[0], pod.Status.ContainerStatuses[0]
	spec.Command, spec.Args, spec.Env, spec.Lifecycle = nil, nil, nil, nil
	pod.Spec.Containers, pod.Status.ContainerStatuses = nil, nil
	status.State.Terminated.ExitCode = 1
	for i := range 40_000 {
		name := fmt.Sprint("c", i)
		if spec.Name, status.Name = name, name; i < 40_000-kubecache.MaxContainers {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: name})
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: name, Ready: true})
		} else {
			pod.Spec.Containers, pod.Status.ContainerStatuses = append(pod.Spec.Containers, spec), append(pod.Status.ContainerStatuses, status)
		}
		pod.Finalizers = append(pod.Finalizers, name)
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: corev1.PodConditionType(name)})
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: strings.Repeat(name, 5)}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
	}
	sent := watched(policy.Default(), []runtime.Object{pod})
	if data, err := snapshot.Encode(sent[0]); err != nil || len(data) > 900<<10 {
		t.Errorf("%d bytes: %v", len(data), err)
	}
	if containers := sent[0].Pod.Containers; len(containers) != kubecache.MaxContainers || slices.ContainsFunc(containers, func(c snapshot.Container) bool { return c.Ended == nil }) {
		t.Errorf("%d containers, and not all are those that ended", len(containers))
	}
}

func TestTooManyLabelsKeepThoseThatRoute(t *testing.T) {
	p, err := policy.Parse("p", []byte(`sinks: [{name: s, type: stdout, match: {labels: "zz/tier=gold"}}]`))
	if err != nil {
		t.Fatal(err)
	}
	for _, value := range []string{strings.Repeat("<", 256), ""} {
		deployment, set := apitest.Deployment("web")
		pod := apitest.Pod("a", "web")
		deployment.Labels, deployment.Annotations, pod.Annotations = map[string]string{"team": "a-team-with-a-long-name", "zz/tier": "gold"}, map[string]string{}, map[string]string{}
		for i := range 800 {
			deployment.Annotations[fmt.Sprint("app.kubernetes.io/a", i)], pod.Annotations[fmt.Sprint("crashfeed.io/", i)] = value, value
		}
		sent := watched(p, []runtime.Object{deployment, set, pod})
		for _, labels := range []map[string]string{sent[0].Workload.Labels, sent[len(sent)-1].Pod.Labels} {
			if encoded, _ := json.Marshal(labels); len(labels) > 64 || len(encoded) > 8<<10 || labels["zz/tier"] != "gold" || labels["team"] == "" {
				t.Errorf("%d labels of %d bytes: %.300s", len(labels), len(encoded), encoded)
			}
		}
	}
}
