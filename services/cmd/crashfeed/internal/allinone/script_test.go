package allinone

import (
	"encoding/json"
	"fmt"
	"io"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

var scriptStart = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// script writes a recording.
type script struct {
	t   *testing.T
	out io.Writer
	now time.Time
}

func newScript(t *testing.T, out io.Writer) *script {
	t.Helper()
	s := &script{t: t, out: out, now: scriptStart}
	s.write(watch.Added, &corev1.Node{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: s.meta("", "node-1", nil),
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
	return s
}

func (s *script) write(change watch.EventType, object runtime.Object) {
	must(s.t, json.NewEncoder(s.out).Encode(struct {
		At     time.Time       `json:"at"`
		Type   watch.EventType `json:"type"`
		Object runtime.Object  `json:"object"`
	}{s.now, change, object}))
}

func (s *script) wait(d time.Duration) {
	s.now = s.now.Add(d)
	s.write(watch.Bookmark, &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}})
}

type owner interface {
	runtime.Object
	metav1.Object
}

func (s *script) meta(namespace, name string, of owner) metav1.ObjectMeta {
	m := metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID("uid-" + name), CreationTimestamp: metav1.NewTime(s.now),
		Labels: map[string]string{"app": name},
	}
	if of != nil {
		m.Labels = of.GetLabels()
		m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(of, of.GetObjectKind().GroupVersionKind())}
	}
	return m
}

func (s *script) deployment(namespace, name string, replicas int32) (*appsv1.Deployment, *appsv1.ReplicaSet) {
	d := &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: s.meta(namespace, name, nil),
		Spec: appsv1.DeploymentSpec{Replicas: &replicas},
	}
	set := &appsv1.ReplicaSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"}, ObjectMeta: s.meta(namespace, name+"-5d8f7c9b4", d),
		Spec: appsv1.ReplicaSetSpec{Replicas: &replicas},
	}
	s.write(watch.Added, d)
	s.write(watch.Added, set)
	return d, set
}

// pod adds one that is ready.
func (s *script) pod(namespace, name string, of owner) *corev1.Pod {
	p := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: s.meta(namespace, name, of),
		Spec: corev1.PodSpec{
			NodeName: "node-1", RestartPolicy: corev1.RestartPolicyAlways, Containers: []corev1.Container{{Name: "app", Image: "app:1"}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "app"}}},
	}
	s.run(p)
	s.write(watch.Added, p)
	return p
}

func (s *script) run(p *corev1.Pod) {
	c := &p.Status.ContainerStatuses[0]
	c.ContainerID = fmt.Sprintf("containerd://%s-%d", p.Name, c.RestartCount)
	c.Ready, c.State = true, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(s.now)}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(s.now)}}
}

// crash leaves the container in its back-off.
func (s *script) crash(p *corev1.Pod) {
	c := &p.Status.ContainerStatuses[0]
	c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
		ExitCode: 3, Reason: "Error", Message: "no database", ContainerID: c.ContainerID,
		StartedAt: c.State.Running.StartedAt, FinishedAt: metav1.NewTime(s.now),
	}
	c.Ready, c.State = false, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(s.now)}}
	s.write(watch.Modified, p)
}

func (s *script) restart(p *corev1.Pod) {
	p.Status.ContainerStatuses[0].RestartCount++
	s.run(p)
	s.write(watch.Modified, p)
}

func (s *script) warn(about owner, reason string) *corev1.Event {
	kind, at := about.GetObjectKind().GroupVersionKind(), metav1.NewTime(s.now)
	e := &corev1.Event{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}, ObjectMeta: s.meta(about.GetNamespace(), about.GetName()+"."+reason, nil),
		Type: corev1.EventTypeWarning, Reason: reason, Message: reason + " of " + about.GetName(), Count: 1, FirstTimestamp: at, LastTimestamp: at,
		InvolvedObject: corev1.ObjectReference{
			APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: about.GetNamespace(), Name: about.GetName(), UID: about.GetUID(),
		},
	}
	s.write(watch.Added, e)
	return e
}
