package kubecache

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/inventory/describe"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func packCopy(p *snapshot.Pod) packedPod {
	other := *p
	other.Containers = slices.Clone(p.Containers)
	return packPod(&other)
}

// packUnlike packs a pod, and checks that it comes back whole and equals none of the others.
func packUnlike(t *testing.T, want *snapshot.Pod, others []packedPod) packedPod {
	t.Helper()
	p := packCopy(want)
	if diff := cmp.Diff(want, p.unpack()); diff != "" {
		t.Error(diff)
	}
	for i, other := range others {
		if p == other {
			t.Errorf("pod %d equals pod %d", len(others), i)
		}
	}
	return p
}

func TestPackedPodsShareTheirTemplateAndLoseNothing(t *testing.T) {
	spec := snapshot.Container{Name: "app", Image: "shop:1", Readiness: "GET :80/", Ports: []snapshot.Port{{Number: 80}}}
	used := spec
	used.ID, used.Ready, used.Running, used.RestartCount, used.StartedAt = "c2", true, true, 3, time.Unix(1e9, 0).UTC()
	used.Waiting, used.Ended, used.Previous = &snapshot.Waiting{Reason: "CrashLoopBackOff"}, &snapshot.End{ExitCode: 1}, &snapshot.End{ExitCode: 2}
	used.ClaimMounts = []snapshot.ClaimMount{{Path: "/data", Claim: "data-1"}}
	newer := spec
	newer.Image = "shop:2"

	var all []packedPod
	for _, containers := range [][]snapshot.Container{{spec, {}}, {used, {}}, {newer, {}}, nil} {
		want := &snapshot.Pod{Phase: "Running", RestartPolicy: "Always", Containers: containers}
		p := packUnlike(t, want, all)
		if p != packCopy(want) {
			t.Errorf("pod %d differs from itself", len(all))
		}
		all = append(all, p)
	}
	if all[0].specs != all[1].specs {
		t.Error("two pods of one template each keep a copy of it")
	}
}

func TestPackedPodsShareMostOfTheirInventoryEntry(t *testing.T) {
	entry := func(ip, team, image string) []byte {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}}, Status: corev1.PodStatus{PodIP: ip}}
		pod.Labels = map[string]string{"team": team}
		return describe.Pod(pod, map[string]string{"owner": `{"c":[`})
	}
	var all []packedPod
	for _, inventory := range [][]byte{
		entry("10.0.0.1", "shop", "app:1"), entry("10.0.0.2", "shop", "app:1"), entry("10.0.0.1", "pay", "app:1"), entry("10.0.0.1", "shop", "app:2"),
		[]byte(`[]`), []byte(`,"c":[`), nil,
	} {
		want := &snapshot.Pod{Phase: "Running", RestartPolicy: "Always", Inventory: inventory}
		p := packUnlike(t, want, all)
		all = append(all, p)
	}
	if a, b := all[0], all[1]; a.head != b.head || a.tail != b.tail || strings.Contains(string(a.own), "team") || strings.Contains(string(a.own), "app:1") {
		t.Errorf("a pod keeps its own copy of its template's labels or containers: %q", a.own)
	}
}

func TestAnyContainerIDComesBackAsItWas(t *testing.T) {
	digits := strings.Repeat("0f", 32)
	for _, id := range []string{"", "/", "0f", "cri-o://", "cri-o://abc", "docker://0F", "a/b/00", "containerd://" + digits} {
		if got := joinID(splitID(id)); got != id {
			t.Errorf("%q came back as %q", id, got)
		}
	}
	if _, own := splitID("containerd://" + digits); len(own) != 32 {
		t.Errorf("a pod keeps %d bytes of the usual id", len(own))
	}
}
