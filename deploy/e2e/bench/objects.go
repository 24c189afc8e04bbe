package bench

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// shape is a cluster of Deployments, each with a Service, a ConfigMap and a bound claim. Its objects go by number, and the
// same number gives the same object.
type shape struct{ pods, perWorkload, namespaces int }

// podsPerNode puts Kubernetes' limit of 150,000 pods on its limit of 5,000 nodes.
const podsPerNode = 30

func (s shape) workloads() int { return s.pods / s.perWorkload }
func (s shape) nodes() int     { return (s.pods + podsPerNode - 1) / podsPerNode }

// form is how a pod's first container stands.
type form string

const (
	healthy form = "healthy"
	unready form = "unready"
	// The three ways in which a crash shows.
	terminated form = "terminated"
	backingOff form = "backing off"
	restarted  form = "running again"
	// failed is terminated with an exit code that leaves it to the log to say why.
	failed form = "failed"
)

const workloadPrefix = "svc-"

var born = metav1.NewTime(time.Now().Add(-6 * time.Hour))

func hexOf(kind string, n int) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, kind, n)))
}

func uidOf(kind string, n int) types.UID {
	h := hexOf(kind, n)
	return types.UID(strings.Join([]string{h[:8], h[8:12], h[12:16], h[16:20], h[20:32]}, "-"))
}

func objectMeta(kind string, n int, namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uidOf(kind, n), CreationTimestamp: born}
}

func workloadName(w int) string          { return fmt.Sprintf("%s%06d", workloadPrefix, w) }
func revisionOf(w int) string            { return hexOf("revision", w)[:10] }
func nodeName(n int) string              { return fmt.Sprintf("pool-a-node-%04d", n) }
func (s shape) namespaceOf(w int) string { return fmt.Sprintf("tenant-%03d", w%s.namespaces) }

// workloadIn returns the number of the first workload that a text names.
func workloadIn(text string) (int, bool) {
	_, rest, _ := strings.Cut(text, `"`+workloadPrefix)
	w, err := strconv.Atoi(rest[:min(len(rest), 6)])
	return w, err == nil
}

func (s shape) namespace(n int) *corev1.Namespace {
	return &corev1.Namespace{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: objectMeta("namespace", n, "", s.namespaceOf(n)),
	}
}

// node has no address, so no log is fetched from it.
func (shape) node(n int) *corev1.Node {
	return &corev1.Node{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: objectMeta("node", n, "", nodeName(n)),
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{BootID: string(uidOf("boot", n))},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastTransitionTime: born}},
		},
	}
}

func (s shape) deployment(w int) *appsv1.Deployment {
	template, replicas := s.template(w), int32(s.perWorkload)
	d := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: objectMeta("deployment", w, s.namespaceOf(w), workloadName(w)),
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
		Status:     appsv1.DeploymentStatus{Replicas: replicas, UpdatedReplicas: replicas, ReadyReplicas: replicas, AvailableReplicas: replicas},
	}
	d.Labels, d.Annotations = template.Labels, map[string]string{"deployment.kubernetes.io/revision": "1"}
	return d
}

// serviceIP leaves out the start of the range, where the API server has its own.
func serviceIP(w int) string { return fmt.Sprintf("10.96.%d.%d", 1+w>>8, w&255) }

func (s shape) service(w int) *corev1.Service {
	return &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: objectMeta("service", w, s.namespaceOf(w), workloadName(w)),
		Spec: corev1.ServiceSpec{
			ClusterIP: serviceIP(w), Selector: map[string]string{"app.kubernetes.io/name": workloadName(w)},
			Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8000), Protocol: corev1.ProtocolTCP}},
		},
	}
}

func (s shape) configMap(w int) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: objectMeta("configmap", w, s.namespaceOf(w), workloadName(w)),
		Data: map[string]string{"LOG_LEVEL": "info", "POOL_SIZE": "20", "settings.json": strings.Repeat(hexOf("settings", w), 16)},
	}
}

const className = "shared-files"

var (
	volumeSize  = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}
	volumeModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
)

func volumeName(w int) string { return "pvc-" + string(uidOf("claim", w)) }

func (shape) class() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		TypeMeta: metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"}, ObjectMeta: objectMeta("class", 0, "", className),
		Provisioner: "files.example.test",
	}
}

func (s shape) claim(w int) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}, ObjectMeta: objectMeta("claim", w, s.namespaceOf(w), workloadName(w)),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: volumeModes, Resources: corev1.VolumeResourceRequirements{Requests: volumeSize},
			StorageClassName: new(className), VolumeName: volumeName(w),
		},
		Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: volumeModes, Capacity: volumeSize},
	}
}

func (s shape) volume(w int) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"}, ObjectMeta: objectMeta("volume", w, "", volumeName(w)),
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: volumeModes, Capacity: volumeSize, StorageClassName: className,
			ClaimRef:               &corev1.ObjectReference{Namespace: s.namespaceOf(w), Name: workloadName(w)},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: s.class().Provisioner, VolumeHandle: volumeName(w)}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
}

