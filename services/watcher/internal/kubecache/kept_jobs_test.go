package kubecache

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/platform"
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

func TestACronJobTellsOfTheLatestOfTheJobsThatAreLeft(t *testing.T) {
	type told struct {
		Started, Ended  time.Time
		Failed, Running string
	}
	const names = 12
	b, random := newBench(Options{}), rand.New(rand.NewPCG(1, 2))
	b.put(nightly())
	cronJob := b.spaces[apitest.Namespace].allOwners()[0]
	var jobs [names]*batchv1.Job
	for step := range 2000 {
		n := random.IntN(names)
		job := runOfNightly(n, n)
		if n%4 == 3 {
			job.Annotations = map[string]string{platform.ManualRunAnnotation: "manual"}
		}
		if pick := random.IntN(8); pick < 3 {
			b.remove(job)
			jobs[n] = nil
		} else {
			if pick > 3 {
				job = endedRun(job, pick > 5)
			}
			b.put(job)
			jobs[n] = job
		}
		var want, got told
		for n, job := range jobs {
			if job == nil {
				continue
			}
			scheduled := n%4 != 3
			for _, end := range job.Status.Conditions {
				if end.Type == batchv1.JobFailed {
					want.Failed = job.Name
				}
				if scheduled {
					want.Ended = end.LastTransitionTime.Time
				}
			}
			if scheduled {
				want.Started = job.CreationTimestamp.Time
			}
			if scheduled && want.Running == "" && len(job.Status.Conditions) == 0 {
				want.Running = job.Name
			}
		}
		w := cronJob.sent.snapshot("")
		if got.Started, got.Ended = w.Cron.LastStarted, w.Cron.LastEnded; w.FailedRun != nil {
			got.Failed = w.FailedRun.Name
		}
		if w.Running != nil && !w.Running.Manual {
			got.Running = w.Running.Name
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("step %d (-want +got):\n%s", step, diff)
		}
	}
}
