package describe

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestRolesAndEphemeralClaims(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending}, Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "migrate"}, {Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
		Containers:     []corev1.Container{{Name: "app", Env: []corev1.EnvVar{{Name: "TOKEN", Value: "secret"}}}},
		Volumes:        []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: new(corev1.EphemeralVolumeSource)}}, {Name: "other"}},
	}}
	pod.Name, pod.Annotations = "web", map[string]string{"unlisted": "secret"}
	want := `["Pending 0  web-scratch",{"r":"0/2","c":[{"n":"migrate","o":"init"},{"n":"proxy","o":"sidecar"},{"n":"app"}]}]`
	if got := string(Pod(pod, nil)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestHugeMetadataIsLeftOut(t *testing.T) {
	pod := new(corev1.Pod)
	pod.Labels = map[string]string{}
	for i := range 1000 {
		pod.Labels[fmt.Sprint("key", i)] = "value"
	}
	got := string(Pod(pod, map[string]string{"large": strings.Repeat("x", maxDetailsBytes)}))
	if labels := strings.Count(got, "=value"); labels != maxLabels || len(got) > maxDetailsBytes {
		t.Errorf("got %d labels in %d bytes", labels, len(got))
	}
}
