package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func TestNoInnocentTwinHasAnIncident(t *testing.T) {
	t.Parallel()
	for _, sc := range scenarios() {
		p, snapshots := sc.build(t)
		for _, ev := range run(engine.New(p, engine.Options{}), snapshots) {
			if ev.Type == event.TypeOpened && strings.HasPrefix(ev.Incident.Workload.Name, "ok-") {
				t.Errorf("%s: %s", sc.name, describe(ev))
			}
		}
	}
}

// only starts the one pod of a new workload.
func only(s *story.Story, kind, name string, options ...story.Option) *story.Pod {
	return s.Workload(kind, name, 1).Pod(name+"-a", options...).Start()
}

// restartAll is a restart of the whole pod, of which the status keeps no exit.
func restartAll(p *story.Pod) {
	p.Unseen(func() {
		for _, c := range p.Containers {
			p.In(c.Name).Exit(137, "RestartingAllContainers").Start()
			p.App.Previous = &snapshot.End{ExitCode: 137, Reason: "RestartingAllContainers"}
		}
	})
}

var platformScenarios = []scenario{
	{name: "a-resize-excuses-only-what-it-restarted", tell: func(s *story.Story) {
		requested, told, applied := only(s, "Deployment", "requested"), only(s, "Deployment", "ok-event"), only(s, "Deployment", "ok-applied")
		s.Wait(minute)
		requested.App.ResizeRequested, told.App.ResizeRequested, applied.App.ResizeKey = true, true, "memory=1Gi/1Gi;"
		requested.Update().Exit(2, "Error")
		told.Update().Exit(2, "Error").Killing("Container app resize requires restart")
		applied.Update().Exit(2, "Error")
		s.Wait(10 * second)
	}},
	{name: "only-the-condition-tells-of-an-eviction", tell: func(s *story.Story) {
		end := func(name string, code int, phase, message string) {
			p := only(s, "Deployment", name)
			p.Unseen(func() {
				p.Disruption = &snapshot.Condition{True: true, Reason: "TerminationByKubelet", Message: message, Since: s.Now}
				p.Exit(code, "Completed").Finish(phase, "", "")
			})
		}
		end("evicted", 0, "Succeeded", "The node was low on resource: memory.")
		end("ok-shutdown", 0, "Succeeded", "Pod was terminated in response to imminent node shutdown.")
		end("ok-shutdown-exit-2", 2, "Failed", "Pod was terminated in response to imminent node shutdown.")
		end("ok-preempted", 0, "Succeeded", "Pod was preempted by Kubelet to accommodate a critical pod.")
		s.Wait(10 * second)
	}},
	{name: "a-restart-of-all-containers-counts-once", tell: func(s *story.Story) {
		pod := func(name string) *story.Pod {
			return only(s, "StatefulSet", name, func(p *story.Pod) { p.Containers[0].RestartsAll = true }, story.With("other", snapshot.Regular)).In("other").Start()
		}
		unseen, seen := pod("overwritten"), pod("seen")
		for range 2 {
			s.Wait(minute)
			restartAll(unseen)
			restartAll(seen.In("app").Exit(3, "Error"))
		}
		s.Wait(3 * minute)
	}},
	{name: "cordoned-reboot-whatever-the-exit-code", tell: func(s *story.Story) {
		n, other := s.Node("ok-n1"), s.Node("ok-n2")
		early, late := only(s, "DaemonSet", "ok-reported-before", story.On(n)), only(s, "DaemonSet", "ok-reported-after", story.On(n))
		windows, crashes := only(s, "DaemonSet", "ok-windows", story.On(n)), only(s, "DaemonSet", "crashes-on-a-cordoned-node", story.On(other))
		s.Wait(minute)
		n.Leaving, other.Leaving = true, true
		n.Update()
		other.Update()
		early.Exit(2, "Error")
		crashes.Exit(2, "Error")
		s.Wait(5 * second)
		crashes.Start()
		s.Wait(45 * second)
		n.PowerOff()
		s.Wait(minute)
		n.Ready.True, n.Unreachable, n.BootID = true, false, "next"
		n.Update()
		early.Start()
		for i, p := range []*story.Pod{late, windows} {
			code := []int{1, -1073741510}[i]
			p.Unseen(func() {
				p.Exit(code, "Error").App.Ended.FinishedAt = s.Now.Add(-100 * second)
				p.Start()
			})
		}
		s.Wait(3 * minute)
	}},
	{name: "unplanned-reboot-whatever-the-exit-code", tell: func(s *story.Story) {
		n := s.Node("n1")
		exits, wiped := only(s, "DaemonSet", "ok-exit-2", story.On(n)), only(s, "Deployment", "ok-cri-o", story.On(n))
		s.Wait(minute)
		n.BootID = "next"
		n.Update()
		exits.Unseen(func() {
			exits.Exit(2, "Error").App.Ended.FinishedAt = s.Now.Add(-20 * second)
			exits.Start()
		})
		wiped.Unseen(func() {
			wiped.Exit(137, "Error").Start().App.Previous = &snapshot.End{ExitCode: 137, Reason: "ContainerStatusUnknown"}
		})
		s.Wait(3 * minute)
	}},
	{name: "wiped-containers-show-before-the-reboot-does", tell: func(s *story.Story) {
		n, other := s.Node("n1"), s.Node("ok-n2")
		pods := []*story.Pod{only(s, "Deployment", "ok-web", story.On(n)), only(s, "Deployment", "vanished", story.On(other))}
		s.Wait(minute)
		for _, p := range pods {
			p.Unseen(func() {
				p.Exit(137, "Error").Start().App.Previous = &snapshot.End{ExitCode: 137, Reason: "ContainerStatusUnknown"}
			})
		}
		s.Wait(15 * second)
		n.BootID = "next"
		n.Update()
		s.Wait(3 * minute)
	}},
	{name: "a-scaled-jobs-runs-are-cleaned-up-at-once", tell: func(s *story.Story) {
		w := s.Owner("keda.sh/v1alpha1", "ScaledJob", "worker")
		for i := range 3 {
			w.Pod(fmt.Sprint("worker-", i), story.RunOnce).Start().Exit(1, "Error").Finish("Failed", "", "").Delete()
			s.Wait(10 * minute)
		}
		s.Wait(time.Hour)
	}},
	{name: "a-node-is-given-time-to-join", tell: func(s *story.Story) {
		join := func(name string) (*story.Node, *story.Pod) {
			n := s.Node(name)
			n.Ready, n.Joining = snapshot.Condition{Message: "network plugin not ready", Since: s.Now}, true
			p := creating(s.Workload("Deployment", "ok-on-"+name, 1).Pod(name+"-a", story.On(n)))
			n.Update()
			return n, p
		}
		slow, p := join("ok-slow")
		join("never")
		s.Wait(7 * minute)
		slow.Ready, slow.Joining = snapshot.Condition{True: true, Since: s.Now}, false
		slow.Update()
		p.Start()
		s.Wait(5 * minute)
	}},
	{name: "a-volume-is-given-time-to-detach", tell: func(s *story.Story) {
		attach := func(name, message string) *story.Pod {
			return creating(s.Workload("StatefulSet", name, 1).Pod(name+"-0")).Warn("FailedAttachVolume", message)
		}
		const multiAttach = `Multi-Attach error for volume "pvc-1"`
		brief := attach("ok-brief", multiAttach)
		attach("forced", multiAttach)
		attach("refused", "the volume does not exist")
		s.Wait(2 * minute)
		brief.Report(false, "SuccessfulAttachVolume", "").Start()
		s.Wait(4 * minute)
	}},
	{name: "a-new-nodes-agents-are-given-time-to-start", tell: func(s *story.Story) {
		waits := func(name, reason, message string) *story.Pod {
			return creating(s.Workload("Deployment", name, 1).Pod(name+"-a")).Warn(reason, message)
		}
		const noDriver = "driver name ebs.csi.aws.com not found in the list of registered CSI drivers"
		brief := []*story.Pod{
			waits("ok-storage", "FailedMount", noDriver),
			waits("ok-network", "NetworkNotReady", "network is not ready: cni plugin not initialized"),
			waits("ok-cilium", "FailedCreatePodSandBox", "unable to connect to Cilium agent"),
		}
		waits("no-driver", "FailedMount", noDriver)
		s.Wait(2 * minute)
		for _, p := range brief {
			p.Start()
		}
		s.Wait(2 * minute)
	}},
	{name: "a-pipeline-stops-its-sidecars", tell: func(s *story.Story) {
		named := func(p *story.Pod) { p.In("app").App.Main = true }
		pod := func(kind, name string, options ...story.Option) *story.Pod {
			options = append([]story.Option{story.RunOnce, func(p *story.Pod) { p.Containers = append(p.Containers, snapshot.Container{Name: "db"}) }}, options...)
			return s.Owner("example.com/v1", kind, name).Pod(name, options...).Start().In("db").Start().In("app")
		}
		stop := func(p *story.Pod, after time.Duration, code int, reason string) {
			p.Exit(0, "Completed")
			s.Wait(after)
			p.In("db").Exit(code, reason).Finish("Failed", "", "")
		}
		stop(pod("Run", "ok-named", named), 5*second, 2, "Error")
		stop(pod("Run", "ok-first", story.RunOnce), 30*second, 137, "Error")
		stop(pod("Run", "second-fails"), 5*second, 1, "Error")
		stop(pod("Run", "killed-much-later"), 10*minute, 137, "Error")
		stop(pod("Run", "out-of-memory", named), 5*second, 137, "OOMKilled")
		stop(pod("Job", "in-a-job"), 5*second, 137, "Error")
		pod("Run", "killed-first", named).In("db").Exit(143, "Error")
		pod("Run", "main-is-killed", named).In("db").Exit(0, "Completed").In("app").Exit(143, "Error")
	}},
	{name: "a-placeholder-is-info", tell: func(s *story.Story) {
		expendable := func(p *story.Pod) { p.NegativePriority = true }
		s.Workload("Deployment", "headroom", 1).Pod("headroom-a", unscheduled, expendable)
		only(s, "Deployment", "real-work", expendable).Crash()
		s.Wait(6 * minute)
	}},
	{name: "probe-failures-keep-step-with-the-restarts", unseen: true, tell: func(s *story.Story) {
		loop := func(name string, failuresPerRun int) {
			p := only(s, "Deployment", name, story.Probed, func(p *story.Pod) {
				p.Containers[0].LivenessSettings = snapshot.ProbeSettings{Period: 10, FailureThreshold: 3}
			})
			for range 6 {
				p.Start()
				for range failuresPerRun {
					p.Warn("Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 500")
				}
				s.Wait(30 * second)
				p.Exit(2, "Error").App.RestartCount = min(p.App.RestartCount, 5)
			}
		}
		loop("killed", 3)
		loop("crashes-by-itself", 2)
		s.Restart()
	}},
}
