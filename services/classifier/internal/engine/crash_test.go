package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	second       = time.Second
	minute       = time.Minute
	livenessKill = "Container app failed liveness probe, will be restarted"
)

// web is a Deployment whose one pod has been ready for a minute.
func web(s *story.Story, options ...story.Option) (*story.Workload, *story.Pod) {
	w := s.Workload("Deployment", "web", 1)
	p := w.Pod("web-a", options...).Start()
	s.Wait(minute)
	return w, p
}

var crashScenarios = []scenario{
	{name: "fails-as-it-starts", tell: func(s *story.Story) {
		pod := func(name string, options ...story.Option) *story.Pod {
			return s.Workload("Deployment", name, 1).Pod(name+"-a", options...)
		}
		slow := pod("slow", func(p *story.Pod) { p.Containers[0].Startup = "GET :8080/started" }).StartUnready()
		slow.Warn("Unhealthy", "Startup probe failed: connection refused").Killing("Container app failed startup probe, will be restarted").Exit(137, "Error")
		pod("hook").StartUnready().Warn("FailedPostStartHook", "PostStartHook failed").Killing("FailedPostStartHook").Exit(137, "Error")
		pod("command").StartUnready().Exit(128, "StartError")
		pod("hook-unrecorded").WaitFor("PostStartHookError", "exit status 1")
		pod("command-unrecorded").WaitFor("RunContainerError", "no such file or directory")
		pod("loop-unrecorded").WaitFor("CrashLoopBackOff", "back-off 10s")
		s.Wait(10 * second)
	}},
	{name: "oom-then-recovery", tell: func(s *story.Story) {
		_, p := web(s)
		p.Exit(137, "OOMKilled").WaitFor("CrashLoopBackOff", "")
		s.Wait(10 * second)
		p.Start()
		s.Wait(5 * minute)
	}},
	{name: "crash-loop-is-no-stream-of-updates", tell: func(s *story.Story) {
		_, p := web(s)
		for range 12 {
			p.Crash()
			s.Wait(3 * minute)
			p.Start()
			s.Wait(5 * second)
		}
	}},
	{name: "termination-message-stands-in-for-a-log", tell: func(s *story.Story) {
		exit := func(name string) *story.Pod {
			p := s.Workload("Deployment", name, 1).Pod(name + "-a").Start()
			return p.Unseen(func() { p.ExitLogged(1).App.Ended.Message = "the termination message" })
		}
		exit("logged").Log("the log")
		exit("empty").Log("")
		exit("late")
		s.Wait(10 * second)
	}},
	{name: "many-pods-one-incident", tell: func(s *story.Story) {
		w := s.Workload("StatefulSet", "db", 3)
		var pods []*story.Pod
		for i := range 3 {
			pods = append(pods, w.Pod(fmt.Sprint("db-", i), story.Index(i)).Start())
		}
		for _, p := range pods {
			p.Crash()
		}
		pods[1].Delete()
		w.Pod("db-1", story.Index(1)).Start().Crash().Start().Exit(0, "OOMKilled")
	}},
	{name: "flapping-doubles-the-wait", tell: func(s *story.Story) {
		_, p := web(s)
		for _, quiet := range []time.Duration{3 * minute, 5 * minute, 80 * minute, 3 * minute} {
			p.Crash().Start()
			s.Wait(quiet)
		}
	}},
	{name: "missed-restarts", tell: func(s *story.Story) {
		_, p := web(s)
		p.Unseen(func() { p.Crash().Start().Crash().Start().Crash() })
		p.Start()
		p.Unseen(func() { p.Crash().Start().Crash().Start() })
	}},
	{name: "restart-with-no-record", tell: func(s *story.Story) {
		_, p := web(s)
		var record *snapshot.End
		p.Unseen(func() { p.Crash().Start(); record, p.App.Previous = p.App.Previous, nil })
		p.App.Previous = record
		p.Update()
		p.Unseen(func() { p.Crash().Start().Crash().Start(); record, p.App.Previous = p.App.Previous, nil })
		p.App.Previous = record
		p.Update()
	}},
	{name: "restart-count-resets", tell: func(s *story.Story) {
		_, p := web(s)
		p.Crash().Start().Crash()
		p.Unseen(func() { p.Start(); p.App.RestartCount, p.App.Previous = 0, nil })
		p.Crash()
	}},
	{name: "probe-kill-before-and-after-its-event", tell: func(s *story.Story) {
		_, p := web(s, story.Probed)
		p.Warn("Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 500")
		p.Exit(137, "Error")
		s.Wait(second)
		p.Killing(livenessKill).Start()
		s.Wait(30 * second)
		p.Killing(livenessKill).Exit(1, "Error").Start()
		s.List()
		s.Wait(100 * second)
		p.Exit(137, "Error")
		s.Wait(3 * second)
	}},
	{name: "probe-kill-whose-event-was-dropped", tell: func(s *story.Story) {
		_, p := web(s, story.Probed)
		p.Killing(livenessKill).Exit(0, "Completed").Start()
		s.Wait(65 * second)
		p.Exit(0, "Completed").Start()
		s.Wait(65 * second)
		p.Exit(2, "Error")
	}},
	{name: "late-killing-event-explains-no-later-crash", tell: func(s *story.Story) {
		_, p := web(s, story.Probed)
		p.Exit(1, "Error").Killing(livenessKill).Start()
		s.Wait(5 * second)
		p.Crash()
	}},
	{name: "exit-loop", tell: func(s *story.Story) {
		_, p := web(s)
		for _, ran := range []time.Duration{second, 10 * minute, second, second, second, second} {
			p.Exit(0, "Completed").Start()
			s.Wait(ran)
		}
	}},
	{name: "init-container-and-sidecar", tell: func(s *story.Story) {
		p := s.Workload("Deployment", "web", 1).Pod("web-a", story.With("proxy", snapshot.Sidecar), story.With("migrate", snapshot.Init))
		p.In("migrate").StartUnready().Exit(127, "Error").StartUnready().Exit(0, "Completed")
		p.In("proxy").Start().In("app").Start()
		s.Wait(3 * minute)
		p.In("proxy").Exit(139, "Error")
	}},
	{name: "init-container-fixed-in-place", tell: func(s *story.Story) {
		p := s.BarePod("task", story.With("migrate", snapshot.Init)).In("migrate").StartUnready().Crash().StartUnready()
		p.App.Image = "migrate:2"
		p.Update().Exit(0, "Completed").In("app").Start()
		s.Wait(3 * minute)
	}},
	{name: "opened-waits-for-the-log", tell: func(s *story.Story) {
		_, p := web(s)
		p.ExitLogged(2)
		s.Wait(second)
		p.Log("starting\npanic: assignment to entry in nil map\n\ngoroutine 1 [running]:\nmain.load()\n\t/src/cart.go:42 +0x1d\n")
		s.Workload("Deployment", "mute", 1).Pod("mute-a").Start().ExitLogged(1)
		s.Wait(3 * second)
	}},
	{name: "bad-rollout-names-the-change", tell: func(s *story.Story) {
		w, _ := web(s, story.Revision("r1"))
		image := func(from, to string) []event.FieldChange {
			return []event.FieldChange{{Container: "app", Field: "image", From: from, To: to}}
		}
		w.Revisions = []snapshot.Revision{{Hash: "r2", Number: 2, At: s.Now}, {Hash: "r1", Number: 1, ToCurrent: image("1", "2")}}
		w.Update()
		bad := w.Pod("web-b", story.Revision("r2")).StartUnready().Crash()
		s.Wait(5 * minute)
		w.Revisions = []snapshot.Revision{{Hash: "r1", Number: 3}, {Hash: "r2", Number: 2, ToCurrent: image("2", "1")}}
		w.Update()
		bad.Delete()
		s.Wait(5 * minute)
		w.Revisions = []snapshot.Revision{
			{Hash: "r4", Number: 4, At: s.Now}, {Hash: "r2", Number: 2, ToCurrent: image("2", "4")}, {Hash: "r1", Number: 3, ToCurrent: image("1", "4")},
		}
		w.Update()
		w.Pod("web-c", story.Revision("r4")).StartUnready().Crash()
	}},
	{name: "deleted-and-scaled-to-zero", tell: func(s *story.Story) {
		w, p := web(s)
		p.Crash()
		w.Desired = 0
		w.Update()
		p.Start().Crash().Delete()
		w.Desired = 1
		w.Update()
		w.Pod("web-b").Start().Crash()
		w.Delete()
		s.Wait(5 * minute)
	}},
	{name: "evicted-pod-is-replaced", tell: func(s *story.Story) {
		w, p := web(s)
		p.Warn("Evicted", "The node was low on resource: memory.").Killing("Stopping container app").Exit(137, "Error")
		p.Finish("Failed", "Evicted", "The node was low on resource: memory.")
		s.Wait(4 * minute)
		w.Pod("web-b").Start()
		s.Wait(3 * minute)
		s.Restart()
		s.Wait(minute)
	}},
	{name: "job-fails-then-succeeds", tell: func(s *story.Story) {
		w := s.Workload("Job", "export", 1)
		w.Pod("export-a", story.RunOnce).Start().Exit(3, "Error").Finish("Failed", "", "")
		retry := w.Pod("export-b", story.RunOnce).Start()
		s.Wait(10 * minute)
		retry.Exit(0, "Completed").Finish("Succeeded", "", "")
		w.LastSuccess = s.Now
		w.Update()
		s.Wait(minute)
	}},
	{name: "dead-job-and-bare-pod-expire", tell: func(s *story.Story) {
		w := s.Workload("Job", "export", 1)
		w.Pod("export-a", story.RunOnce).Start().Exit(3, "Error").Finish("Failed", "", "")
		w.FailedRun = &snapshot.FailedRun{Name: "export", UID: "job", Reason: "BackoffLimitExceeded", At: s.Now}
		w.Update()
		s.BarePod("task", story.RunOnce).Finish("Failed", "OutOfcpu", "Pod was rejected: Node didn't have enough resource: cpu")
		s.Wait(25 * time.Hour)
		s.Restart()
	}},
	{name: "cronjob-recovers-with-its-next-run", tell: func(s *story.Story) {
		w := s.Workload("CronJob", "backup", 1)
		w.LastSuccess = s.Now
		w.Update()
		s.Wait(minute)
		for _, name := range []string{"backup-1", "backup-2"} {
			p := w.Pod(name, story.RunOnce).Start()
			s.Wait(5 * minute)
			p.Exit(1, "Error").Finish("Failed", "", "")
			s.Wait(20 * time.Hour)
		}
		w.Pod("backup-3", story.RunOnce).Start().Exit(0, "Completed").Finish("Succeeded", "", "")
		w.LastSuccess = s.Now
		w.Update()
		s.Wait(5 * minute)
	}},
	{name: "run-once-pod-of-another-owner", tell: func(s *story.Story) {
		p := s.Owner("argoproj.io/v1alpha1", "Workflow", "build").Pod("step", story.RunOnce).Start().Exit(1, "Error").Finish("Failed", "", "")
		s.Wait(10 * minute)
		p.Delete()
		s.Wait(5 * minute)
	}},
	{name: "static-pod-survives-a-new-mirror", tell: func(s *story.Story) {
		owner := s.Owner("v1", "Pod", "etcd-n1")
		static := func(p *story.Pod) { p.Static = true }
		old := owner.Pod("etcd-n1", static).Start().Crash()
		s.Wait(10 * second)
		old.Vanish()
		mirror := owner.Pod("etcd-n1", static)
		*mirror.App = *old.App
		mirror.Update()
		s.Wait(5 * minute)
		mirror.Start()
		s.Wait(3 * minute)
	}},
	{name: "startup-grace", policy: "thresholds: {startupGrace: 2m}", tell: func(s *story.Story) {
		s.Workload("Deployment", "settles", 1).Pod("settles-a").Start().Crash().Start()
		s.Workload("Deployment", "stays-down", 1).Pod("stays-down-a").Start().Crash()
		s.Wait(5 * minute)
	}},
	{name: "ignored-and-no-longer", tell: func(s *story.Story) {
		w, p := web(s)
		for _, why := range []string{"the annotation", "", "the annotation"} {
			w.Ignored, p.Ignored = why, why
			w.Update()
			p.Update()
			if why != "" {
				p.Crash()
			}
			s.Wait(minute)
		}
	}},
}

