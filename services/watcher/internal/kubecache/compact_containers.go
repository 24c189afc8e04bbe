package kubecache

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// MaxContainers is how many of a pod's containers are followed.
const MaxContainers = 128

// FewerContainers returns the pod itself, or if it has more than MaxContainers, a copy with those that fare worst.
func FewerContainers(p *corev1.Pod) *corev1.Pod {
	specs, statuses := len(p.Spec.InitContainers)+len(p.Spec.Containers), len(p.Status.InitContainerStatuses)+len(p.Status.ContainerStatuses)
	if specs+statuses <= MaxContainers {
		return p
	}
	type candidate struct {
		name    string
		rank    int
		lastEnd time.Time
	}
	candidates := make([]candidate, 0, specs+statuses)
	for _, list := range [][]corev1.ContainerStatus{p.Status.InitContainerStatuses, p.Status.ContainerStatuses} {
		for i := range list {
			c := candidate{name: list[i].Name, rank: troubleRank(&list[i])}
			if end := cmp.Or(list[i].State.Terminated, list[i].LastTerminationState.Terminated); end != nil {
				c.lastEnd = end.FinishedAt.Time
			}
			candidates = append(candidates, c)
		}
	}
	for _, list := range [][]corev1.Container{p.Spec.Containers, p.Spec.InitContainers} {
		for i := range first(list, MaxContainers) {
			candidates = append(candidates, candidate{name: list[i].Name, rank: untroubled})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.rank, b.rank), b.lastEnd.Compare(a.lastEnd)) })
	kept := map[string]bool{}
	for _, c := range candidates {
		if kept[c.name] = true; len(kept) == MaxContainers {
			break
		}
	}
	specName, statusName := func(c *corev1.Container) string { return c.Name }, func(c *corev1.ContainerStatus) string { return c.Name }
	fewer := *p
	fewer.Spec.InitContainers, fewer.Spec.Containers = named(kept, specName, p.Spec.InitContainers, p.Spec.Containers)
	fewer.Status.InitContainerStatuses, fewer.Status.ContainerStatuses = named(kept, statusName, p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	return &fewer
}

const (
	failing = iota
	restarted
	unready
	untroubled
)

func troubleRank(s *corev1.ContainerStatus) int {
	end, waiting := s.State.Terminated, s.State.Waiting
	switch {
	case end != nil && (end.ExitCode != 0 || end.Reason == "OOMKilled"),
		waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
		return failing
	case s.RestartCount > 0:
		return restarted
	case !s.Ready && end == nil:
		return unready
	}
	return untroubled
}

// named keeps, in order, the first entry of each wanted name.
func named[T any](wanted map[string]bool, name func(*T) string, init, regular []T) (keptInit, keptRegular []T) {
	seen := map[string]bool{}
	keep := func(list []T) (kept []T) {
		for i := range list {
			if n := name(&list[i]); wanted[n] && !seen[n] {
				kept, seen[n] = append(kept, list[i]), true
			}
		}
		return kept
	}
	return keep(init), keep(regular)
}
