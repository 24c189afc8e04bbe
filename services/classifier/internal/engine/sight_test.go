package engine_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func ledger(s *story.Story) *story.Pod {
	w := s.Owner("apps/v1", "Deployment", "ledger")
	w.Namespace, w.Desired = "billing", 1
	return w.Create().Pod("ledger-a").Start()
}

// repeatListedEvents sends the Events of the lists again, as a watcher does whose acks were lost.
func repeatListedEvents(s *story.Story) {
	s.Snapshots = append(s.Snapshots, slices.DeleteFunc(slices.Clone(s.Snapshots), func(snap *snapshot.Snapshot) bool {
		return !snap.Listed || snap.Event == nil
	})...)
}

var lostSightScenarios = []scenario{
	{name: "listed-event-repeated-after-its-list", tell: func(s *story.Story) {
		_, p := web(s)
		p.Killing("Container app definition changed, will be restarted").Exit(0, "Completed").Start()
		s.Wait(minute)
		s.List()
		repeatListedEvents(s)
		for range 3 {
			p.Crash().Start()
		}
	}},
	{name: "statefulsets-cannot-be-listed", tell: func(s *story.Story) {
		db, idle := s.Workload("StatefulSet", "db", 1), s.Workload("StatefulSet", "idle", 0)
		db.Labels = map[string]string{"team": "data"}
		db.Update()
		first, second := db.Pod("db-0").Start().Crash(), s.Workload("StatefulSet", "cache", 1).Pod("cache-0").Start()
		s.Unlisted = []string{"StatefulSet"}
		s.Restart()
		s.Wait(10 * minute)
		first.Start().Crash()
		second.Crash()
		idle.Desired = 1
		idle.Pod("idle-0").Start().Crash()
		s.Wait(10 * minute)
		s.Revoke()
		first.Start()
		s.Wait(3 * minute)
	}},
	{name: "list-names-only-the-resources-that-it-lacks", tell: func(s *story.Story) {
		s.Workload("DaemonSet", "agent", 1).Pod("agent-a").Start().Crash()
		s.Revoke("DaemonSet")
		synced := s.Snapshots[len(s.Snapshots)-1].Synced
		synced.Unlisted, synced.Unseen = nil, []string{"daemonsets"}
		s.Wait(10 * minute)
	}},
	{name: "cronjob-whose-jobs-cannot-be-listed", tell: func(s *story.Story) {
		w := s.Workload("CronJob", "backup", 1)
		w.LastSuccess = s.Now
		s.Wait(minute)
		w.FailedRun = &snapshot.FailedRun{Name: "backup-1", UID: "job", Reason: "DeadlineExceeded", At: s.Now}
		w.Update()
		byHand := w.Pod("by-hand-a", story.RunOnce).Start()
		byHand.Workload.Kind, byHand.Workload.Name = "Job", "by-hand"
		s.Revoke("Job")
		s.Wait(10 * minute)
		byHand.Exit(1, "Error").Finish("Failed", "", "").Vanish()
		s.Revoke("Job", "CronJob")
		s.Wait(10 * minute)
		w.Pod("backup-2", story.RunOnce).Start().Exit(0, "Completed").Finish("Succeeded", "", "")
	}},
	{name: "nodes-cannot-be-listed", tell: func(s *story.Story) {
		back, gone := s.Node("n1"), s.Node("n2")
		w := s.Workload("Deployment", "web", 3)
		w.Pod("web-a", story.On(back)).Start()
		evicted := w.Pod("web-b", story.On(gone)).Start()
		w.Pod("web-c").Start()
		back.PowerOff()
		gone.PowerOff()
		s.Wait(minute)
		evicted.Vanish()
		s.Revoke("Node")
		s.Wait(10 * minute)
		back.Boot()
		s.Wait(25 * time.Hour)
	}},
	{name: "events-cannot-be-listed", policy: roleRule, tell: func(s *story.Story) {
		s.Owner("example.com/v1", "Database", "orders").Warn("BackupFailed", "bucket is full")
		s.Revoke("Event")
		s.Wait(time.Hour)
		s.Revoke()
		s.Wait(3 * minute)
	}},
	{name: "pods-cannot-be-listed", tell: func(s *story.Story) {
		_, p := web(s)
		p.Crash().Start()
		s.Problem = "pods is forbidden"
		s.Revoke("Pod")
		s.Wait(10 * minute)
		s.Problem = ""
		s.Revoke()
		s.Wait(3 * minute)
	}},
	{name: "one-unseen-namespace-hides-no-other-blindness", tell: func(s *story.Story) {
		p := ledger(s)
		for _, namespace := range []string{"shop", "tools"} {
			s.List()
			synced := s.Snapshots[len(s.Snapshots)-1].Synced
			synced.Unlisted = []snapshot.Unlisted{{Kind: "Pod", Namespace: "shop"}, {Kind: "Pod", Namespace: namespace}}
			synced.Unlisted = slices.Compact(synced.Unlisted)
			p.Crash().Start()
			s.Wait(5 * minute)
		}
		s.Silence(2 * minute)
	}},
	{name: "watcher-never-syncs", unseen: true, tell: func(s *story.Story) {
		for waited := 30 * second; waited <= 3*minute; waited += 30 * second {
			s.Wait(30 * second)
			s.Unsynced(waited, "connection reset by peer")
		}
		s.Restart()
		s.Wait(5 * second)
	}},
	{name: "standby-never-syncs-and-then-the-leader-stops", tell: func(s *story.Story) {
		s.Wait(minute)
		s.Unsynced(time.Hour, "connection refused")
		s.Unsynced(2*time.Hour, "connection refused")
		s.Wait(minute)
		s.Unsynced(3*time.Hour, "no route to host")
		s.Silence(2 * minute)
		s.Restart()
		s.Wait(5 * second)
	}},
	{name: "reason-for-a-silence-comes-later", tell: func(s *story.Story) {
		s.Silence(2 * minute)
		s.Unsynced(5*second, "connection refused")
		s.Unsynced(10*second, "no route to host")
	}},
	{name: "namespace-leaves-and-returns", tell: func(s *story.Story) {
		p := ledger(s).Crash()
		_, stays := web(s)
		stays.Crash()
		s.Namespaces = []string{"shop"}
		s.Restart()
		s.Wait(minute)
		p.Start().Crash()
		s.Namespaces = nil
		s.Restart()
	}},
	{name: "source-is-forgotten-and-returns", tell: func(s *story.Story) {
		p := ledger(s).Crash()
		_, stays := web(s)
		stays.Crash()
		s.Source, s.Namespaces = "shop", []string{"shop"}
		s.Restart()
		s.Wait(minute)
		s.Forget("all")
		p.Start().Crash()
		s.Source, s.Namespaces = "all", nil
		s.Restart()
		s.Forget("shop")
	}},
	{name: "deleted-workload-that-stays-is-real", tell: func(s *story.Story) {
		w, p := web(s)
		s.Send(snapshot.Snapshot{Workload: new(w.Workload), Deleted: true})
		p.Crash()
		s.Restart()
		s.Wait(6 * minute)
	}},
	{name: "clock-was-ahead-for-a-moment", tell: func(s *story.Story) {
		w, p := web(s)
		s.Now = s.Now.Add(8 * time.Hour)
		s.Restart()
		p.Crash().Start()
		s.Wait(5 * second)
		s.Now = s.Now.Add(-8 * time.Hour)
		s.Restart()
		s.Wait(3 * minute)
		w.Pod("web-b").WaitFor("ImagePullBackOff", "")
		s.Wait(2 * minute)
	}},
	{name: "clock-steps-and-no-time-passes", tell: func(s *story.Story) {
		w, _ := web(s)
		w.Pod("web-b").WaitFor("ImagePullBackOff", "")
		s.Wait(20 * second)
		s.StepClock(2 * time.Hour)
		s.Wait(20 * second)
		s.StepClock(-time.Hour)
		s.Wait(minute)
	}},
}

