package gate

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher"
)

type scenario struct {
	name string
	want want
	play func(*script)
}

func playAll(t *testing.T, follow string, scenarios []scenario) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			s := newScript()
			c.play(s)
			c.want.check(t, s.follow(t, follow))
		})
	}
}

func passesAt(second float64) want { return want{Verdict: Passed, After: second, By: second + 1} }

func loopsAt(second float64) want {
	return want{Verdict: Failed, Cause: event.AbnormalExit, Diagnosis: event.UnhandledError, LogLine: "panic: boom", Undo: true, After: second, By: second + 2}
}

func (w want) withoutUndo() want {
	w.Undo = false
	return w
}

func timesOut(reason string, cause event.Cause) want {
	return want{Verdict: TimedOut, Reason: reason, Cause: cause, Undo: cause != "", After: 120, By: 120}
}

const noSecret = `secret "db" not found`

func TestCrashes(t *testing.T) {
	playAll(t, "deploy/app", []scenario{
		{"one starts the soak again", passesAt(51), func(s *script) {
			d, p := s.rollout("app")
			p.start()
			d.finish()
			s.at(20)
			p.crash()
			s.at(21)
			p.start()
		}},
		{"even one that no tick sees", passesAt(50), func(s *script) {
			d, p := s.rollout("app")
			p.start()
			d.finish()
			s.at(20.1)
			p.crash().start()
		}},
		{"a second fails", loopsAt(9), func(s *script) {
			_, p := s.rollout("app")
			p.run().crashAt(5, 9)
		}},
		{"one each in two pods does not", passesAt(39), func(s *script) {
			d, p := s.rollout("app")
			q := d.pod("other").run()
			p.run().crashAt(5)
			q.crashAt(6)
			s.at(9)
			p.start()
			q.start()
			d.finish()
		}},
		{"the first's log serves if the second has none", loopsAt(9), func(s *script) {
			_, p := s.rollout("app")
			p.run().crashAt(5).run()
			s.at(9)
			p.exit(2, "")
		}},
		{"two before the gate began", loopsAt(0), func(s *script) {
			_, p := s.rollout("app")
			p.run().crashAt(-20, -10)
		}},
		{"two before the gate began, and mended since", passesAt(30), func(s *script) {
			d, p := s.rollout("app")
			p.run().crashAt(-20, -10).start()
			d.finish()
		}},
		{"an old pod's many restarts are no loop", passesAt(33), func(s *script) {
			d, p := s.rollout("app")
			p.CreationTimestamp, p.status.RestartCount = metav1.NewTime(epoch.Add(-48*time.Hour)), 7
			p.start()
			d.finish()
			p.crashAt(-1)
			s.at(3)
			p.start()
		}},
		{"clean exits, again and again", want{Verdict: Failed, Cause: event.ExitLoop, Undo: true, After: 3, By: 5}, func(s *script) {
			_, p := s.rollout("app")
			for second := range 3 {
				s.at(float64(second + 1))
				p.run().exit(0, "")
			}
		}},
		{"crashfeed.io/ignore hides none", loopsAt(9), func(s *script) {
			_, p := s.rollout("app")
			p.Annotations["crashfeed.io/ignore"] = "true"
			p.run().crashAt(5, 9)
		}},
		{"an older revision's and another workload's do not count", passesAt(50), func(s *script) {
			d, p := s.rollout("app")
			_, other := s.rollout("other")
			other.run().crashAt(1, 3)
			d.old.crashAt(5, 9, 13)
			s.at(20)
			p.start()
			d.finish()
		}},
		{"nor while the new ReplicaSet is late", passesAt(50), func(s *script) {
			d := s.deployment("app")
			d.old.crashAt(-20, -10)
			d.edit().report()
			s.at(10)
			d.addReplicaSet()
			s.at(20)
			d.pod("new").start()
			d.finish()
		}},
		{"nor while Recreate has made none", passesAt(50), func(s *script) {
			d := s.deployment("app")
			d.old.crashAt(-20, -10)
			d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
			d.edit()
			d.Status = appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 1}
			s.put(d.Deployment)
			s.at(20)
			d.observe().pod("new").start()
			d.finish()
		}},
		{"no undo leads to a revision that crashes too", loopsAt(9).withoutUndo(), func(s *script) {
			d := s.deployment("app")
			d.old.crashAt(-20, -10)
			d.edit().observe().pod("new").run().crashAt(5, 9)
		}},
	})
}

