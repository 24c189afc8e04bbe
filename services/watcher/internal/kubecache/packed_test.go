package kubecache

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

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
		want := &snapshot.Pod{Name: "shop", Containers: containers}
		p := packPod(want)
		if diff := cmp.Diff(want, p.unpack()); diff != "" {
			t.Error(diff)
		}
		for i, other := range all {
			if p.equal(other) {
				t.Errorf("pod %d equals pod %d", len(all), i)
			}
		}
		if !p.equal(packPod(want)) {
			t.Errorf("pod %d differs from itself", len(all))
		}
		all = append(all, p)
	}
	if all[0].specs != all[1].specs {
		t.Error("two pods of one template each keep a copy of it")
	}
}
