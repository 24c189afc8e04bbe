package kubecache

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/inventory/describe"
)

const maxInventory = 192 << 10

// inventoryOf describes a copy of the pod whose reasons are redacted, since its status column may repeat any of them.
func (f *filter) inventoryOf(p *corev1.Pod) json.RawMessage {
	shown := *p
	shown.Status.Reason = f.reason(p.Status.Reason)
	shown.Status.InitContainerStatuses = f.withRedactedReasons(p.Status.InitContainerStatuses)
	shown.Status.ContainerStatuses = f.withRedactedReasons(p.Status.ContainerStatuses)
	annotations := f.fitted(f.annotations(&p.ObjectMeta))
	if entry := describe.Pod(&shown, annotations); len(entry) <= maxInventory {
		return entry
	}
	shown.Spec.Volumes, shown.Labels, shown.Status.HostIP, shown.Status.PodIP = nil, nil, "", ""
	shown.Status.Phase = corev1.PodPhase(short(p.Status.Phase))
	return describe.Pod(&shown, annotations)
}

func (f *filter) withRedactedReasons(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	if !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && !isWord(s.State.Waiting.Reason) || s.State.Terminated != nil && !isWord(s.State.Terminated.Reason)
	}) {
		return statuses
	}
	statuses = slices.Clone(statuses)
	for i := range statuses {
		state := statuses[i].State.DeepCopy()
		if state.Waiting != nil {
			state.Waiting.Reason = f.reason(state.Waiting.Reason)
		}
		if state.Terminated != nil {
			state.Terminated.Reason = f.reason(state.Terminated.Reason)
		}
		statuses[i].State = *state
	}
	return statuses
}
