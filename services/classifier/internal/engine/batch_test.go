package engine_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// runEvery has the controller start so many runs of that length, each when it is due or else when the last has ended.
func runEvery(s *story.Story, c *story.CronJob, period time.Duration, lengths ...time.Duration) {
	for _, length := range lengths {
		if !c.Cron.LastScheduled.Before(s.Now.Truncate(period)) {
			s.Wait(s.Now.Truncate(period).Add(period).Sub(s.Now))
		}
		c.Start(s.Now.Truncate(period))
		s.Wait(length)
		c.Succeed()
	}
}

func lateBy(d time.Duration) func(*snapshot.Cron) {
	return func(c *snapshot.Cron) { c.StartingDeadline = &d }
}

func concurrency(policy string) func(*snapshot.Cron) {
	return func(c *snapshot.Cron) { c.Concurrency = policy }
}

var batchScenarios = []scenario{
	{name: "schedule-missed-until-a-job-starts", tell: func(s *story.Story) {
		c := s.CronJob("backup", "*/10 * * * *")
		runEvery(s, c, 10*minute, minute, minute)
		s.Wait(10 * minute)
		c.Warn("FailedCreate", "exceeded quota")
		s.Wait(25 * minute)
		runEvery(s, c, 10*minute, minute, minute)
	}},
	{name: "schedule-missed-in-its-time-zone", tell: func(s *story.Story) {
		s.CronJob("utc", "0 13 * * *")
		s.CronJob("kolkata", "0 19 * * *", func(c *snapshot.Cron) { c.TimeZone = "Asia/Kolkata" })
		s.CronJob("ok-new-york", "0 13 * * *", func(c *snapshot.Cron) { c.TimeZone = "America/New_York" })
		s.CronJob("ok-controller-is-not-on-utc", "0 13 * * *", func(c *snapshot.Cron) { c.LastScheduled = s.Now.Add(-7 * time.Hour) })
		s.CronJob("ok-unreadable", "whenever")
		s.Wait(2 * time.Hour)
	}},
	{name: "schedule-missed-against-a-starting-deadline", tell: func(s *story.Story) {
		s.CronJob("short", "10 * * * *", lateBy(10*second))
		s.CronJob("long", "10 * * * *", lateBy(30*minute))
		s.CronJob("longer-than-its-period", "*/10 * * * *", lateBy(24*time.Hour))
		late := s.CronJob("ok-late", "10 * * * *", lateBy(30*minute))
		s.Wait(35 * minute)
		late.Start(story.Start.Add(10 * minute))
		s.Wait(10 * minute)
	}},
	{name: "schedule-is-not-missed-by-a-change", tell: func(s *story.Story) {
		resumed, moved, busy := s.CronJob("ok-resumed", "10 * * * *"), s.CronJob("ok-moved", "50 * * * *"), s.CronJob("ok-busy", "10 * * * *", concurrency("Forbid"))
		later := s.CronJob("ok-moved-by-hours", "0 13 * * *", lateBy(minute), func(c *snapshot.Cron) { c.LastScheduled = s.Now.Add(-23 * time.Hour) })
		later.Change(func(c *snapshot.Cron) { c.Schedule = "0 18 * * *" })
		resumed.Suspended = true
		resumed.Update()
		busy.Start(s.Now.Add(-50 * minute))
		s.Wait(30 * minute)
		created := s.CronJob("ok-new", "10 * * * *")
		resumed.Suspended = false
		resumed.Update()
		moved.Change(func(c *snapshot.Cron) { c.Schedule = "10 * * * *" })
		busy.Succeed()
		s.Wait(30 * minute)
		for _, hourly := range []*story.CronJob{resumed, moved, busy, created} {
			hourly.Delete()
		}
		s.Wait(2 * time.Hour)
	}},
	{name: "schedule-is-not-missed-while-blind", unseen: true, tell: func(s *story.Story) {
		s.CronJob("ok-before-we-looked", "5 12 * * *")
		s.CronJob("ok-watcher-down", "30 12 * * *")
		s.CronJob("ok-watch-stalled", "0 13 * * *")
		s.CronJob("ok-unlisted", "30 13 * * *")
		s.CronJob("ok-clock-stepped", "30 14 * * *")
		s.CronJob("watched", "10 15 * * *")
		s.Wait(20 * minute)
		s.Restart()
		s.Wait(5 * minute)
		s.Unwatched = true
		s.Wait(20 * minute)
		s.Restart()
		s.Wait(10 * minute)
		s.Stalled = true
		s.Wait(20 * minute)
		s.Stalled = false
		s.Wait(10 * minute)
		s.Revoke("CronJob")
		s.Wait(20 * minute)
		s.Revoke()
		s.Wait(15 * minute)
		s.StepClock(time.Hour)
		s.Wait(20 * minute)
	}},
	{name: "run-hangs-and-blocks-the-next", tell: func(s *story.Story) {
		runEvery(s, s.CronJob("backup", "*/10 * * * *", concurrency("Forbid")), 10*minute, minute, 39*minute, 2*minute, 2*minute, 2*minute)
	}},
	{name: "each-run-blocks-the-next", tell: func(s *story.Story) {
		runEvery(s, s.CronJob("backup", "*/10 * * * *", concurrency("Forbid")), 10*minute, 12*minute, 12*minute, 12*minute, 12*minute, minute, minute)
	}},
	{name: "one-slow-run-is-silent", tell: func(s *story.Story) {
		runEvery(s, s.CronJob("ok-backup", "*/10 * * * *", concurrency("Forbid")), 10*minute, minute, 19*minute, 5*minute, 5*minute, 15*minute, minute)
	}},
	{name: "slow-starts-on-a-tight-schedule-are-silent", tell: func(s *story.Story) {
		runEvery(s, s.CronJob("ok-poll", "* * * * *", concurrency("Forbid")), minute, 10*second, 4*minute, 90*second, 90*second, 10*second)
	}},
	{name: "runs-are-replaced-unfinished", tell: func(s *story.Story) {
		always, once := s.CronJob("always", "*/5 * * * *", concurrency("Replace")), s.CronJob("ok-now-and-then", "*/5 * * * *", concurrency("Replace"))
		for i := range 6 {
			always.Replace(s.Now)
			once.Replace(s.Now)
			s.Wait(4 * minute)
			if i%2 == 1 {
				once.Succeed()
			}
			if i == 5 {
				always.Succeed()
			}
			s.Wait(minute)
		}
	}},
	{name: "run-outlasts-its-max-runtime", tell: func(s *story.Story) {
		limited := func(name string, limit time.Duration) *story.CronJob {
			c := s.CronJob(name, "0 12 * * *")
			c.MaxRuntime, c.LastSuccess = limit, s.Now.Add(-time.Hour)
			c.Start(s.Now)
			return c
		}
		finishes, killed, quick := limited("finishes", 20*minute), limited("is-deleted", 20*minute), limited("ok-quick", time.Hour)
		job := s.Workload("Job", "import", 1)
		job.MaxRuntime, job.Running = 15*minute, &snapshot.Run{Name: "import", UID: "import", Created: s.Now, Started: s.Now}
		job.Update()
		s.Wait(30 * minute)
		finishes.Succeed()
		quick.Succeed()
		killed.DeleteRun()
		job.Delete()
		s.Wait(10 * minute)
		killed.Start(s.Now)
		s.Wait(5 * minute)
		killed.Succeed()
	}},
	{name: "pod-failure-policy", tell: func(s *story.Story) {
		pod := func(name string, rules ...snapshot.FailureRule) *story.Pod {
			w := s.Workload("Job", name, 1)
			w.FailureRules = rules
			w.Update()
			return w.Pod(name+"-a", story.RunOnce).Start()
		}
		exit := func(p *story.Pod, code int) { p.Exit(code, "Error").Finish("Failed", "", "") }
		evict := func(p *story.Pod, why string) {
			p.Warn("Evicted", why).Exit(137, "Error").Finish("Failed", "Evicted", why)
		}
		in, disruption := snapshot.FailureRule{Ignore: true, ExitCodes: []int{42}}, snapshot.FailureRule{Ignore: true, OnDisruption: true}
		exit(pod("ok-in", in), 42)
		exit(pod("ok-not-in", snapshot.FailureRule{Ignore: true, ExitCodes: []int{1}, NotIn: true}), 42)
		evict(pod("ok-disrupted", disruption), "The node was low on resource: memory.")
		exit(pod("other-code", in, disruption), 1)
		exit(pod("other-container", snapshot.FailureRule{Ignore: true, ExitCodes: []int{42}, Container: "other"}), 42)
		exit(pod("earlier-rule", snapshot.FailureRule{ExitCodes: []int{42}}, in), 42)
		evict(pod("own-storage", disruption), "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.")
		s.Wait(minute)
	}},
	{name: "scaled-job-whose-jobs-are-cleaned-up", tell: func(s *story.Story) {
		w := s.Owner("keda.sh/v1alpha1", "ScaledJob", "worker")
		w.Desired = 1
		for i := range 3 {
			w.Create()
			w.Pod(fmt.Sprint("worker-", i), story.RunOnce).Start().Exit(1, "Error").Finish("Failed", "", "").Vanish()
			w.Delete()
			s.Wait(minute)
		}
		w.LastSuccess = s.Now
		w.Create()
	}},
}

