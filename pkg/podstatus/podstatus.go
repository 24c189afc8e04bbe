// Package podstatus computes the STATUS, READY and RESTARTS columns of "kubectl get pods", as Kubernetes 1.34 does.
//
// Some later releases differ in one case: where the first container has completed and a later one has failed,
// they show the failure's reason in place of Completed or NotReady.
package podstatus

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Columns is what kubectl shows for one pod.
type Columns struct {
	// Status is the STATUS column, such as "CrashLoopBackOff" or "Init:1/2".
	Status string
	// ReadyContainers and TotalContainers count sidecars too.
	ReadyContainers int
	TotalContainers int
	// Restarts is the number in the RESTARTS column.
	Restarts int
	// LastRestart is the time behind that column's "(5m ago)". It is zero when no end is on record.
	LastRestart time.Time
}

// Ready is the READY column, such as "1/2".
func (c Columns) Ready() string {
	return fmt.Sprintf("%d/%d", c.ReadyContainers, c.TotalContainers)
}

// Of returns the columns of pod, which it does not modify.
func Of(pod *corev1.Pod) Columns {
	columns := Columns{Status: podWideStatus(pod), TotalContainers: len(pod.Spec.Containers)}
	for _, container := range pod.Spec.InitContainers {
		if isSidecar(container) {
			columns.TotalContainers++
		}
	}

	passed, blockedAs := initProgress(pod)
	initialized := blockedAs == "" || isTrue(pod, corev1.PodInitialized)
	if blockedAs != "" {
		columns.Status = blockedAs
	}
	for i, status := range pod.Status.InitContainerStatuses {
		if i > passed {
			break
		}
		// Once the pod is initialized, the restarts of its run-once init containers are history.
		if !initialized || hasSidecar(pod, status.Name) {
			columns.addRestarts(status)
		}
		if i < passed && status.Ready && !succeeded(status) {
			columns.ReadyContainers++
		}
	}
	if initialized {
		columns.addContainers(pod)
	}

	if pod.DeletionTimestamp != nil {
		switch {
		case pod.Status.Reason == "NodeLost":
			columns.Status = "Unknown"
		case pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed:
			columns.Status = "Terminating"
		}
	}
	return columns
}

func podWideStatus(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonSchedulingGated {
			return condition.Reason
		}
	}
	return cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
}

// initProgress counts the init containers that are out of the way, and gives the status of the one that is not, if any.
func initProgress(pod *corev1.Pod) (passed int, blockedAs string) {
	for i, status := range pod.Status.InitContainerStatuses {
		started := status.Started != nil && *status.Started
		if succeeded(status) || started && hasSidecar(pod, status.Name) {
			continue
		}
		if end := status.State.Terminated; end != nil {
			return i, "Init:" + endReason(end)
		}
		if reason := waitingReason(status); reason != "" && reason != "PodInitializing" {
			return i, "Init:" + reason
		}
		return i, fmt.Sprintf("Init:%d/%d", i, len(pod.Spec.InitContainers))
	}
	return len(pod.Status.InitContainerStatuses), ""
}

// addContainers lets the first regular container that waits or has ended name the status.
func (c *Columns) addContainers(pod *corev1.Pod) {
	var first string
	serving := false
	for _, status := range pod.Status.ContainerStatuses {
		c.addRestarts(status)
		switch end := status.State.Terminated; {
		case waitingReason(status) != "":
			first = cmp.Or(first, waitingReason(status))
		case end != nil:
			first = cmp.Or(first, endReason(end))
		case status.Ready && status.State.Running != nil:
			serving = true
			c.ReadyContainers++
		}
	}
	c.Status = cmp.Or(first, c.Status)
	// One finished container must not hide those that still serve.
	if c.Status == "Completed" && serving {
		c.Status = "NotReady"
		if isTrue(pod, corev1.PodReady) {
			c.Status = "Running"
		}
	}
}

func (c *Columns) addRestarts(status corev1.ContainerStatus) {
	c.Restarts += int(status.RestartCount)
	if end := status.LastTerminationState.Terminated; end != nil && end.FinishedAt.After(c.LastRestart) {
		c.LastRestart = end.FinishedAt.Time
	}
}

func endReason(end *corev1.ContainerStateTerminated) string {
	switch {
	case end.Reason != "":
		return end.Reason
	case end.Signal != 0:
		return fmt.Sprintf("Signal:%d", end.Signal)
	}
	return fmt.Sprintf("ExitCode:%d", end.ExitCode)
}

func waitingReason(status corev1.ContainerStatus) string {
	if status.State.Waiting == nil {
		return ""
	}
	return status.State.Waiting.Reason
}

func succeeded(status corev1.ContainerStatus) bool {
	return status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
}

func isSidecar(initContainer corev1.Container) bool {
	return initContainer.RestartPolicy != nil && *initContainer.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

func hasSidecar(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name && isSidecar(c) })
}

func isTrue(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}