func TestPodsThatDoNotStart(t *testing.T) {
	stuck := func(reason, message string) func(*script) {
		return func(s *script) {
			_, p := s.rollout("app")
			s.at(5)
			p.wait(reason, message)
		}
	}
	fails := func(cause event.Cause, diagnosis event.Reason, second float64) want {
		return want{Verdict: Failed, Cause: cause, Diagnosis: diagnosis, Undo: true, After: second, By: second + 2}
	}
	playAll(t, "deploy/app", []scenario{
		{"an image that is never pulled", fails(event.ImagePullFailed, event.ImageNotFound, 5), stuck("ErrImageNeverPull", "")},
		{"a misnamed image", fails(event.ImagePullFailed, event.ImageNotFound, 5), stuck("InvalidImageName", "")},
		{"a missing Secret", fails(event.ConfigInvalid, event.SecretMissing, 20).withoutUndo(), stuck("CreateContainerConfigError", noSecret)},
		{"a missing ConfigMap", fails(event.ConfigInvalid, event.ConfigMapMissing, 20).withoutUndo(), stuck("CreateContainerConfigError", `configmap "db" not found`)},
		{"a Secret behind a volume", fails(event.MountFailed, event.SecretMissing, 20).withoutUndo(), func(s *script) {
			_, p := s.rollout("app")
			p.wait("ContainerCreating", "")
			s.at(5)
			s.put(corev1.Event{
				TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}, ObjectMeta: s.meta("mount", nil, metav1.TypeMeta{}),
				InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: p.Name, UID: p.UID},
				Type:           "Warning", Reason: "FailedMount", Message: `MountVolume.SetUp failed for volume "v" : ` + noSecret,
				Count: 1, FirstTimestamp: s.time(), LastTimestamp: s.time(),
			})
		}},
		{"a Secret that comes in time, and then a slow start", passesAt(90), func(s *script) {
			d, p := s.rollout("app")
			p.wait("CreateContainerConfigError", noSecret)
			s.at(12)
			p.run()
			s.at(60)
			p.setReady(true)
			d.finish()
		}},
		{"a registry's hiccup", passesAt(70), func(s *script) {
			d, p := s.rollout("app")
			p.wait("ErrImagePull", "503 Service Unavailable")
			s.at(40)
			p.start()
			d.finish()
		}},
		{"a bad image behind another pod's trouble", fails(event.ImagePullFailed, event.ImageNotFound, 5), func(s *script) {
			d, p := s.rollout("app")
			d.pod("a").run().crashAt(4)
			s.at(5)
			p.wait("ErrImageNeverPull", "")
		}},
		{"never ready", timesOut("0 of 1 new pod ready", event.ReadinessProbeFailed), func(s *script) {
			_, p := s.rollout("app")
			p.run()
		}},
	})
}

