package gate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// asInit makes the pod's container an init container, which with the policy Always is a sidecar.
func (p *testPod) asInit(policy *corev1.ContainerRestartPolicy) *testPod {
	p.Spec.InitContainers = []corev1.Container{{Name: "app", Image: p.Spec.Containers[0].Image, RestartPolicy: policy}}
	p.Spec.Containers = []corev1.Container{{Name: "main", Image: "example.test/main:1"}}
	p.main = &corev1.ContainerStatus{Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}}}
	return p
}

func (p *testPod) startMain() *testPod {
	p.main = &corev1.ContainerStatus{
		Name: "main", Ready: true, ContainerID: "containerd://main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: p.script.time()}},
	}
	p.Status.Phase = corev1.PodRunning
	return p.setReady(true)
}

func TestInitContainersAndSidecars(t *testing.T) {
	always := new(corev1.ContainerRestartPolicyAlways)
	playAll(t, "deploy/app", []scenario{
		{"an init container that crashes twice", loopsAt(9), func(s *script) {
			_, p := s.rollout("app")
			p.asInit(nil).run().crashAt(5, 9)
		}},
		{"one that crashes once, and then succeeds", passesAt(40), func(s *script) {
			d, p := s.rollout("app")
			p.asInit(nil).run().crashAt(5).run()
			s.at(10)
			p.exit(0, "").startMain()
			d.finish()
		}},
		{"one that had succeeded after two crashes when the gate began", passesAt(30), func(s *script) {
			d, p := s.rollout("app")
			p.asInit(nil).run().crashAt(-20, -10).run()
			s.at(-5)
			p.exit(0, "").startMain()
			d.finish()
		}},
		{"a sidecar that crashes twice during the soak", loopsAt(19), func(s *script) {
			d, p := s.rollout("app")
			p.asInit(always).run().startMain()
			d.finish()
			p.crashAt(15, 19)
		}},
	})
}

func TestARestartThatCrashesHasNothingToUndo(t *testing.T) {
	playAll(t, "deploy/app", []scenario{{"rollout restart", want{Verdict: Failed, Cause: event.AbnormalExit, After: 9, By: 11}, func(s *script) {
		d := s.deployment("app")
		d.Generation++
		d.Spec.Template.Annotations = map[string]string{"kubectl.kubernetes.io/restartedAt": "2026-03-01T11:59:00Z"}
		d.observe().pod("new").run().crashAt(5, 9)
	}}})
}
