package objects

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// Newest returns the latest moment at which something is recorded to have happened to the object.
func Newest(object runtime.Object) time.Time {
	var newest time.Time
	if meta, ok := object.(metav1.Object); ok {
		newest = newestOfMeta(meta)
	}
	switch o := object.(type) {
	case *corev1.Pod:
		newest = instant.Latest(newest, newestOfPod(&o.Status))
	case *corev1.Event:
		newest = instant.Latest(newest, o.FirstTimestamp.Time, o.LastTimestamp.Time, o.EventTime.Time)
		if o.Series != nil {
			newest = instant.Latest(newest, o.Series.LastObservedTime.Time)
		}
	case *corev1.Node:
		for _, c := range o.Status.Conditions {
			newest = instant.Latest(newest, c.LastHeartbeatTime.Time, c.LastTransitionTime.Time)
		}
	case *appsv1.Deployment:
		for _, c := range o.Status.Conditions {
			newest = instant.Latest(newest, c.LastUpdateTime.Time, c.LastTransitionTime.Time)
		}
	case *appsv1.ReplicaSet:
		for _, c := range o.Status.Conditions {
			newest = instant.Latest(newest, c.LastTransitionTime.Time)
		}
	case *batchv1.Job:
		newest = instant.Latest(newest, orZero(o.Status.StartTime), orZero(o.Status.CompletionTime))
		for _, c := range o.Status.Conditions {
			newest = instant.Latest(newest, c.LastTransitionTime.Time)
		}
	case *batchv1.CronJob:
		newest = instant.Latest(newest, orZero(o.Status.LastScheduleTime), orZero(o.Status.LastSuccessfulTime))
	}
	return newest
}

func newestOfMeta(meta metav1.Object) time.Time {
	newest := meta.GetCreationTimestamp().Time
	// A deletionTimestamp is a deadline, the grace period after the request.
	if deadline, grace := meta.GetDeletionTimestamp(), meta.GetDeletionGracePeriodSeconds(); deadline != nil && grace != nil {
		newest = instant.Latest(newest, deadline.Add(-time.Duration(*grace)*time.Second))
	}
	for _, fields := range meta.GetManagedFields() {
		newest = instant.Latest(newest, orZero(fields.Time))
	}
	return newest
}

func newestOfPod(status *corev1.PodStatus) time.Time {
	newest := orZero(status.StartTime)
	for _, c := range status.Conditions {
		newest = instant.Latest(newest, c.LastTransitionTime.Time)
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses) {
		if c.State.Running != nil {
			newest = instant.Latest(newest, c.State.Running.StartedAt.Time)
		}
		for _, end := range []*corev1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
			if end != nil {
				newest = instant.Latest(newest, end.StartedAt.Time, end.FinishedAt.Time)
			}
		}
	}
	return newest
}

func orZero(t *metav1.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}
