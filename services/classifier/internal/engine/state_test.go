package engine_test

import (
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const roleRule = `
rules:
  - cause: RoleCheckFailed
    match: {kind: Pod, reason: RoleCheck, json: {event: Failed}}
    until: {kind: Pod, reason: RoleCheck, json: {event: Success}}
    for: 30s
    severity: critical
  - cause: BackupFailed
    match: {kind: Database, reason: BackupFailed}
`

var stateScenarios = []scenario{
	{name: "cannot-start", tell: func(s *story.Story) {
		pod := func(name string, options ...story.Option) *story.Pod {
			return s.Workload("Deployment", name, 1).Pod(name+"-a", options...)
		}
		image := pod("image").Warn("Failed", `Failed to pull image "app:1": not found`).WaitFor("ErrImagePull", "")
		pod("config").WaitFor("CreateContainerConfigError", `secret "db" not found`)
		pod("mount").WaitFor("ContainerCreating", "").Warn("FailedMount", `configmap "settings" not found`)
		cache := pod("cache").WaitFor("ContainerCreating", "").Warn("FailedMount", "failed to sync secret cache")
		pod("sandbox").WaitFor("ContainerCreating", "").Warn("FailedCreatePodSandBox", "no IP addresses available")
		pod("big", func(p *story.Pod) {
			p.Node.Name, p.Unscheduled = "", &snapshot.Condition{Reason: "Unschedulable", Message: "0/3 nodes are available: 3 Insufficient cpu."}
		})
		s.Wait(30 * second)
		image.WaitFor("ImagePullBackOff", "Back-off pulling image")
		cache.Warn("FailedMount", "failed to sync secret cache")
		s.Wait(6 * minute)
		image.Start()
		s.Wait(3 * minute)
	}},
	{name: "stuck-rollout-does-not-recover-on-its-old-pods", tell: func(s *story.Story) {
		w, _ := web(s)
		bad := w.Pod("web-b").WaitFor("ImagePullBackOff", "")
		s.Wait(10 * minute)
		bad.Delete()
		bad = w.Pod("web-c", func(p *story.Pod) { p.Node.Name, p.Unscheduled = "", &snapshot.Condition{Reason: "Unschedulable"} })
		s.Wait(10 * minute)
		bad.Delete()
		s.Wait(3 * minute)
	}},
	{name: "readiness", tell: func(s *story.Story) {
		_, p := web(s)
		p.SetReady(false)
		s.Wait(50 * second)
		p.SetReady(true).Warn("Unhealthy", "Readiness probe failed: connection refused").SetReady(false)
		s.Workload("Deployment", "never", 1).Pod("never-a").StartUnready()
		s.Workload("Deployment", "gated", 1).Pod("gated-a", func(p *story.Pod) { p.ClosedGates = []string{"example.com/lb"} }).Start()
		s.Wait(6 * minute)
		p.SetReady(true)
		s.Wait(3 * minute)
	}},
	{name: "stuck-terminating-outlives-its-workload", tell: func(s *story.Story) {
		w, p := web(s)
		w.Delete()
		p.Finalizers = []string{"example.com/cleanup"}
		p.AskToGo()
		s.Wait(10 * minute)
		p.Vanish()
	}},
	{name: "controller-cannot-create-pods", tell: func(s *story.Story) {
		w, blip := s.Workload("StatefulSet", "db", 1), s.Workload("StatefulSet", "blip", 2)
		for _, short := range []*story.Workload{w, blip} {
			short.Lacking = true
			short.Update()
			short.Warn("FailedCreate", "exceeded quota: pods")
		}
		s.Wait(5 * second)
		slow := blip.Pod("blip-0").StartUnready()
		s.Wait(3 * minute)
		slow.SetReady(true)
		w.Pod("db-0").Start()
		w.Lacking = false
		w.Update()
		s.Wait(3 * minute)
	}},
	{name: "job-deadline", tell: func(s *story.Story) {
		w := s.Workload("Job", "export", 1)
		w.Pod("export-a", story.RunOnce).Start().Delete()
		w.FailedRun = &snapshot.FailedRun{Name: "export", UID: "job", Reason: "DeadlineExceeded", At: s.Now}
		w.Update()
		s.Wait(30 * minute)
		w.Delete()
	}},
	{name: "warning-persists", tell: func(s *story.Story) {
		_, ready := web(s)
		p := s.Workload("Deployment", "gpu", 1).Pod("gpu-a").WaitFor("ContainerCreating", "")
		for range 4 {
			p.Warn("FailedPrepareDynamicResources", "driver is not registered")
			ready.Warn("Noisy", "harmless on a ready pod")
			s.Wait(20 * second)
		}
		p.Start()
		s.Wait(3 * minute)
	}},
	{name: "user-rules", policy: roleRule, tell: func(s *story.Story) {
		_, p := web(s)
		const failed, fine = `{"event":"Failed","role":""}`, `{"event":"Success","role":"primary"}`
		p.Report(false, "RoleCheck", failed)
		s.Wait(10 * second)
		p.Report(false, "RoleCheck", fine)
		s.Wait(minute)
		p.Report(false, "RoleCheck", failed)
		s.Owner("example.com/v1", "Database", "orders").Warn("BackupFailed", "bucket is full")
		s.Wait(20 * minute)
		p.Report(false, "RoleCheck", fine)
		s.Wait(minute)
		s.Restart()
		s.Wait(5 * minute)
	}},
	{name: "node-lost-briefly", tell: func(s *story.Story) {
		node := s.Node("n1")
		web(s, story.On(node))
		s.Workload("DaemonSet", "agent", 1).Pod("agent-a", story.On(node)).Start()
		node.PowerOff()
		s.Wait(3 * minute)
		node.Boot()
		s.Wait(10 * minute)
	}},
	{name: "node-lost-for-good", tell: func(s *story.Story) {
		node := s.Node("n1")
		w, p := web(s, story.On(node))
		spread := s.Workload("Deployment", "spread", 2)
		other := spread.Pod("spread-a", story.On(node)).Start()
		spread.Pod("spread-b").Start()
		node.PowerOff()
		s.Wait(8 * minute)
		node.Delete()
		p.Vanish()
		other.Vanish()
		node.Update()
		w.Pod("web-b").Start()
		s.Wait(3 * minute)
	}},
	{name: "node-cordoned-after-it-died", tell: func(s *story.Story) {
		node := s.Node("n1")
		web(s, story.On(node))
		node.PowerOff()
		s.Wait(10 * second)
		node.Leaving = true
		node.Update()
		s.Wait(minute)
	}},
	{name: "pods-do-not-come-back-after-a-reboot", tell: func(s *story.Story) {
		node := s.Node("n1")
		_, mounts := web(s, story.On(node))
		mute := s.Workload("Deployment", "mute", 1).Pod("mute-a", story.On(node)).Start()
		node.BootID = "next"
		node.Update()
		mute.Exit(255, "Unknown")
		mounts.Exit(255, "Unknown")
		s.Wait(5 * second)
		mounts.Warn("FailedMount", "nfs: connection timed out")
		s.Wait(6 * minute)
	}},
	{name: "node-trouble-hides-no-real-crash", tell: func(s *story.Story) {
		node := s.Node("n1")
		_, p := web(s, story.On(node))
		node.PowerOff()
		p.Exit(137, "Error")
		s.Wait(10 * second)
		node.Ready.True = true
		node.Update()
		p.Start()
		s.Wait(2 * time.Hour)
		// The pod's news of a reboot overtakes the node's.
		p.Exit(255, "Unknown").Start()
		node.BootID = "next"
		node.Update()
		s.Wait(time.Hour)
		p.Killing(livenessKill).Exit(137, "Error")
	}},
	{name: "replacement-that-is-just-as-unready", tell: func(s *story.Story) {
		w, _ := web(s)
		surge := w.Pod("web-b").StartUnready()
		s.Wait(7 * minute)
		surge.Delete()
		w.Pod("web-c").StartUnready()
		s.Wait(10 * minute)
	}},
	{name: "cronjob-replaces-its-stuck-runs", tell: func(s *story.Story) {
		w := s.Workload("CronJob", "often", 1)
		for range 3 {
			p := w.Pod("often-"+s.Now.Format("0405"), story.RunOnce).WaitFor("ImagePullBackOff", "")
			s.Wait(55 * second)
			p.Delete()
			s.Wait(5 * second)
		}
	}},
	{name: "cronjob-suspended-and-run-by-hand", tell: func(s *story.Story) {
		w := s.Workload("CronJob", "backup", 1)
		w.Pod("backup-1", story.RunOnce).Start().Exit(1, "Error").Finish("Failed", "", "")
		w.Suspended = true
		w.Update()
		s.Wait(2 * time.Hour)
		w.Pod("backup-manual", story.RunOnce).Start().Exit(137, "OOMKilled").Finish("Failed", "", "")
		s.Wait(25 * time.Hour)
	}},
	{name: "only-the-pods-are-ignored", tell: func(s *story.Story) {
		job := s.Workload("Job", "flaky", 1)
		job.Pod("flaky-a", story.RunOnce, func(p *story.Pod) { p.Ignored = "the annotation" }).Start().Exit(1, "Error").Finish("Failed", "", "")
		job.FailedRun = &snapshot.FailedRun{Name: "flaky", UID: "job", Reason: "BackoffLimitExceeded", At: s.Now}
		job.Update()
		_, p := web(s)
		p.Crash()
		p.Ignored = "the annotation"
		p.Update()
	}},
	{name: "node-reboots-between-heartbeats", tell: func(s *story.Story) {
		node := s.Node("n1")
		web(s, story.On(node))
		node.Boot()
		s.Wait(3 * minute)
	}},
}

var sightScenarios = []scenario{
	{name: "first-sight", unseen: true, tell: func(s *story.Story) {
		pod := func(name string) *story.Pod { return s.Workload("Deployment", name, 1).Pod(name + "-a") }
		pod("healed").Start().Crash().Start().Crash().Start()
		looping := pod("looping").Start().Crash().Start().Crash()
		pod("no-image").WaitFor("ImagePullBackOff", "")
		replaced := s.Workload("Deployment", "replaced", 1)
		replaced.Pod("replaced-a").Finish("Failed", "Evicted", "")
		replaced.Pod("replaced-b").Start()
		job := s.Workload("Job", "retried", 1)
		job.Pod("retried-a", story.RunOnce).Start().Exit(1, "Error").Finish("Failed", "", "")
		job.LastSuccess = s.Now.Add(minute)
		s.Wait(time.Hour)
		s.Restart()
		s.Wait(minute)
		looping.Start().Crash()
	}},
	{name: "namespace-comes-into-scope", tell: func(s *story.Story) {
		s.Wait(minute)
		s.Unwatched = true
		s.Workload("Deployment", "healed", 1).Pod("healed-a").Start().Crash().Start()
		s.Unwatched = false
		s.Wait(time.Hour)
		s.Restart()
	}},
	{name: "deleted-workload-in-a-new-leaders-cache", tell: func(s *story.Story) {
		w, p := web(s)
		s.Send(snapshot.Snapshot{Workload: new(w.Workload), Deleted: true})
		p.Crash()
		s.Restart()
		s.Wait(minute)
		w.Pod("web-b").Start().Crash()
	}},
	{name: "no-recovery-while-blind", tell: func(s *story.Story) {
		_, p := web(s)
		p.Crash().Start()
		s.Stalled = true
		s.Wait(10 * minute)
		s.Stalled = false
		s.Wait(5 * second)
	}},
	{name: "timers-freeze-after-a-gap", tell: func(s *story.Story) {
		_, p := web(s)
		p.Crash().Start()
		s.Wait(100 * second)
		s.Lose()
		s.Wait(minute)
		s.List()
		s.Wait(5 * second)
	}},
	{name: "watcher-down-meanwhile", tell: func(s *story.Story) {
		w, p := web(s)
		p.Crash()
		quiet := s.Workload("Deployment", "quiet", 1).Pod("quiet-a").Start()
		s.Silence(2 * minute)
		s.Unwatched = true
		w.Delete()
		p.Delete()
		quiet.Crash().Start().Crash().Start()
		s.Wait(time.Hour)
		s.Restart()
		s.Wait(3 * minute)
	}},
	{name: "clock-set-back", tell: func(s *story.Story) {
		_, p := web(s)
		p.Crash().Start()
		s.Now = s.Now.Add(-time.Hour)
		s.Restart()
		s.Wait(3 * minute)
	}},
	{name: "cluster-forgotten", tell: func(s *story.Story) {
		_, p := web(s)
		p.Crash()
		s.Silence(2 * minute)
		s.Forget("")
	}},
}
