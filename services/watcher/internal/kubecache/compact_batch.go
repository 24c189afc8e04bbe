package kubecache

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// The API server allows no more than these in a podFailurePolicy.
const (
	maxFailureRules = 20
	maxExitCodes    = 255
)

// noteRun adds what a Job says of its run, once its conditions have been read.
func (o *ownerObject) noteRun(j *batchv1.Job) {
	w := &o.workload
	_, o.manual = j.Annotations[platform.ManualRunAnnotation]
	w.MaxRuntime, w.FailureRules = policy.MaxRuntime(j.Annotations[policy.MaxRuntimeAnnotation]), failureRules(j.Spec.PodFailurePolicy)
	complete := slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == batchv1.JobComplete && c.Status == corev1.ConditionTrue
	})
	if complete || !w.LastSuccess.IsZero() || w.FailedRun != nil || w.Deleting {
		return
	}
	w.Running = &snapshot.Run{Name: o.key.Name, UID: o.uid, Created: o.workload.Created, Manual: o.manual}
	if w.Desired > 0 {
		w.Running.Started = optionalMoment(j.Status.StartTime)
	}
}

func failureRules(p *batchv1.PodFailurePolicy) (rules []snapshot.FailureRule) {
	if p == nil {
		return nil
	}
	for _, r := range first(p.Rules, maxFailureRules) {
		rule := snapshot.FailureRule{Ignore: r.Action == batchv1.PodFailurePolicyActionIgnore}
		rule.OnDisruption = slices.ContainsFunc(r.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && cmp.Or(c.Status, corev1.ConditionTrue) == corev1.ConditionTrue
		})
		if codes := r.OnExitCodes; codes != nil {
			rule.NotIn, rule.Container = codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpNotIn, short(ptr.Deref(codes.ContainerName, ""))
			for _, code := range first(codes.Values, maxExitCodes) {
				rule.ExitCodes = append(rule.ExitCodes, int(code))
			}
		}
		rules = append(rules, rule)
	}
	return rules
}

func (o *ownerObject) noteSchedule(j *batchv1.CronJob) {
	c := &snapshot.Cron{
		Schedule: short(j.Spec.Schedule), TimeZone: short(ptr.Deref(j.Spec.TimeZone, "")), Concurrency: short(j.Spec.ConcurrencyPolicy),
		Edited: j.Generation > 1, LastScheduled: optionalMoment(j.Status.LastScheduleTime), Active: len(j.Status.Active) > 0,
	}
	if seconds := j.Spec.StartingDeadlineSeconds; seconds != nil {
		const year = 365 * 24 * 60 * 60
		c.StartingDeadline = new(time.Duration(min(*seconds, year)) * time.Second)
	}
	o.workload.Cron, o.workload.MaxRuntime = c, policy.MaxRuntime(j.Annotations[policy.MaxRuntimeAnnotation])
}

// addRuns joins a workload with what its Jobs say of their runs.
func (b *Builder) addRuns(w *snapshot.Workload, o *owner) {
	var newest *keptOwner
	var started, ended time.Time
	var oldestLimit time.Duration
	for _, child := range o.telling() {
		if !child.live || b.stale(child) || child.ref.Kind != KindJob || child.workload() != o {
			continue
		}
		job := child.object
		if newest == nil || job.workload.Created.After(newest.workload.Created) {
			newest = job
		}
		if run := job.workload.Running; run != nil && (w.Running == nil || runsBefore(run, w.Running)) {
			w.Running, oldestLimit = run, job.workload.MaxRuntime
		}
		if !job.manual {
			started, ended = instant.Latest(started, job.workload.Created), instant.Latest(ended, job.workload.LastSuccess)
			if failed := job.workload.FailedRun; failed != nil {
				ended = instant.Latest(ended, failed.At)
			}
		}
	}
	if newest == nil {
		return
	}
	w.FailureRules, w.MaxRuntime = newest.workload.FailureRules, cmp.Or(w.MaxRuntime, oldestLimit)
	if w.Cron != nil {
		w.Cron = new(*w.Cron)
		w.Cron.LastStarted, w.Cron.LastEnded = started, ended
	}
}

// runsBefore puts the oldest scheduled run first.
func runsBefore(a, b *snapshot.Run) bool {
	return cmp.Or(count(a.Manual)-count(b.Manual), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) < 0
}