func TestWhatTheControllerSays(t *testing.T) {
	playAll(t, "deploy/app", []scenario{
		{"nothing of the new spec", timesOut("has not seen the new spec", ""), func(s *script) { s.deployment("app").edit() }},
		{"done, with no pod to show for it", timesOut("0 of 1 new pod ready", ""), func(s *script) {
			d, _ := s.rollout("app")
			d.finish()
		}},
		{"not done, though the pod is ready", timesOut("has not finished", ""), func(s *script) {
			_, p := s.rollout("app")
			p.start()
		}},
		{"done too late for the soak", timesOut("well for 20s of the soak's 30s", ""), func(s *script) {
			d, p := s.rollout("app")
			s.at(99.9)
			p.start()
			d.finish()
		}},
		{"paused", want{Verdict: Paused, By: 2}, func(s *script) {
			d := s.deployment("app")
			d.Spec.Paused = true
			d.edit()
			d.Status = appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 1, AvailableReplicas: 1}
			s.put(d.Deployment)
		}},
		{"superseded", want{Verdict: Superseded, After: 10, By: 12}, func(s *script) {
			d, _ := s.rollout("app")
			s.at(10)
			d.edit().observe().pod("third").start()
			d.finish()
		}},
		{"scaled, which supersedes nothing", passesAt(30), func(s *script) {
			d := s.deployment("app")
			s.at(10)
			d.Generation++
			d.finish()
		}},
		{"deleted", want{Verdict: Failed, Reason: "deleted", After: 10, By: 12}, func(s *script) {
			d := s.deployment("app")
			s.at(10)
			s.write("DELETED", d.Deployment)
		}},
		{"the deadline of the revision before", passesAt(50), func(s *script) {
			d, _ := s.rollout("app")
			d.missDeadline()
			s.at(-5)
			d.edit().observe()
			s.at(20)
			d.pod("third").start()
			d.finish()
		}},
	})
}

func TestStatefulSets(t *testing.T) {
	partition := func(n int32) appsv1.StatefulSetUpdateStrategy {
		return appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &n}}
	}
	onDelete := appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	replace := func(s *script, set *appsv1.StatefulSet, p *testPod) {
		p.remove()
		s.revisionPod(p.Name, set, set.TypeMeta, "app-2").start()
		set.Status.UpdatedReplicas++
		s.put(set)
	}
	playAll(t, "sts/app", []scenario{
		{"only the pods from the partition on count", passesAt(40), func(s *script) {
			set, pods := s.statefulSet(3, partition(2))
			pods[0].crashAt(2, 6)
			s.at(10)
			replace(s, set, pods[2])
		}},
		{"a partition that holds back every pod", want{Verdict: Paused, Reason: "partition of 3", By: 2}, func(s *script) { s.statefulSet(3, partition(3)) }},
		{"OnDelete, and nobody deletes", timesOut("OnDelete", ""), func(s *script) { s.statefulSet(1, onDelete) }},
		{"OnDelete, and somebody does", passesAt(40), func(s *script) {
			set, pods := s.statefulSet(1, onDelete)
			s.at(10)
			replace(s, set, pods[0])
		}},
		{"a fix that a broken pod blocks", timesOut("pod app-0 of an older revision", ""), func(s *script) {
			_, pods := s.statefulSet(1, partition(0))
			pods[0].crashAt(2, 6)
		}},
	})
}

func TestDaemonSets(t *testing.T) {
	begin := func(s *script) (*appsv1.DaemonSet, *testPod) {
		set := &appsv1.DaemonSet{TypeMeta: apps("DaemonSet"), ObjectMeta: s.meta("app", nil, metav1.TypeMeta{})}
		set.Spec.Template, set.Status = template(2), appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: 1, CurrentNumberScheduled: 1}
		s.put(set)
		for number, hash := range []string{"one", "two"} {
			revision := appsv1.ControllerRevision{TypeMeta: apps("ControllerRevision"), ObjectMeta: s.meta("app-"+hash, set, set.TypeMeta), Revision: int64(number + 1)}
			revision.Labels[appsv1.ControllerRevisionHashLabelKey] = hash
			revision.Data.Raw = []byte(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:` + hash + `"}]}}}}`)
			s.put(revision)
		}
		s.revisionPod("app-old", set, set.TypeMeta, "one").start()
		return set, s.revisionPod("app-new", set, set.TypeMeta, "two").run()
	}
	playAll(t, "daemonset.apps/app", []scenario{
		{"good", passesAt(40), func(s *script) {
			set, p := begin(s)
			s.at(10)
			p.setReady(true)
			set.Status.UpdatedNumberScheduled, set.Status.NumberAvailable = 1, 1
			s.put(set)
		}},
		{"crashing", loopsAt(9), func(s *script) {
			_, p := begin(s)
			p.crashAt(5, 9)
		}},
	})
}