func TestWhyCanFindAWorkloadThatRestsWithoutPods(t *testing.T) {
	t.Parallel()
	s := story.New()
	backup, idle := s.CronJob("backup", "0 12 * * *"), s.Workload("Deployment", "idle", 0).Create()
	s.Workload("Deployment", "web", 1).Create()
	e, seen := engine.New(policy.Default(), engine.Options{}), 0
	views := map[string]string{}
	want := func(names ...string) {
		t.Helper()
		run(e, s.Snapshots[seen:])
		seen = len(s.Snapshots)
		for _, r := range must(e.Changes())(t).Verdicts {
			if delete(views, r.Key); r.Value != nil {
				views[r.Key] = must(record.VerdictsKind.Decode(r.Value))(t).Workload.Name
			}
		}
		if got := slices.Sorted(maps.Values(views)); !slices.Equal(got, names) {
			t.Errorf("got views of %q, want %q", got, names)
		}
	}
	want("backup", "idle")
	idle.Desired = 1
	idle.Update()
	want("backup")
	backup.Delete()
	s.Wait(minute)
	want()
}

func TestWhyTellsOfAMaxRuntimeThatCannotBeRead(t *testing.T) {
	t.Parallel()
	for value, unreadable := range map[string]bool{"": false, "90m": false, "2d": true, "3600": true, "0s": true, "-1h": true} {
		s := story.New()
		c := s.CronJob("backup", "0 12 * * *")
		c.MaxRuntime = policy.MaxRuntime(value)
		c.Start(s.Now)
		s.Wait(10 * minute)
		e := engine.New(policy.Default(), engine.Options{})
		if events := run(e, s.Snapshots); len(events) > 0 {
			t.Errorf("%q:\n%s", value, transcript(events))
		}
		told := slices.ContainsFunc(must(e.Changes())(t).Verdicts, func(r engine.Record) bool {
			recent := must(record.VerdictsKind.Decode(r.Value))(t).Recent
			return len(recent) > 0 && strings.Contains(recent[0].Seen, policy.MaxRuntimeAnnotation)
		})
		if told != unreadable {
			t.Errorf("%q: why tells of it: %t", value, told)
		}
	}
}
