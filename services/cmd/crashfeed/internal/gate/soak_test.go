package gate

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// scale changes the replicas, and has the controller report a second later that this many are available.
func (d *deployment) scale(second float64, replicas, available int32) {
	d.script.at(second)
	d.Generation++
	d.Spec.Replicas = &replicas
	d.script.put(d.Deployment)
	d.script.at(second + 1)
	d.count(available)
}

func (d *deployment) count(available int32) {
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: *d.Spec.Replicas, UpdatedReplicas: *d.Spec.Replicas, AvailableReplicas: available}
	d.script.put(d.Deployment)
}

func TestScaling(t *testing.T) {
	playAll(t, "deploy/app", []scenario{
		{"a busy autoscaler does not start the soak again", want{Verdict: Passed, Reason: "1 pod stayed ready", After: 30, By: 31}, func(s *script) {
			d := s.deployment("app")
			for second := 5.0; second < 120; second += 20 {
				d.scale(second, 2, 1)
				added := d.pod(fmt.Sprint(second)).start()
				d.count(2)
				d.scale(second+10, 1, 1)
				added.remove()
			}
		}},
		{"but an added pod is waited for", passesAt(40), func(s *script) {
			d := s.deployment("app")
			d.scale(10, 2, 1)
			added := d.pod("added").run()
			s.at(40)
			added.setReady(true)
			d.count(2)
		}},
		{"and its crashes count", loopsAt(19).withoutUndo(), func(s *script) {
			d := s.deployment("app")
			d.scale(10, 2, 1)
			d.pod("added").run().crashAt(15, 19)
		}},
		{"time with no pods is no soak for the first", passesAt(51), func(s *script) {
			d := s.deployment("app")
			d.scale(-10, 0, 0)
			d.old.remove()
			d.scale(20, 1, 0)
			d.pod("first").start()
			d.count(1)
		}},
		{"old pods are not judged while the controller scales before it rolls out", passesAt(50), func(s *script) {
			d := s.deployment("app")
			d.old.crashAt(-20, -10)
			d.edit()
			d.Status = appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 1}
			s.put(d.Deployment)
			s.at(20)
			d.observe().pod("new").start()
			d.finish()
		}},
	})
}

func TestWhatNoTickSawStartsTheSoakAgain(t *testing.T) {
	playAll(t, "deploy/app", []scenario{
		{"a pod was replaced", passesAt(50), func(s *script) {
			d := s.deployment("app")
			s.at(20.1)
			d.old.remove()
			d.pod("next").start()
		}},
		{"a pod was unready", passesAt(50), func(s *script) {
			d := s.deployment("app")
			s.at(20.1)
			d.old.setReady(true)
		}},
	})
}

func TestAStatefulSetsMinReadySecondsComeBeforeTheSoak(t *testing.T) {
	playAll(t, "sts/app", []scenario{{"60", passesAt(90), func(s *script) {
		set, pods := s.statefulSet(1, appsv1.StatefulSetUpdateStrategy{})
		pods[0].remove()
		s.revisionPod("app-0", set, set.TypeMeta, "app-2").start()
		set.Spec.MinReadySeconds, set.Status.UpdatedReplicas = 60, 1
		s.put(set)
		s.at(60)
		set.Status.AvailableReplicas = 1
		s.put(set)
	}}})
}

func TestADaemonSetThatSuitsNoNodeIsSaidToBeSo(t *testing.T) {
	playAll(t, "ds/app", []scenario{{"none", want{Verdict: Passed, Reason: "no node suits", After: 30, By: 31}, func(s *script) {
		set := &appsv1.DaemonSet{TypeMeta: apps("DaemonSet"), ObjectMeta: s.meta("app", nil, metav1.TypeMeta{})}
		set.Spec.Template, set.Status.ObservedGeneration = template(1), 1
		s.put(set)
	}}})
}

func (p *testPod) evict() {
	p.Status.Phase, p.Status.Reason, p.Status.Message = corev1.PodFailed, "Evicted", "The node was low on resource: memory."
	p.exit(137, "")
}

func TestEvictions(t *testing.T) {
	playAll(t, "deploy/app", []scenario{
		{"one starts the soak again", passesAt(55), func(s *script) {
			d, p := s.rollout("app")
			p.start()
			d.finish()
			s.at(20)
			p.evict()
			s.at(25)
			d.pod("next").start()
		}},
		{"one after a crash is no second crash of the container", passesAt(55), func(s *script) {
			d, p := s.rollout("app")
			p.run().crashAt(5).start()
			d.finish()
			s.at(20)
			p.evict()
			s.at(25)
			d.pod("next").start()
		}},
	})
}

func TestARollbackJudgesThePodsOfTheOldReplicaSet(t *testing.T) {
	playAll(t, "deploy/app", []scenario{{"and not those that it takes away", passesAt(40), func(s *script) {
		d := s.deployment("app")
		first := d.set
		d.edit().observe().pod("bad").run().crashAt(-20, -10)
		d.missDeadline()
		d.Generation, d.Spec.Template = 3, template(1)
		s.put(d.Deployment)
		s.at(5)
		d.report()
		s.at(5.5)
		first.Annotations["deployment.kubernetes.io/revision"] = "3"
		s.put(first)
		s.at(10)
		d.finish()
	}}})
}