func TestJobs(t *testing.T) {
	crashing := func(s *script, job *batchv1.Job) *testPod {
		s.put(job)
		p := s.pod("app-x", job, job.TypeMeta, job.Spec.Template).run().crashAt(2, 6, 10)
		s.at(20)
		return p
	}
	playAll(t, "job/app", []scenario{
		{"it succeeds after retries, and is deleted at once", passesAt(20), func(s *script) {
			job := s.job()
			crashing(s, job)
			s.endJob(job, batchv1.JobComplete, "")
			s.write("DELETED", job)
		}},
		{"it gives up, and deletes its pod", loopsAt(20).withoutUndo(), func(s *script) {
			job := s.job()
			crashing(s, job).remove()
			s.endJob(job, batchv1.JobFailed, "BackoffLimitExceeded")
		}},
		{"a CronJob's", loopsAt(20).withoutUndo(), func(s *script) {
			job := s.job()
			job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "CronJob", Name: "nightly", UID: "cron", Controller: new(true)}}
			crashing(s, job)
			s.endJob(job, batchv1.JobFailed, "BackoffLimitExceeded")
		}},
		{"it ran out of time while its pod was stuck", want{Verdict: Failed, Reason: "DeadlineExceeded", Cause: event.ImagePullFailed, After: 20, By: 22}, func(s *script) {
			job := s.job()
			s.put(job)
			p := s.pod("app-x", job, job.TypeMeta, job.Spec.Template).wait("ErrImagePull", "503 Service Unavailable")
			s.at(20)
			p.remove()
			s.endJob(job, batchv1.JobFailed, "DeadlineExceeded")
		}},
		{"its controller has not acted, which is no refusal", timesOut("0 of 1 pod succeeded", ""), func(s *script) {
			job := s.job()
			job.Status.Active = 0
			s.put(job)
		}},
		{"suspended", want{Verdict: Paused, By: 2}, func(s *script) {
			job := s.job()
			job.Spec.Suspend = new(true)
			s.put(job)
		}},
	})
}

func TestOneThatHasSoakedCanFailWhileAnotherIsAwaited(t *testing.T) {
	s := newScript()
	s.deployment("good")
	s.rollout("slow")
	s.deployment("late").old.crashAt(50, 54)
	wantVerdicts(t, s.follow(t, "deploy/*"), "good passed", "late failed", "slow unfinished")
}

// outage makes the ticks between two seconds tell of a break, or with no problem only stop proving life.
type outage struct {
	watcher.RolloutObserver
	from, to time.Duration
	problem  string
}

func (o outage) Snapshot(s *snapshot.Snapshot) error {
	if elapsed := s.At.Sub(epoch); s.Tick != nil && elapsed > o.from && elapsed < o.to {
		s.Tick = &snapshot.Tick{Alive: epoch.Add(o.from), Problem: o.problem}
	}
	return o.RolloutObserver.Snapshot(s)
}

func TestNothingPassesWhileTheAPIServerIsAway(t *testing.T) {
	for _, problem := range []string{"connection refused", ""} {
		run := func(until, timeout time.Duration) (*Report, error) {
			s, options := newScript(), defaultOptions()
			options.Timeout = timeout
			s.deployment("app")
			s.through = func(o watcher.RolloutObserver) watcher.RolloutObserver {
				return outage{o, 25 * time.Second, until, problem}
			}
			must(t, options.Selection.AddName("deploy/app"))
			return s.run(options)
		}
		report, err := run(55*time.Second, 5*time.Minute)
		must(t, err)
		passesAt(55).check(t, report)
		for _, timeout := range []time.Duration{45 * time.Second, 5 * time.Minute} {
			if report, err := run(time.Hour, timeout); err == nil || !strings.Contains(err.Error(), "has been away") || !strings.Contains(err.Error(), problem) {
				t.Errorf("with %q and a timeout of %s: got %+v, %v", problem, timeout, report, err)
			}
		}
	}
}
