package harness

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Spec describes a workload. Only Name is required.
type Spec struct {
	Name string
	// Replicas is 1 if unset.
	Replicas int
	// Stateful makes it a StatefulSet instead of a Deployment.
	Stateful bool
	// Probed gives the container a liveness and a readiness probe.
	Probed bool
	Owner  *metav1.OwnerReference
	// Skew is how far the clock of the pods' kubelet is ahead.
	Skew time.Duration
}

// Workload is a Deployment or a StatefulSet whose controller the test plays. One goroutine at a time may use it.
type Workload struct {
	Spec
	UID  string
	Pods []*Pod

	ns *Namespace
	// controller owns the current pods: the newest ReplicaSet, or the StatefulSet.
	controller  *metav1.OwnerReference
	deployment  *appsv1.Deployment
	replicaSets []*appsv1.ReplicaSet
	podsCreated int
}

// Deploy creates a workload whose pods are running and ready.
func (n *Namespace) Deploy(spec Spec) *Workload {
	n.t.Helper()
	spec.Replicas = max(spec.Replicas, 1)
	w := &Workload{Spec: spec, ns: n}
	meta := metav1.ObjectMeta{Name: spec.Name, Labels: w.labels()}
	if spec.Owner != nil {
		meta.OwnerReferences = []metav1.OwnerReference{*spec.Owner}
	}
	replicas, selector := new(int32(spec.Replicas)), &metav1.LabelSelector{MatchLabels: w.labels()}
	if spec.Stateful {
		set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector, Template: w.template()}}
		n.kube.Create(n.t, w.apps("statefulsets"), set)
		w.UID, w.controller = string(set.UID), controllerRef(set, "StatefulSet")
	} else {
		w.deployment = &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: w.template()}}
		n.kube.Create(n.t, w.apps("deployments"), w.deployment)
		w.UID = string(w.deployment.UID)
		w.addReplicaSet()
	}
	for i := range spec.Replicas {
		w.Pods = append(w.Pods, w.startPod(i))
	}
	return w
}

// Replace deletes a pod and starts another in its place, which it returns.
func (w *Workload) Replace(i int) *Pod {
	w.ns.t.Helper()
	w.Pods[i].Delete()
	w.Pods[i] = w.startPod(i)
	return w.Pods[i]
}

// RolloutRestart does to a Deployment what kubectl rollout restart does: each new pod is ready before an old one goes.
func (w *Workload) RolloutRestart() {
	t, kube := w.ns.t, w.ns.kube
	t.Helper()
	old := w.replicaSets[len(w.replicaSets)-1]
	w.deployment.Spec.Template.Annotations = map[string]string{"kubectl.kubernetes.io/restartedAt": time.Now().Format(time.RFC3339Nano)}
	kube.Update(t, w.apps("deployments"), w.deployment)
	w.addReplicaSet()
	for i, pod := range slices.Clone(w.Pods) {
		w.Pods[i] = w.startPod(i)
		*old.Spec.Replicas--
		kube.Update(t, w.apps("replicasets"), old)
		pod.Delete()
	}
}

// SetImage rolls a Deployment out as RolloutRestart does, with another image in its template.
func (w *Workload) SetImage(image string) {
	w.ns.t.Helper()
	w.deployment.Spec.Template.Spec.Containers[0].Image = image
	w.RolloutRestart()
}

// Delete deletes the workload, and then what it owns, as the garbage collector does.
func (w *Workload) Delete() {
	t, kube := w.ns.t, w.ns.kube
	t.Helper()
	if w.Stateful {
		kube.Delete(t, w.apps("statefulsets"), w.Name, 0)
	} else {
		kube.Delete(t, w.apps("deployments"), w.Name, 0)
	}
	for _, set := range w.replicaSets {
		kube.Delete(t, w.apps("replicasets"), set.Name, 0)
	}
	for _, pod := range w.Pods {
		pod.Delete()
	}
	w.Pods = nil
}

func (w *Workload) apps(resource string) string { return w.ns.collection("apps/v1", resource) }

func (w *Workload) labels() map[string]string { return map[string]string{"app": w.Name} }

func (w *Workload) hash() string { return fmt.Sprintf("6d5bcd78b%d", len(w.replicaSets)) }

func controllerRef(object metav1.Object, kind string) *metav1.OwnerReference {
	return metav1.NewControllerRef(object, appsv1.SchemeGroupVersion.WithKind(kind))
}

func (w *Workload) template() corev1.PodTemplateSpec {
	container := corev1.Container{
		Name: ContainerName, Image: "example.test/app:1",
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")}},
	}
	if w.Probed {
		probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8080)}}}
		container.LivenessProbe, container.ReadinessProbe = probe, probe
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: w.labels()},
		Spec:       corev1.PodSpec{NodeName: NodeName, Containers: []corev1.Container{container}},
	}
}

func (w *Workload) addReplicaSet() {
	w.ns.t.Helper()
	set := new(appsv1.ReplicaSet)
	w.replicaSets = append(w.replicaSets, set)
	template := w.deployment.Spec.Template.DeepCopy()
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = w.hash()
	set.ObjectMeta = metav1.ObjectMeta{
		Name: w.Name + "-" + w.hash(), Labels: maps.Clone(template.Labels),
		Annotations:     map[string]string{"deployment.kubernetes.io/revision": strconv.Itoa(len(w.replicaSets))},
		OwnerReferences: []metav1.OwnerReference{*controllerRef(w.deployment, "Deployment")},
	}
	set.Spec = appsv1.ReplicaSetSpec{Replicas: new(int32(w.Replicas)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template}
	w.ns.kube.Create(w.ns.t, w.apps("replicasets"), set)
	w.controller = controllerRef(set, "ReplicaSet")
}

func (w *Workload) startPod(index int) *Pod {
	w.ns.t.Helper()
	w.podsCreated++
	template := w.template()
	object := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	object.OwnerReferences = []metav1.OwnerReference{*w.controller}
	if w.Stateful {
		object.Name = fmt.Sprintf("%s-%d", w.Name, index)
		object.Labels[appsv1.PodIndexLabel] = strconv.Itoa(index)
		object.Labels[appsv1.StatefulSetPodNameLabel] = object.Name
		object.Labels[appsv1.ControllerRevisionHashLabelKey] = w.Name + "-" + w.hash()
	} else {
		object.Name = fmt.Sprintf("%s-%05d", w.controller.Name, w.podsCreated)
		object.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = w.hash()
	}
	return w.ns.startPod(object, w.Skew)
}

// StartRolloutPod does for an Argo Rollout what its controller does for one revision, and returns the pod, which is ready.
func (n *Namespace) StartRolloutPod(rollout metav1.OwnerReference, hash string) *Pod {
	n.t.Helper()
	w := &Workload{Spec: Spec{Name: rollout.Name}, ns: n}
	template := w.template()
	template.Labels["rollouts-pod-template-hash"] = hash
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: rollout.Name + "-" + hash, Labels: template.Labels, OwnerReferences: []metav1.OwnerReference{rollout}},
		Spec:       appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}
	n.kube.Create(n.t, w.apps("replicasets"), set)
	object := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	object.Name, object.OwnerReferences = set.Name+"-1", []metav1.OwnerReference{*controllerRef(set, "ReplicaSet")}
	return n.startPod(object, 0)
}
