package engine_test

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
)

// Stalls are the faults in which nothing crashes, and a workload stays down all the same.

const (
	beat       = 15 * second
	cronPeriod = 2 * minute
)

// addStalls leaves a cluster of workloads to which stalls happen.
func (c *cluster) addStalls() {
	c.stalls = true
	stalls := []string{"no-scheduler", "hung-pull", "recreated", "flaps", "crash", "heal", "heal"}
	c.slots = slices.DeleteFunc(c.slots, func(sl *slot) bool { return !slices.Contains(sl.actions, "replace") })
	for _, sl := range c.slots {
		sl.actions = stalls
	}
	api := &slot{path: "shop/api", owner: c.Workload("Deployment", "api", 1), actions: append([]string{"past-deadline", "past-deadline"}, stalls...)}
	c.spawn(api).Start()
	c.slots = append(c.slots, api)
	for _, policy := range []string{"Forbid", "Replace"} {
		name := strings.ToLower(policy)
		cron := c.CronJob(name, "*/2 * * * *", concurrency(policy))
		c.slots = append(c.slots, &slot{path: "shop/" + name, owner: cron.Workload, cron: cron, actions: []string{"no-start", "run-hangs", "heal"}})
	}
}

func (c *cluster) stall(sl *slot, action string) {
	if action == "flaps" {
		sl.fail(action, 5*minute, "")
		return
	}
	sl.pod.Delete()
	switch p := c.spawn(sl); action {
	case "no-scheduler":
		unanswered(p)
		p.Update()
		sl.fail(action, 5*minute, "")
	case "recreated":
		unscheduled(p)
		p.Update()
		sl.fail(action, 5*minute, "")
	case "hung-pull":
		creating(p)
		sl.fail(action, 30*minute, "")
	case "past-deadline":
		pastDeadline(c.Story, sl.owner)
		sl.fail(action, 0, "Deployment")
	}
}

func (c *cluster) applyToCron(sl *slot, action string) (interrupted bool) {
	c.Wait(second)
	if sl.fault = ""; sl.cron.Running != nil {
		sl.cron.Succeed()
	}
	switch action {
	case "no-start":
		sl.fail(action, cronPeriod+5*minute, "CronJob")
	case "run-hangs":
		sl.fail(action, 2*cronPeriod+5*minute, "Job")
	}
	return true
}

// finishRuns ends the healthy runs, which a step of the whole story's clock would make an hour old.
func (c *cluster) finishRuns() {
	for _, sl := range c.slots {
		if sl.cron != nil && sl.cron.Running != nil && sl.fault == "" {
			sl.cron.Succeed()
		}
	}
}

// pass lets time pass, while controllers and probes go on with what they do.
func (c *cluster) pass(d time.Duration) {
	if !c.stalls {
		c.Wait(d)
		return
	}
	for ; d > 0; d -= beat {
		c.Wait(min(d, beat))
		for _, sl := range c.slots {
			c.goOn(sl)
		}
	}
}

func (c *cluster) goOn(sl *slot) {
	switch p := sl.pod; {
	case sl.fault == "flaps" && p.Ready.True, sl.fault == "flaps" && c.Now.Sub(p.Ready.Since) >= 3*beat:
		p.SetReady(!p.Ready.True)
	case sl.fault == "recreated" && c.Now.Sub(p.Created) >= 2*minute:
		p.Delete()
		unscheduled(c.spawn(sl))
		sl.pod.Update()
	case sl.cron != nil && sl.fault != "no-start":
		runController(c.Story, sl.cron, sl.fault == "run-hangs")
	}
}

func runController(s *story.Story, cron *story.CronJob, hangs bool) {
	if cron.Running != nil && !hangs {
		cron.Succeed()
	}
	if due := s.Now.Truncate(cronPeriod); due.After(cron.Cron.LastScheduled) && (cron.Running == nil || cron.Cron.Concurrency == "Replace") {
		cron.Replace(due)
	}
}
