package kubecache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// JoinServices has each workload's snapshot carry the Services that select it or may be meant for it, as they are now.
// It is for a scan: nothing keeps them up to date.
func (b *Builder) JoinServices() {
	b.services.byWorkload, b.services.namedAfterWorkloads = map[*owner][]snapshot.Service{}, map[*space]bool{}
	for _, s := range b.spaces {
		all, _ := usable[serviceObject](b, KindService, s.name)
		for _, service := range all.inOrder() {
			joined := b.joinService(service, "")
			backends := joined.Backends
			if joined.Unselected != nil {
				backends = append(slices.Clip(backends), *joined.Unselected)
			}
			for i := range backends {
				if o := s.find(backends[i].Workload); o != nil {
					b.services.byWorkload[o] = append(b.services.byWorkload[o], *joined)
					b.services.namedAfterWorkloads[s] = b.services.namedAfterWorkloads[s] || o.ref.Name == joined.Name
				}
			}
		}
	}
}

// addServices completes a workload's snapshot once JoinServices has been called.
func (b *Builder) addServices(o *owner, w *snapshot.Workload) {
	if w.Services = b.services.byWorkload[o]; w.Services != nil || !b.services.namedAfterWorkloads[o.space] || b.templateLabels(o) == "" {
		return
	}
	if _, complete := usable[serviceObject](b, KindService, o.space.name); !complete || b.service(o.space.name, o.ref.Name) != nil {
		return
	}
	if quotas, _ := b.quotaFacts(o, corev1.ResourceServices, "count/services"); len(quotas) > 0 {
		w.NoService = &snapshot.NoService{Quotas: quotas, Containers: backendOf(o.ref, o.allPods()).Containers}
	}
}