func (s shape) replicaSet(d *appsv1.Deployment, w int) *appsv1.ReplicaSet {
	template, replicas := d.Spec.Template, int32(s.perWorkload)
	template.Labels = maps.Clone(template.Labels)
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = revisionOf(w)
	set := &appsv1.ReplicaSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"},
		ObjectMeta: objectMeta("replicaset", w, d.Namespace, d.Name+"-"+revisionOf(w)),
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
		Status:     appsv1.ReplicaSetStatus{Replicas: replicas, ReadyReplicas: replicas, AvailableReplicas: replicas},
	}
	set.Labels, set.Annotations = template.Labels, map[string]string{"deployment.kubernetes.io/revision": "1"}
	set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	return set
}

func (s shape) podName(p int) string {
	w := p / s.perWorkload
	return fmt.Sprintf("%s-%s-%05d", workloadName(w), revisionOf(w), p%s.perWorkload)
}

// pod shares its labels and its spec with the ReplicaSet.
func (s shape) pod(set *appsv1.ReplicaSet, p int, f form) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: objectMeta("pod", p, set.Namespace, s.podName(p)),
		Spec: set.Spec.Template.Spec, Status: s.status(p, f),
	}
	pod.Labels, pod.Annotations = set.Labels, set.Spec.Template.Annotations
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	pod.Spec.NodeName = nodeName(p % s.nodes())
	return pod
}

var containerNames = []string{"server", "mesh"}

func imageOf(container string) string {
	return "registry.example.test/platform/" + container + ":3.18.2"
}

func (s shape) template(w int) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{"app.kubernetes.io/name": workloadName(w), "app.kubernetes.io/version": "3.18.2", "team": s.namespaceOf(w)},
		Annotations: map[string]string{"config-hash": hexOf("config", w)},
	}}
	for i, name := range containerNames {
		port := int32(8000 + i)
		probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(port)}}}
		memory := resource.MustParse("512Mi")
		template.Spec.Containers = append(template.Spec.Containers, corev1.Container{
			Name: name, Image: imageOf(name), Ports: []corev1.ContainerPort{{ContainerPort: port, Protocol: corev1.ProtocolTCP}},
			Env: []corev1.EnvVar{{Name: "REGION", Value: "north-1"}, {Name: "QUEUE_URL", Value: "amqp://queue.example.test/orders"}},
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: memory},
				Limits:   corev1.ResourceList{corev1.ResourceMemory: memory},
			},
			VolumeMounts:  []corev1.VolumeMount{{Name: name, MountPath: "/scratch"}},
			LivenessProbe: probe, ReadinessProbe: probe,
		})
		scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: scratch})
	}
	server := &template.Spec.Containers[0]
	server.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: workloadName(w)}}}}
	template.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: workloadName(w)}}
	return template
}

func (s shape) status(p int, f form) corev1.PodStatus {
	// These addresses are reserved for documentation.
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: &born, QOSClass: corev1.PodQOSBurstable,
		HostIP: fmt.Sprintf("2001:db8::%x", p%s.nodes()+1), PodIP: fmt.Sprintf("2001:db8:%x:%x::1", p>>12+1, p&0xfff+1),
	}
	for _, name := range containerNames {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: name, Image: imageOf(name), ImageID: imageOf(name) + "@sha256:" + hexOf(name, -1), ContainerID: "containerd://" + hexOf(name, p),
			Ready: true, Started: new(true), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: born}},
		})
	}
	first := &status.ContainerStatuses[0]
	f.show(first)
	for _, kind := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: born}
		if !first.Ready && (kind == corev1.PodReady || kind == corev1.ContainersReady) {
			condition.Status, condition.LastTransitionTime = corev1.ConditionFalse, metav1.Now()
			condition.Reason, condition.Message = "ContainersNotReady", "containers with unready status: ["+first.Name+"]"
		}
		status.Conditions = append(status.Conditions, condition)
	}
	return status
}

// logEndingIn returns a log of 50 lines, which is the default size of a tail.
func logEndingIn(last string) string {
	return strings.Repeat("level=info msg=\"loaded a page of the catalog\" items=500 took=12ms\n", 49) + last + "\n"
}

func (f form) show(c *corev1.ContainerStatus) {
	end := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: 137, Reason: "OOMKilled", ContainerID: c.ContainerID, StartedAt: born, FinishedAt: metav1.Now(),
	}}
	c.Ready = f == healthy || f == restarted
	switch f {
	case healthy, unready:
	case terminated:
		c.State, c.Started = end, new(false)
	case failed:
		end.Terminated.ExitCode, end.Terminated.Reason = 1, "Error"
		c.State, c.Started = end, new(false)
	case backingOff:
		c.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		c.LastTerminationState, c.Started = end, new(false)
	case restarted:
		c.State.Running.StartedAt, c.LastTerminationState = metav1.Now(), end
		c.RestartCount, c.ContainerID = 1, "containerd://"+hexOf(c.ContainerID, 1)
	}
}
