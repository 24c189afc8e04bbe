// Package describe is the watcher's side of the inventory. It is apart so that only the watcher links Kubernetes' types.
package describe

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/podstatus"
	"github.com/crashfeed/crashfeed/services/internal/inventory/internal/facts"
)

// These limits keep a pod with huge metadata from making a snapshot that the bus refuses.
const (
	maxLabels       = 128
	maxDetailsBytes = 128 << 10
)

// Pod returns a snapshot's Inventory. The annotations are those to show: allow-listed and redacted.
// Equal pods give equal bytes. Past 128 labels, those that sort last are left out; past 128 KiB, the
// annotations and the containers are.
func Pod(pod *corev1.Pod, annotations map[string]string) json.RawMessage {
	columns := podstatus.Of(pod)
	header := facts.NewHeader(columns.Status, columns.Restarts, firstLabels(pod.Labels), Claims(pod))
	details := facts.Details{
		Ready: columns.Ready(), LastRestart: columns.LastRestart.UTC(),
		NodeIP: pod.Status.HostIP, PodIP: pod.Status.PodIP, Annotations: annotations,
	}
	for i := range pod.Spec.InitContainers {
		spec, role := &pod.Spec.InitContainers[i], "init"
		if spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			role = "sidecar"
		}
		details.Containers = append(details.Containers, container(spec, role, pod.Status.InitContainerStatuses))
	}
	for i := range pod.Spec.Containers {
		details.Containers = append(details.Containers, container(&pod.Spec.Containers[i], "", pod.Status.ContainerStatuses))
	}
	if inventory := facts.Encode(header, &details); len(inventory) <= maxDetailsBytes {
		return inventory
	}
	details.Annotations, details.Containers = nil, nil
	return facts.Encode(header, &details)
}

// Divide cuts what Pod returned into three, of which the pods of one template mostly share the head and the tail.
func Divide(inventory json.RawMessage) (head, own, tail []byte) { return facts.Divide(inventory) }

// Claims returns the sorted names of the PersistentVolumeClaims that a pod uses, those of its ephemeral volumes included.
func Claims(pod *corev1.Pod) []string {
	var claims []string
	for i := range pod.Spec.Volumes {
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			claims = append(claims, pod.Name+"-"+volume.Name)
		}
	}
	slices.Sort(claims)
	return slices.Compact(claims)
}

func firstLabels(labels map[string]string) map[string]string {
	if len(labels) <= maxLabels {
		return labels
	}
	first := make(map[string]string, maxLabels)
	for _, key := range slices.Sorted(maps.Keys(labels))[:maxLabels] {
		first[key] = labels[key]
	}
	return first
}

func container(spec *corev1.Container, role string, statuses []corev1.ContainerStatus) facts.Container {
	c := facts.Container{
		Name: spec.Name, Role: role, Image: spec.Image,
		Requests: quantities(spec.Resources.Requests), Limits: quantities(spec.Resources.Limits),
	}
	for _, port := range spec.Ports {
		c.Ports = append(c.Ports, client.Port{Name: port.Name, Port: int(port.ContainerPort), Protocol: string(port.Protocol)})
	}
	for i := range statuses {
		if status := &statuses[i]; status.Name == spec.Name {
			c.Ready, c.Restarts = status.Ready, int(status.RestartCount)
		}
	}
	return c
}

func quantities(resources corev1.ResourceList) map[string]string {
	if len(resources) == 0 {
		return nil
	}
	texts := make(map[string]string, len(resources))
	for name, quantity := range resources {
		texts[string(name)] = quantity.String()
	}
	return texts
}
