package kubecache

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// addResources gives each container the resources that it runs with. A resize changes the spec first, and may never get further.
func addResources(containers []snapshot.Container, p *corev1.Pod) {
	for i := range containers {
		c := &containers[i]
		specs, statuses := p.Spec.InitContainers, p.Status.InitContainerStatuses
		if c.Role == snapshot.Regular {
			specs, statuses = p.Spec.Containers, p.Status.ContainerStatuses
		}
		spec := new(corev1.Container)
		if at := slices.IndexFunc(specs, func(s corev1.Container) bool { return s.Name == c.Name }); at >= 0 {
			spec = &specs[at]
		}
		actual := &spec.Resources
		if at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name }); at >= 0 {
			actual = inForce(actual, statuses[at].Resources)
		}
		if c.MemoryLimit = memoryLimit(actual); c.MemoryLimit == "" {
			c.MemoryLimit = memoryLimit(inForce(p.Spec.Resources, p.Status.Resources))
			c.PodLimit = c.MemoryLimit != ""
		}
		c.ResizeKey = resizeKey(spec, actual)
		if wanted := resizeKey(spec, &spec.Resources); wanted != c.ResizeKey {
			switch pending, inProgress := resizeStatus(p); {
			case pending:
			case inProgress:
				c.ResizeKey = wanted
			default:
				c.ResizeRequested = true
			}
		}
	}
}

func inForce(spec, status *corev1.ResourceRequirements) *corev1.ResourceRequirements {
	if status != nil && len(status.Limits)+len(status.Requests) > 0 {
		return status
	}
	return spec
}

func memoryLimit(r *corev1.ResourceRequirements) string {
	if r != nil {
		if limit, ok := r.Limits[corev1.ResourceMemory]; ok {
			return short(limit.String())
		}
	}
	return ""
}

func resizeKey(spec *corev1.Container, r *corev1.ResourceRequirements) string {
	var key string
	for _, rule := range first(spec.ResizePolicy, maxNames) {
		if rule.RestartPolicy == corev1.RestartContainer {
			request, limit := r.Requests[rule.ResourceName], r.Limits[rule.ResourceName]
			key += fmt.Sprintf("%s=%s/%s;", rule.ResourceName, &request, &limit)
		}
	}
	return short(key)
}

// resizeStatus says whether the kubelet has put a resize off, or is carrying it out.
func resizeStatus(p *corev1.Pod) (pending, inProgress bool) {
	for _, cond := range p.Status.Conditions {
		if cond.Status == corev1.ConditionTrue {
			pending, inProgress = pending || cond.Type == corev1.PodResizePending, inProgress || cond.Type == corev1.PodResizeInProgress
		}
	}
	return pending, inProgress
}
