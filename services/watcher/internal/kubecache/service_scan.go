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
		all, _ := b.usable(KindService, s.name)
		if len(all) == 0 {
			continue
		}
		index := b.indexLabels(s)
		for _, object := range inOrder(all) {
			service := object.(*serviceObject)
			joined := b.joinService(service, "", index.candidates(service.selector, s))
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

// labelIndex spares a scan from holding every Service against every pod.
type labelIndex struct {
	pods   map[label][]*pod
	owners map[label][]*owner
}

func (b *Builder) indexLabels(s *space) labelIndex {
	index := labelIndex{map[label][]*pod{}, map[label][]*owner{}}
	for _, p := range s.pods {
		for key, value := range p.labels {
			index.pods[label{key, value}] = append(index.pods[label{key, value}], p)
		}
	}
	for o := range s.members().owners {
		for key, value := range b.templateLabels(o) {
			index.owners[label{key, value}] = append(index.owners[label{key, value}], o)
		}
	}
	return index
}

// candidates returns those that have the rarest of a selector's labels.
func (x labelIndex) candidates(selector []label, s *space) members {
	among, fewest := s.members(), -1
	for _, l := range selector {
		if count := len(x.pods[l]) + len(x.owners[l]); !slices.Contains(controllerLabels, l.key) && (fewest < 0 || count < fewest) {
			among, fewest = members{slices.Values(x.pods[l]), slices.Values(x.owners[l])}, count
		}
	}
	return among
}

// addServices completes a workload's snapshot once JoinServices has been called.
func (b *Builder) addServices(o *owner, w *snapshot.Workload) {
	if w.Services = b.services.byWorkload[o]; w.Services != nil || !b.services.namedAfterWorkloads[o.space] || b.templateLabels(o) == nil {
		return
	}
	if _, complete := b.usable(KindService, o.space.name); !complete || b.service(o.space.name, o.ref.Name) != nil {
		return
	}
	if quotas, _ := b.quotaFacts(o, corev1.ResourceServices, "count/services"); len(quotas) > 0 {
		w.NoService = &snapshot.NoService{Quotas: quotas, Containers: backendOf(o.ref, o.allPods()).Containers}
	}
}
