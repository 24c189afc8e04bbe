package kubecache

import (
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func nightly() *batchv1.CronJob {
	return &batchv1.CronJob{ObjectMeta: apitest.Meta("nightly"), Spec: batchv1.CronJobSpec{Schedule: "* * * * *"}}
}

func runOfNightly(n, minute int) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: apitest.Meta(fmt.Sprint("nightly-", n), "CronJob", "nightly")}
	job.CreationTimestamp = metav1.NewTime(epoch.Add(time.Duration(minute) * time.Minute))
	return job
}

func endedRun(job *batchv1.Job, failed bool) *batchv1.Job {
	job = job.DeepCopy()
	end := batchv1.JobCondition{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(job.CreationTimestamp.Add(time.Second))}
	if !failed {
		end.Type, job.Status.CompletionTime = batchv1.JobComplete, &end.LastTransitionTime
	}
	job.Status.Conditions = []batchv1.JobCondition{end}
	return job
}