var outageScenarios = []scenario{
	{name: "down-again-while-one-replica-loops", tell: func(s *story.Story) {
		w := s.Workload("Deployment", "web", 3)
		var pods []*story.Pod
		for i := range 3 {
			pods = append(pods, w.Pod(fmt.Sprint("web-", i)).Start())
		}
		for _, up := range []time.Duration{time.Hour, minute, 5 * minute, 0} {
			for _, p := range pods {
				p.Crash()
			}
			s.Wait(minute)
			pods[0].Start()
			pods[1].Start()
			s.Wait(up)
			pods[2].StartUnready()
		}
	}},
	{name: "lone-replica-that-flaps-is-not-down-again", tell: func(s *story.Story) {
		_, p := web(s)
		for range 5 {
			p.Crash()
			s.Wait(minute)
			p.Start()
			s.Wait(3 * minute)
		}
	}},
	{name: "bare-pod-that-should-keep-running", tell: func(s *story.Story) {
		s.BarePod("boom").Start().Crash()
		s.BarePod("once", story.RunOnce).Start().Exit(1, "Error")
	}},
	{name: "all-that-is-down-at-first-sight-opens", unseen: true, tell: func(s *story.Story) {
		pod := func(name string, options ...story.Option) *story.Pod {
			return s.Workload("Deployment", name, 1).Pod(name+"-a", options...)
		}
		pod("exited").Start().Exit(1, "Error")
		pod("init", story.With("migrate", snapshot.Init)).In("migrate").StartUnready().Crash()
		pod("unready").StartUnready()
		pod("config").WaitFor("CreateContainerConfigError", "")
		pod("mount").WaitFor("ContainerCreating", "").Warn("FailedMount", "no such volume")
		pod("evicted").Finish("Failed", "Evicted", "")
		starting := pod("starting").Start().Crash().Start().Crash()
		clean := pod("clean")
		for range 4 {
			clean.StartUnready().Exit(0, "Completed")
		}
		s.Wait(time.Hour)
		starting.StartUnready()
		s.Restart()
		// These two were caught between the signs of their trouble.
		s.Wait(10 * second)
		starting.Crash()
		clean.StartUnready().Exit(0, "Completed")
	}},
}
