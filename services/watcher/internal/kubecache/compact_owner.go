package kubecache

import (
	"encoding/json"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const failedCreate = "FailedCreate"

func (f *filter) owner(kind string, m *metav1.ObjectMeta, desired int32) *ownerObject {
	return &ownerObject{f.meta(kind, m), ownerFacts{
		account:  f.pool.str(short(f.account)),
		workload: report{Desired: int(desired), Deleting: m.DeletionTimestamp != nil, Created: moment(m.CreationTimestamp), details: &details{Manager: managerOf(m)}},
	}}
}

func (c *Compactor) replicaSet(r *appsv1.ReplicaSet) Object {
	desired := ptr.Deref(r.Spec.Replicas, 1)
	f := c.filterFor(r.Namespace, &r.Spec.Template.Spec)
	o := f.owner(KindReplicaSet, &r.ObjectMeta, desired).withPods(&r.Spec.Template, r.Status.ReadyReplicas)
	o.workload.Lacking = r.Status.Replicas < desired
	for _, cond := range r.Status.Conditions {
		if cond.Type == appsv1.ReplicaSetReplicaFailure && cond.Status == corev1.ConditionTrue && cond.Reason == failedCreate {
			o.workload.CreateFailure = new(f.condition(cond.Status, cond.Reason, cond.Message, cond.LastTransitionTime))
		}
	}
	if hash, marks := platform.RevisionOf(r.Labels); hash != "" {
		// An unreadable number is an unknown one.
		number, _ := strconv.ParseInt(r.Annotations[marks.NumberAnnotation], 10, 64)
		o.revision = &revision{hash: short(hash), number: number, template: f.template(&r.Spec.Template)}
		if r.Annotations[marks.HistoryAnnotation] == "" {
			o.revision.at = o.workload.Created
		}
	}
	return o
}

func (c *Compactor) deployment(d *appsv1.Deployment) Object {
	desired := ptr.Deref(d.Spec.Replicas, 1)
	f := c.filterFor(d.Namespace, &d.Spec.Template.Spec)
	o := f.owner(KindDeployment, &d.ObjectMeta, desired).withPods(&d.Spec.Template, d.Status.ReadyReplicas)
	o.workload.Lacking, o.workload.Paused = d.Status.Replicas < desired, d.Spec.Paused
	for _, cond := range d.Status.Conditions {
		if cond.Type == appsv1.DeploymentProgressing && cond.Status == corev1.ConditionFalse && cond.Reason == "ProgressDeadlineExceeded" {
			o.workload.PastDeadline = new(f.condition(cond.Status, cond.Reason, cond.Message, cond.LastTransitionTime))
		}
		if cond.Type == appsv1.DeploymentReplicaFailure && cond.Status == corev1.ConditionTrue && cond.Reason == failedCreate {
			o.workload.CreateFailure = new(f.condition(cond.Status, cond.Reason, cond.Message, cond.LastTransitionTime))
		}
	}
	return o
}

func (c *Compactor) statefulSet(s *appsv1.StatefulSet) Object {
	desired := ptr.Deref(s.Spec.Replicas, 1)
	f := c.filterFor(s.Namespace, &s.Spec.Template.Spec)
	o := f.owner(KindStatefulSet, &s.ObjectMeta, desired).withPods(&s.Spec.Template, s.Status.ReadyReplicas)
	waitsItsTurn := s.Spec.PodManagementPolicy != appsv1.ParallelPodManagement && s.Status.ReadyReplicas < s.Status.Replicas
	o.workload.Lacking = s.Status.Replicas < desired && !waitsItsTurn
	if s.Status.UpdateRevision != "" && s.Status.ObservedGeneration == s.Generation {
		o.revision = &revision{hash: short(s.Status.UpdateRevision), template: f.template(&s.Spec.Template)}
	}
	return o
}

func (c *Compactor) daemonSet(d *appsv1.DaemonSet) Object {
	desired := d.Status.DesiredNumberScheduled
	if d.Status.ObservedGeneration == 0 {
		// Its controller has not counted the nodes yet, which is not the same as wanting none.
		desired = max(desired, 1)
	}
	f := c.filterFor(d.Namespace, &d.Spec.Template.Spec)
	o := f.owner(KindDaemonSet, &d.ObjectMeta, desired).withPods(&d.Spec.Template, d.Status.NumberReady)
	o.workload.Lacking = d.Status.CurrentNumberScheduled < desired
	if generation := d.Annotations[appsv1.DeprecatedTemplateGeneration]; generation != "" {
		o.revision = &revision{generation: generation, template: f.template(&d.Spec.Template)}
	}
	return o
}

func (c *Compactor) controllerRevision(r *appsv1.ControllerRevision) Object {
	var patch struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	if parent := c.filter("").parent(&r.ObjectMeta); parent == nil || !builtin(*parent) || json.Unmarshal(r.Data.Raw, &patch) != nil {
		return nil
	}
	f := c.filterFor(r.Namespace, &patch.Spec.Template.Spec)
	o := f.owner(KindControllerRevision, &r.ObjectMeta, 0)
	o.revision = &revision{hash: o.key.Name, number: r.Revision, at: o.workload.Created, template: f.template(&patch.Spec.Template)}
	if o.parent.Kind == KindDaemonSet {
		o.revision.hash = short(r.Labels[appsv1.ControllerRevisionHashLabelKey])
	}
	o.marks = marks{}
	return o
}

func (c *Compactor) job(j *batchv1.Job) Object {
	f := c.filterFor(j.Namespace, &j.Spec.Template.Spec)
	o := f.owner(KindJob, &j.ObjectMeta, unlessSuspended(j.Spec.Suspend))
	w := &o.workload
	w.LastSuccess = optionalMoment(j.Status.CompletionTime)
	ended := false
	for _, cond := range j.Status.Conditions {
		switch {
		case cond.Status != corev1.ConditionTrue:
		case cond.Type == batchv1.JobComplete:
			ended, w.LastSuccess = true, instant.Latest(w.LastSuccess, moment(cond.LastTransitionTime))
		case cond.Type == batchv1.JobSuccessCriteriaMet:
			ended = true
		case (cond.Type == batchv1.JobFailed || cond.Type == batchv1.JobFailureTarget) && w.FailedRun == nil:
			ended, w.FailedRun = true, &snapshot.FailedRun{
				Name: o.key.Name, UID: o.uid, Reason: f.reason(cond.Reason), Message: f.message(cond.Message), At: moment(cond.LastTransitionTime),
			}
		}
	}
	w.Lacking = !ended && w.Desired > 0 && j.Status.Active < podsNeeded(j)
	o.noteRun(j)
	return o
}

func podsNeeded(j *batchv1.Job) int32 {
	parallelism := ptr.Deref(j.Spec.Parallelism, 1)
	switch {
	case j.Spec.Completions != nil:
		return min(parallelism, *j.Spec.Completions-j.Status.Succeeded)
	case j.Status.Succeeded > 0:
		return 0
	}
	return parallelism
}

func (c *Compactor) cronJob(j *batchv1.CronJob) Object {
	o := c.filterFor(j.Namespace, &j.Spec.JobTemplate.Spec.Template.Spec).owner(KindCronJob, &j.ObjectMeta, 1)
	o.workload.Suspended, o.workload.LastSuccess = ptr.Deref(j.Spec.Suspend, false), optionalMoment(j.Status.LastSuccessfulTime)
	o.noteSchedule(j)
	return o
}

func unlessSuspended(suspend *bool) int32 {
	if ptr.Deref(suspend, false) {
		return 0
	}
	return 1
}