var routineScenarios = []scenario{
	{name: "routine-rollout-drain-and-preemption", tell: func(s *story.Story) {
		w, p := web(s, story.Probed)
		p.Delete()
		for _, reason := range []string{"EvictionByEvictionAPI", "PreemptionByScheduler", "DeletionByTaintManager"} {
			p = w.Pod("web-" + reason).Start()
			p.Disruption = &snapshot.Condition{True: true, Reason: reason, Since: s.Now}
			p.Update().Exit(143, "OOMKilled").Delete()
		}
		w.Pod("web-refused").AskToGo().Finish("Failed", "OutOfcpu", "").Vanish()
		p = w.Pod("web-unseen").Start()
		p.Unseen(func() { p.AskToGo().Exit(1, "Error") }).Vanish()
		s.Wait(20 * minute)
	}},
	{name: "routine-graceful-node-shutdown", tell: func(s *story.Story) {
		w, p := web(s)
		p.Killing("Stopping container app").Exit(143, "Error")
		s.Wait(10 * second)
		p.Finish("Failed", "Terminated", "Pod was terminated in response to imminent node shutdown.")
		w.Pod("web-b").Finish("Failed", "NodeShutdown", "Pod was rejected: Pod was rejected as the node is shutting down.")
		s.Wait(10 * minute)
	}},
	{name: "routine-image-change-and-resize", tell: func(s *story.Story) {
		_, p := web(s)
		p.App.Image = "app:2"
		p.Update().Exit(137, "Error").Start()
		p.App.ResizeKey = "memory=1Gi"
		p.Update().Exit(1, "Error").Start()
		s.Wait(5 * second)
		p.Killing("Container app definition changed, will be restarted").Exit(143, "Error").Start()
		s.Wait(10 * minute)
	}},
	{name: "routine-sidecar-after-its-job", tell: func(s *story.Story) {
		p := s.Workload("Job", "export", 1).Pod("export-a", story.RunOnce, story.With("proxy", snapshot.Sidecar))
		p.In("proxy").Start().In("app").Start().Exit(0, "Completed")
		s.Wait(10 * second)
		p.In("proxy").Exit(137, "Error").Finish("Succeeded", "", "")
		s.Wait(10 * minute)
	}},
	{name: "routine-slow-start", tell: func(s *story.Story) {
		w := s.Workload("Deployment", "web", 1)
		p := w.Pod("web-a").WaitFor("ContainerCreating", "").Warn("FailedMount", "failed to sync secret cache")
		s.Wait(90 * second)
		p.Warn("FailedCreatePodSandBox", "the network plugin was slow")
		s.Wait(5 * second)
		p.Report(false, "Pulling", "Pulling image")
		s.Wait(4 * minute)
		p.App.ProbeDelay = 10 * minute
		p.StartUnready()
		for range 14 {
			s.Wait(minute)
			p.Warn("Unhealthy", "Startup probe failed: refused").Warn("DNSConfigForming", "Nameserver limits were exceeded")
		}
		p.SetReady(true)
		gated := w.Pod("web-b", func(p *story.Pod) { p.Node.Name, p.Unscheduled = "", &snapshot.Condition{Reason: "SchedulingGated"} })
		s.Wait(20 * minute)
		gated.Delete()
	}},
	{name: "routine-node-maintenance", tell: func(s *story.Story) {
		node := s.Node("n1")
		s.Workload("DaemonSet", "agent", 1).Pod("agent-a", story.On(node)).Start()
		node.Leaving = true
		node.Update()
		node.PowerOff()
		s.Wait(20 * minute)
		node.Leaving = false
		node.Boot()
		s.Wait(20 * minute)

		joining := s.Node("n2")
		joining.Delete()
		s.Wait(5 * minute)
	}},
	{name: "crash-just-before-a-deletion-counts", tell: func(s *story.Story) {
		_, p := web(s)
		p.Unseen(func() {
			p.Exit(1, "Error")
			s.Wait(3 * second)
			p.AskToGo()
		}).Vanish()
	}},
	{name: "unseen-stop-on-a-node-whose-clock-is-behind", tell: func(s *story.Story) {
		stop := func(name string, behind, beforeRequest time.Duration) {
			p := s.Workload("Deployment", name, 1).Pod(name + "-a").Start()
			s.Wait(10 * minute)
			p.Unseen(func() {
				p.Exit(137, "Error").App.Ended.FinishedAt = s.Now.Add(-behind)
				s.Wait(beforeRequest)
				p.AskToGo()
			}).Vanish()
		}
		stop("hour-behind", time.Hour, 0)
		stop("minutes-behind", 5*minute, 0)
		stop("killed-a-minute-before", 0, minute)
		s.Wait(10 * second)
	}},
	{name: "sandbox-stop-that-nobody-asked-for-counts", tell: func(s *story.Story) {
		_, p := web(s)
		p.Killing("Stopping container app").Exit(137, "Error")
		s.Wait(10 * second)
		p.Start()
	}},
}

func TestALaterCrashsLogReplacesATerminationMessage(t *testing.T) {
	t.Parallel()
	s := story.New()
	_, p := web(s)
	p.Unseen(func() { p.ExitLogged(1).App.Ended.Message = "the termination message" }).Log("")
	p.Start().ExitLogged(1).Log("the second log")
	p.Start().ExitLogged(1).Log("the third log")
	e := engine.New(policy.Default(), engine.Options{})
	run(e, s.Snapshots)
	if got := e.OpenIncidents()[0].Incident.Evidence.Log; got != "the third log" {
		t.Errorf("the incident has %q", got)
	}
}
