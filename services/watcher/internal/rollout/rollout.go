// Package rollout reads what a workload's controller says of its rollout, in one form for every kind.
package rollout

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// Kinds holds the kinds that have a Status.
var Kinds = []schema.GroupVersionKind{deploymentKind, statefulSetKind, daemonSetKind, jobKind, kube.RolloutKind}

var (
	deploymentKind  = appsv1.SchemeGroupVersion.WithKind("Deployment")
	statefulSetKind = appsv1.SchemeGroupVersion.WithKind("StatefulSet")
	daemonSetKind   = appsv1.SchemeGroupVersion.WithKind("DaemonSet")
	jobKind         = batchv1.SchemeGroupVersion.WithKind("Job")
)

// Status is one version of a workload. It is no part of a snapshot, since its counts change with every pod.
type Status struct {
	Namespace string
	Workload  event.Ref
	Labels    map[string]string
	// Release is the Helm release that it belongs to.
	Release string
	// Scheduled is true for a CronJob's Job.
	Scheduled bool
	Deleted   bool
	// Template changes when the pod template does. It is 0 for a Job and an Argo Rollout.
	Template uint64

	// Observed is true once the controller has seen the spec. Until then all that follows may be about an older one.
	Observed bool
	// Revision is the hash that the current pods bear, if the controller names it. Otherwise that is the newest
	// revision's, provided that its number is at least RevisionNumber and Unstarted is false.
	Revision       string
	RevisionNumber int64
	Unstarted      bool
	// Wanted is how many pods are to run the current revision, or of a Job to succeed. Succeeded is a Job's.
	Wanted, Succeeded int
	// Done is true if the controller has nothing left to do: for a Job, if it has succeeded.
	Done bool
	// InOrder is true if the controller replaces no pod while one is not ready.
	InOrder bool
	// Waiting, Paused and Failure say in words what it waits for, why it will not go on by itself, and why it gave up.
	Waiting, Paused, Failure string
	// DeadlineAt is set if the Failure is a Deployment's progress deadline, which can outlast the revision that missed it.
	DeadlineAt time.Time
}

// Of returns nil for an object of any other kind. The words may quote the object, and are not yet redacted.
func Of(object runtime.Object) *Status {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return ofDeployment(o)
	case *appsv1.StatefulSet:
		return ofStatefulSet(o)
	case *appsv1.DaemonSet:
		return ofDaemonSet(o)
	case *batchv1.Job:
		return ofJob(o)
	case *kube.Rollout:
		return ofArgo(o)
	}
	return nil
}

func newStatus(kind schema.GroupVersionKind, m *metav1.ObjectMeta) *Status {
	return &Status{
		Namespace: m.Namespace, Labels: m.Labels, Release: m.Annotations["meta.helm.sh/release-name"], Deleted: m.DeletionTimestamp != nil,
		Workload: event.Ref{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: m.Name, UID: string(m.UID)},
	}
}

func digest(template *corev1.PodTemplateSpec) uint64 {
	data, _ := json.Marshal(template) // What was decoded encodes.
	return xxhash.Sum64(data)
}

func ofDeployment(d *appsv1.Deployment) *Status {
	s, status := newStatus(deploymentKind, &d.ObjectMeta), &d.Status
	wanted := ptr.Deref(d.Spec.Replicas, 1)
	s.Template, s.Observed, s.Wanted = digest(&d.Spec.Template), status.ObservedGeneration >= d.Generation, int(wanted)
	s.RevisionNumber, _ = strconv.ParseInt(d.Annotations["deployment.kubernetes.io/revision"], 10, 64) // An unreadable number is an unknown one.
	// The controller can report a template as seen before it has a ReplicaSet: when paused, under Recreate, or if it has to scale first.
	s.Unstarted = status.UpdatedReplicas == 0
	replaced := status.UpdatedReplicas >= wanted && status.Replicas <= status.UpdatedReplicas
	s.Done = replaced && status.AvailableReplicas >= wanted
	if d.Spec.Paused && !replaced {
		s.Paused = "Its rollout is paused. It goes on after kubectl rollout resume."
	}
	for _, c := range status.Conditions {
		if c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded" && !s.Done {
			s.Failure = fmt.Sprintf("It made no progress for %d s, which is its progress deadline.", ptr.Deref(d.Spec.ProgressDeadlineSeconds, 600))
			s.DeadlineAt = c.LastUpdateTime.Time
		}
	}
	return s
}

const onDelete = "its update strategy is OnDelete, so a pod is replaced only when somebody deletes it"

func ofStatefulSet(set *appsv1.StatefulSet) *Status {
	s, status, strategy := newStatus(statefulSetKind, &set.ObjectMeta), &set.Status, set.Spec.UpdateStrategy
	wanted := ptr.Deref(set.Spec.Replicas, 1)
	s.Template, s.Observed, s.Revision = digest(&set.Spec.Template), status.ObservedGeneration >= set.Generation, status.UpdateRevision
	if strategy.RollingUpdate != nil && status.CurrentRevision != status.UpdateRevision {
		partition := ptr.Deref(strategy.RollingUpdate.Partition, 0)
		if wanted > 0 && partition >= wanted {
			s.Paused = fmt.Sprintf("Its partition of %d keeps every pod on the old revision. It goes on when that is lowered.", partition)
		}
		wanted = max(wanted-partition, 0)
	}
	available := status.ReadyReplicas
	if set.Spec.MinReadySeconds > 0 {
		available = status.AvailableReplicas
	}
	s.Wanted, s.Done = int(wanted), s.Paused == "" && status.UpdatedReplicas >= wanted && available >= wanted
	if strategy.Type != appsv1.OnDeleteStatefulSetStrategyType {
		s.InOrder = set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	} else if status.UpdatedReplicas < wanted {
		s.Waiting = onDelete
	}
	return s
}

func ofDaemonSet(d *appsv1.DaemonSet) *Status {
	s, status := newStatus(daemonSetKind, &d.ObjectMeta), &d.Status
	wanted := status.DesiredNumberScheduled
	s.Template, s.Observed, s.Wanted = digest(&d.Spec.Template), status.ObservedGeneration >= d.Generation, int(wanted)
	s.Done = status.UpdatedNumberScheduled >= wanted && status.NumberAvailable >= wanted
	if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType && status.UpdatedNumberScheduled < wanted {
		s.Waiting = onDelete
	}
	return s
}

func ofJob(j *batchv1.Job) *Status {
	s := newStatus(jobKind, &j.ObjectMeta)
	owner := metav1.GetControllerOfNoCopy(j)
	s.Scheduled = owner != nil && owner.Kind == "CronJob"
	s.Observed, s.Wanted, s.Succeeded = true, int(ptr.Deref(j.Spec.Completions, 1)), int(j.Status.Succeeded)
	for _, c := range j.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			s.Done = true
		// FailureTarget is never taken back. Failed follows once the last pod has stopped.
		case c.Type == batchv1.JobFailed, c.Type == batchv1.JobFailureTarget:
			s.Failure = sentence("The Job failed", c.Reason, c.Message)
		}
	}
	if ptr.Deref(j.Spec.Suspend, false) && !s.Done {
		s.Paused = "It is suspended."
	}
	return s
}
