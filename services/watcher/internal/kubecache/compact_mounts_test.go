package kubecache

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func TestOnlyContainersThatEndedKeepTheirClaimMounts(t *testing.T) {
	mounts := []corev1.VolumeMount{{Name: "data", MountPath: "/data"}, {Name: "data", MountPath: "/seed", ReadOnly: true}, {Name: "scratch", MountPath: "/tmp"}}
	claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-db-0"}}
	containers := []snapshot.Container{{Name: "db", Previous: &snapshot.End{}}, {Name: "backup"}}
	addClaimMounts(containers, &corev1.Pod{Spec: corev1.PodSpec{
		Volumes:    []corev1.Volume{{Name: "scratch"}, {Name: "data", VolumeSource: claim}},
		Containers: []corev1.Container{{Name: "db", VolumeMounts: mounts}, {Name: "backup", VolumeMounts: mounts}},
	}})
	if !slices.Equal(containers[0].ClaimMounts, []snapshot.ClaimMount{{Path: "/data", Claim: "data-db-0"}}) || containers[1].ClaimMounts != nil {
		t.Errorf("got %+v", containers)
	}
}
