package engine_test

import (
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// In these scenarios, and in batchScenarios and platformScenarios, a workload whose name starts with "ok-" is an innocent twin.

func unscheduled(p *story.Pod) {
	p.Node.Name, p.Unscheduled = "", &snapshot.Condition{Reason: "Unschedulable", Message: "0/2 nodes are available", Since: p.Created}
}

func unanswered(p *story.Pod) { p.Node.Name = "" }

func schedule(p *story.Pod) *story.Pod {
	p.Node.Name, p.Unscheduled = "node-0", nil
	return p.Update()
}

func creating(p *story.Pod) *story.Pod { return p.WaitFor("ContainerCreating", "") }

// recreate has a controller replace its one pod after each period, and returns the last.
func recreate(s *story.Story, w *story.Workload, rounds int, period, gap time.Duration, create func(name string) *story.Pod) (p *story.Pod) {
	for i := range rounds {
		if p != nil {
			p.Delete()
			s.Wait(gap)
		}
		p = create(fmt.Sprint(w.Chain.Workload.Name, "-", i))
		s.Wait(period)
	}
	return p
}

func flap(s *story.Story, p *story.Pod, rounds int, down, up time.Duration) {
	for range rounds {
		p.SetReady(false)
		s.Wait(down)
		p.SetReady(true)
		s.Wait(up)
	}
}

// exitCleanly lets each run last so long, with the kubelet's back-off between them.
func exitCleanly(s *story.Story, p *story.Pod, rounds int, run time.Duration) {
	for backOff := 10 * second; rounds > 0; rounds-- {
		s.Wait(run)
		if run >= 10*minute {
			backOff = 10 * second
		}
		p.Exit(0, "Completed").WaitFor("CrashLoopBackOff", "")
		s.Wait(backOff)
		p.Start()
		backOff = min(2*backOff, 5*minute)
	}
}

func pastDeadline(s *story.Story, w *story.Workload) {
	w.PastDeadline = &snapshot.Condition{Reason: "ProgressDeadlineExceeded", Message: "ReplicaSet has timed out progressing.", Since: s.Now}
	w.Update()
}

var progressScenarios = []scenario{
	{name: "start-stuck-then-starts", tell: func(s *story.Story) {
		pod := func(name string, options ...story.Option) *story.Pod {
			return s.Workload("StatefulSet", name, 1).Pod(name+"-0", options...)
		}
		pull, untaken, slow := creating(pod("pull")), pod("untaken"), creating(pod("ok-slow-pull"))
		initializing := func(name string, options ...story.Option) *story.Pod {
			return pod(name, append(options, story.With("init", snapshot.Init))...).WaitFor("PodInitializing", "").In("init").StartUnready()
		}
		hung, steps := initializing("init"), initializing("ok-slow-steps")
		s.Workload("Job", "ok-long-init", 1).Pod("job-a", story.RunOnce, story.With("init", snapshot.Init)).WaitFor("PodInitializing", "").In("init").StartUnready()
		s.Wait(25 * minute)
		slow.Start()
		steps.Exit(0, "Completed")
		s.Wait(20 * minute)
		for _, p := range []*story.Pod{pull, untaken, hung.Exit(0, "Completed").In("app"), steps.In("app")} {
			p.Start()
		}
		s.Wait(3 * minute)
	}},
	{name: "start-stuck-on-first-sight", unseen: true, tell: func(s *story.Story) {
		creating(s.Workload("DaemonSet", "pull", 1).Pod("pull-a"))
		late := s.Workload("Deployment", "ok-just-scheduled", 1).Pod("late-a", unscheduled)
		s.Wait(time.Hour)
		late.Scheduled = s.Now
		schedule(late)
		s.Restart()
		s.Wait(minute)
	}},
	{name: "no-scheduler-answers", tell: func(s *story.Story) {
		p := s.Workload("Deployment", "web", 1).Pod("web-a", unanswered)
		slow := s.Workload("Deployment", "ok-busy-scheduler", 1).Pod("slow-a", unanswered)
		s.Wait(3 * minute)
		schedule(slow).Start()
		s.Wait(5 * minute)
		schedule(p).Start()
		s.Wait(3 * minute)
	}},
	{name: "recreated-before-each-timer", tell: func(s *story.Story) {
		play := func(name string, rounds int, period, gap time.Duration, create func(w *story.Workload, name string) *story.Pod) {
			w := s.Workload("StatefulSet", name, 1)
			if p := schedule(recreate(s, w, rounds, period, gap, func(name string) *story.Pod { return create(w, name) })); p.App.Running {
				p.SetReady(true)
			} else {
				p.Start()
			}
			s.Wait(3 * minute)
		}
		pending := func(w *story.Workload, name string) *story.Pod { return w.Pod(name, unscheduled) }
		starting := func(w *story.Workload, name string) *story.Pod { return w.Pod(name).StartUnready() }
		play("pending", 4, 2*minute, 0, pending)
		play("pending-with-pauses", 4, 2*minute, 3*minute, pending)
		play("no-image", 4, 40*second, 10*second, func(w *story.Workload, name string) *story.Pod { return w.Pod(name).WaitFor("ErrImagePull", "") })
		play("never-ready", 4, 4*minute, 0, starting)
		play("pull", 5, 10*minute, 0, func(w *story.Workload, name string) *story.Pod { return creating(w.Pod(name)) })
		play("ok-slow-start-drained-once", 2, 4*minute, 0, starting)
		play("ok-pending-now-and-then", 3, 2*minute, 6*minute, pending)
	}},
	{name: "replacement-comes-before-the-deletion", tell: func(s *story.Story) {
		w := s.Owner("example.com/v1", "Machine", "vm")
		p := w.Pod("vm-0", unscheduled, story.RunOnce)
		for i := range 3 {
			s.Wait(3 * minute)
			next := w.Pod(fmt.Sprint("vm-", i+1), unscheduled, story.RunOnce)
			s.Wait(20 * second)
			p.Delete()
			p = next
		}
	}},
	{name: "rollout-onto-new-nodes-is-silent", tell: func(s *story.Story) {
		w := s.Workload("Deployment", "ok-web", 8)
		var old []*story.Pod
		for i := range 8 {
			old = append(old, w.Pod(fmt.Sprint("old-", i)).Start())
		}
		for i, p := range old {
			p.Delete()
			next, spare := w.Pod(fmt.Sprint("new-", i), unscheduled), w.Pod(fmt.Sprint("spare-", i), unscheduled)
			s.Wait(3 * minute)
			spare.Delete()
			schedule(next).StartUnready()
			s.Wait(4 * minute)
			next.SetReady(true)
		}
	}},
	{name: "pods-are-replaced-as-soon-as-they-are-ready", tell: func(s *story.Story) {
		play := func(name string, ready time.Duration) {
			w := s.Workload("Deployment", name, 1)
			recreate(s, w, 12, ready, 0, func(name string) *story.Pod {
				p := w.Pod(name).StartUnready()
				s.Wait(4 * minute)
				return p.SetReady(true)
			})
			s.Wait(3 * minute)
		}
		play("web", 10*second)
		play("ok-deployed-often", 6*minute)
	}},
	{name: "readiness-flaps", tell: func(s *story.Story) {
		play := func(name string, rounds int, down, up time.Duration) {
			w := s.Workload("Deployment", name, 1)
			flap(s, w.Pod(name+"-a").Start(), rounds, down, up)
			s.Wait(4 * minute)
		}
		play("mostly-down", 8, 45*second, 15*second)
		play("half-down", 20, 10*second, 10*second)
		play("up-for-longer-than-a-recovery", 10, 55*second, 130*second)
		play("ok-blips", 10, 20*second, 3*minute)
		play("ok-two-spells", 2, 55*second, 10*second)
	}},
	{name: "clean-exits-until-the-back-off-keeps-it-down", tell: func(s *story.Story) {
		play := func(name string, rounds int, run time.Duration) {
			exitCleanly(s, s.Workload("Deployment", name, 1).Pod(name+"-a").Start(), rounds, run)
			s.Wait(14 * minute)
		}
		play("three-minutes", 8, 3*minute)
		play("eight-minutes", 6, 8*minute)
		play("ok-a-few", 3, 3*minute)
		play("ok-quarter-hourly", 6, 15*minute)
	}},
	{name: "clean-exits-before-it-is-ever-ready", tell: func(s *story.Story) {
		p := s.Workload("Deployment", "web", 1).Pod("web-a")
		for range 4 {
			p.StartUnready()
			s.Wait(4 * minute)
			p.Exit(0, "Completed")
			s.Wait(10 * second)
		}
		p.Start()
		s.Wait(3 * minute)
	}},
	{name: "a-clean-exit-is-never-restarted", tell: func(s *story.Story) {
		stays, late := only(s, "Deployment", "web"), only(s, "Deployment", "ok-backs-off")
		s.Wait(15 * minute)
		stays.Exit(0, "Completed")
		late.Exit(0, "Completed")
		s.Wait(5 * minute)
		late.Start()
		s.Wait(30 * minute)
		stays.Start()
		s.Wait(3 * minute)
	}},
	{name: "an-operator-pauses-between-tries", tell: func(s *story.Story) {
		play := func(name string, gap time.Duration) {
			w := s.Owner("example.com/v1", "PodSet", name)
			recreate(s, w, 6, 4*minute, gap, func(name string) *story.Pod { return w.Pod(name, unscheduled) }).Delete()
			s.Wait(70 * minute)
		}
		play("briefly", 3*minute)
		play("for-long", 8*minute)
	}},
	{name: "an-autoscaler-gives-up-before-each-timer", tell: func(s *story.Story) {
		play := func(name string, startsEvery int) {
			w := s.Workload("Deployment", name, 0)
			for i := 1; i <= 7; i++ {
				w.Desired = 1
				w.Update()
				p := w.Pod(fmt.Sprint(name, "-", i)).WaitFor("ErrImagePull", "")
				if s.Wait(45 * second); i%startsEvery == 0 {
					p.Start()
				}
				w.Desired = 0
				w.Update()
				p.Delete()
				s.Wait(10 * minute)
			}
		}
		play("web", 100)
		play("ok-starts-now-and-then", 3)
	}},
	{name: "the-obstacle-goes-during-a-long-pause", tell: func(s *story.Story) {
		w := s.Owner("example.com/v1", "PodSet", "ok-web")
		recreate(s, w, 3, 4*minute, 6*minute, func(name string) *story.Pod { return w.Pod(name, unscheduled) }).Delete()
		s.Wait(6 * minute)
		p := w.Pod("last", unscheduled)
		s.Wait(90 * second)
		schedule(p).Start()
		s.Wait(10 * minute)
	}},
	{name: "never-created", tell: func(s *story.Story) {
		lacking := func(kind, name string, desired int) *story.Workload {
			w := s.Workload(kind, name, desired)
			w.Created, w.Lacking = s.Now, true
			if kind == "Job" {
				w.Running = &snapshot.Run{Name: name, UID: name, Created: s.Now}
			}
			w.Update()
			return w
		}
		none, some, job, slow := lacking("Deployment", "none", 1), lacking("StatefulSet", "some", 2), lacking("Job", "job", 1), lacking("StatefulSet", "ok-one-by-one", 3)
		paused := lacking("Deployment", "ok-paused", 1)
		paused.Paused = true
		paused.Update()
		some.Pod("some-0").Start()
		for i := range 2 {
			slow.Pod(fmt.Sprint("slow-", i)).Start()
			s.Wait(20 * minute)
		}
		for _, w := range []*story.Workload{none, some, job, slow} {
			w.Pod(w.Chain.Workload.Name + "-last").Start()
			w.Lacking = false
			w.Update()
		}
		s.Wait(3 * minute)
	}},
	{name: "rollout-stuck-until-it-is-undone", tell: func(s *story.Story) {
		w, _ := web(s)
		stuck := creating(w.Pod("web-b"))
		s.Wait(10 * minute)
		pastDeadline(s, w)
		s.Wait(5 * minute)
		s.Revoke("Deployment")
		s.Wait(5 * minute)
		s.Revoke()
		stuck.Delete()
		w.PastDeadline = nil
		w.Update()
		s.Wait(3 * minute)
	}},
	{name: "rollout-stuck-adds-nothing-to-a-cause-that-says-why", tell: func(s *story.Story) {
		w, _ := web(s)
		w.Pod("web-b").WaitFor("ImagePullBackOff", "")
		paused := s.Workload("Deployment", "ok-paused", 1)
		paused.Paused = true
		s.Wait(10 * minute)
		pastDeadline(s, w)
		pastDeadline(s, paused)
		s.Wait(5 * minute)
	}},
	{name: "a-rule-raises-a-built-in-cause", policy: "rules: [{cause: RolloutStuck, match: {reason: RolloutAborted}}]", tell: func(s *story.Story) {
		w, _ := web(s)
		w.Warn("RolloutAborted", "analysis failed")
		s.Wait(15 * minute)
	}},
	{name: "an-autoscaler-takes-it-to-zero-and-back", tell: func(s *story.Story) {
		w := s.Workload("Deployment", "web", 0)
		scale := func(n int) {
			w.Desired = n
			w.Update()
		}
		for i := range 4 {
			scale(1)
			p := w.Pod(fmt.Sprint("web-", i)).Start().Crash()
			s.Wait(5 * minute)
			scale(0)
			p.Delete()
			s.Wait(40 * minute)
		}
		s.Wait(time.Hour)
	}},
	{name: "two-of-an-operators-three-are-no-recovery", tell: func(s *story.Story) {
		cluster := func(name string) (*story.Workload, *story.Pod) {
			w := s.Owner("example.com/v1", "PodSet", name)
			pods := []*story.Pod{w.Pod(name + "-0"), w.Pod(name + "-1"), w.Pod(name + "-2")}
			pods[0].Start()
			pods[1].Start()
			return w, pods[2]
		}
		replaced, first := cluster("replaced-late")
		_, second := cluster("never-replaced")
		surging, third := cluster("surge-withdrawn")
		third.Start()
		s.Wait(minute)
		for _, p := range []*story.Pod{first.Start(), second.StartUnready(), surging.Pod("surge").StartUnready()} {
			p.Crash().Delete()
		}
		s.Wait(20 * minute)
		replaced.Pod("replaced-late-2").Start()
		s.Wait(25 * time.Hour)
	}},
}
