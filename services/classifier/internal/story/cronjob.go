package story

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// CronJob is a CronJob with at most one run under way. The story plays its controller.
type CronJob struct {
	*Workload
	pod *Pod
}

// CronJob creates one that has never run.
func (s *Story) CronJob(name, schedule string, options ...func(*snapshot.Cron)) *CronJob {
	w := s.Owner("batch/v1", "CronJob", name)
	w.Desired, w.Created, w.Cron = 1, s.Now, &snapshot.Cron{Schedule: schedule}
	for _, option := range options {
		option(w.Cron)
	}
	return &CronJob{Workload: w.Create()}
}

// Change changes a copy, since snapshots that were sent are read-only, and sends the CronJob.
func (c *CronJob) Change(change func(*snapshot.Cron)) {
	c.Cron = new(*c.Cron)
	change(c.Cron)
	c.Update()
}

// Start starts the run that was due at that time.
func (c *CronJob) Start(due time.Time) {
	now, name := c.story.Now, fmt.Sprint(c.Chain.Workload.Name, "-", due.Format("1504"))
	c.Running = &snapshot.Run{Name: name, UID: c.story.uid(), Created: now, Started: now}
	c.Change(func(cron *snapshot.Cron) { cron.LastScheduled, cron.LastStarted, cron.Active = due, now, true })
	c.pod = c.Pod(name, RunOnce).Start()
}

// Succeed ends the run well.
func (c *CronJob) Succeed() {
	c.pod.Exit(0, "Completed").Finish("Succeeded", "", "").Vanish()
	c.Running, c.LastSuccess = nil, c.story.Now
	c.Change(func(cron *snapshot.Cron) { cron.LastEnded, cron.Active = c.story.Now, false })
}

// DeleteRun deletes the run's Job.
func (c *CronJob) DeleteRun() {
	c.Running = nil
	c.Change(func(cron *snapshot.Cron) { cron.Active = false })
	c.pod.Delete()
}

// Replace is Start after deleting the run that is under way, if there is one.
func (c *CronJob) Replace(due time.Time) {
	if c.Running != nil {
		c.DeleteRun()
	}
	c.Start(due)
}
