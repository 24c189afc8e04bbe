package kubecache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// maxMounts bounds the mounts and the volumes that are looked at.
const maxMounts = 32

// addClaimMounts tells a container that has ended which claims it writes to. Only a full disk in its log needs that.
func addClaimMounts(containers []snapshot.Container, p *corev1.Pod) {
	volumes := first(p.Spec.Volumes, maxMounts)
	for _, specs := range [][]corev1.Container{p.Spec.InitContainers, p.Spec.Containers} {
		for i := range specs {
			at := slices.IndexFunc(containers, func(c snapshot.Container) bool {
				return (c.Ended != nil || c.Previous != nil) && c.Name == specs[i].Name
			})
			if at < 0 {
				continue
			}
			for _, mount := range first(specs[i].VolumeMounts, maxMounts) {
				v := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.PersistentVolumeClaim != nil })
				if v >= 0 && !mount.ReadOnly {
					claim := snapshot.ClaimMount{Path: short(mount.MountPath), Claim: short(volumes[v].PersistentVolumeClaim.ClaimName)}
					containers[at].ClaimMounts = append(containers[at].ClaimMounts, claim)
				}
			}
		}
	}
}
