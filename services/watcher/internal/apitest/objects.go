package apitest

import (
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The namespace, node and template hash of the objects that this package makes.
const (
	Namespace = "shop"
	NodeName  = "node-1"
	Hash      = "5d8f7c9b4"
)

// Meta gives an object the UID "uid-" and its name, and a built-in controller if one is named as kind and name.
func Meta(name string, owner ...string) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Namespace: Namespace, Name: name, UID: types.UID("uid-" + name)}
	if len(owner) == 2 {
		m.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: "apps/v1", Kind: owner[0], Name: owner[1], UID: types.UID("uid-" + owner[1]), Controller: new(true),
		}}
	}
	return m
}

// Deployment returns one and its ReplicaSet.
func Deployment(name string) (*appsv1.Deployment, *appsv1.ReplicaSet) {
	set := &appsv1.ReplicaSet{ObjectMeta: Meta(name+"-"+Hash, "Deployment", name)}
	set.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: Hash}
	return &appsv1.Deployment{ObjectMeta: Meta(name)}, set
}

// Pod returns a running pod, of the Deployment unless that is empty.
func Pod(name, deployment string) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: Meta(name),
		Spec:       corev1.PodSpec{NodeName: NodeName, Containers: []corev1.Container{{Name: "app", Image: "app:1"}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{
			Name: "app", ContainerID: name + "-0", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		}}},
	}
	if deployment != "" {
		p.ObjectMeta = Meta(name, "ReplicaSet", deployment+"-"+Hash)
		p.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: Hash}
	}
	return p
}

// Ended returns the pod once its container has exited.
func Ended(p *corev1.Pod, code int32) *corev1.Pod {
	p = p.DeepCopy()
	status := &p.Status.ContainerStatuses[0]
	status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, ContainerID: status.ContainerID}}
	return p
}

// Restarted returns an ended pod once it runs again.
func Restarted(p *corev1.Pod) *corev1.Pod {
	p = p.DeepCopy()
	status := &p.Status.ContainerStatuses[0]
	status.RestartCount++
	status.ContainerID = p.Name + "-" + strconv.Itoa(int(status.RestartCount))
	status.LastTerminationState, status.State = status.State, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	return p
}

// Node returns the node with that readiness.
func Node(ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: NodeName, UID: "uid-node"}, Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.1"}},
	}}
}

// Warning returns an Event on the object that Meta would make.
func Warning(kind, name, reason string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: Meta(name + "." + reason), Type: corev1.EventTypeWarning, Reason: reason,
		InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: Namespace, Name: name, UID: types.UID("uid-" + name)},
	}
}

// Eventually waits for a condition, long enough for a starved machine.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for " + what)
		}
	}
}
