package kubecache

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// The names of the kinds.
const (
	KindPod                = "Pod"
	KindEvent              = "Event"
	KindNode               = "Node"
	KindNamespace          = "Namespace"
	KindReplicaSet         = "ReplicaSet"
	KindDeployment         = "Deployment"
	KindStatefulSet        = "StatefulSet"
	KindDaemonSet          = "DaemonSet"
	KindControllerRevision = "ControllerRevision"
	KindJob                = "Job"
	KindCronJob            = "CronJob"
	KindClaim              = "PersistentVolumeClaim"
	KindVolume             = "PersistentVolume"
	KindClass              = "StorageClass"
	KindQuota              = "ResourceQuota"
	KindAccount            = "ServiceAccount"
)

// APIObject is a Kubernetes object in its full form.
type APIObject interface {
	runtime.Object
	metav1.Object
}

// KindInfo is all that the watcher knows about one kind. It is read-only.
type KindInfo struct {
	schema.GroupVersionKind
	// Resource is its name in URLs and RBAC rules.
	Resource  string
	Clustered bool
	// Optional marks a kind that only diagnoses need. Nothing waits for it, and a source that lacks it is not limited.
	Optional bool
	// OnlyChanges marks a kind of which only a change says anything, so that a scan has no use for it.
	OnlyChanges bool
	// Without says what is lost without the right to list and watch it.
	Without string

	goType  reflect.Type
	compact func(*Compactor, runtime.Object) Object
	store   store
	// wanted is nil for a kind that no policy turns off.
	wanted func(*policy.Policy) bool
}

const onlyThroughPods = "these workloads are known only through their pods"

// Kinds is what is watched, listed by a scan, read from files, recorded and checked by doctor. Pods come first.
// A new kind needs a row here, the function that compacts it, and a rule in the chart.
var Kinds = []*KindInfo{
	row(corev1.SchemeGroupVersion, (*Compactor).pod, KindInfo{Resource: "pods", store: podStore{}, Without: "no crash can be seen"}),
	row(corev1.SchemeGroupVersion, (*Compactor).event, KindInfo{Resource: "events", store: eventStore{}, Without: "probe kills and failed mounts go unexplained"}),
	row(corev1.SchemeGroupVersion, (*Compactor).node, KindInfo{Resource: "nodes", Clustered: true, store: nodeStore{}, Without: "a lost node shows only through its pods"}),
	row(corev1.SchemeGroupVersion, (*Compactor).namespace, KindInfo{
		Resource: "namespaces", Clustered: true, store: namespaceStore{}, Without: "namespaces' labels and annotations are not read"}),
	row(appsv1.SchemeGroupVersion, (*Compactor).replicaSet, KindInfo{Resource: "replicasets", store: ownerStore{}, Without: onlyThroughPods}),
	row(appsv1.SchemeGroupVersion, (*Compactor).deployment, KindInfo{Resource: "deployments", store: ownerStore{}, Without: onlyThroughPods}),
	row(appsv1.SchemeGroupVersion, (*Compactor).statefulSet, KindInfo{Resource: "statefulsets", store: ownerStore{}, Without: onlyThroughPods}),
	row(appsv1.SchemeGroupVersion, (*Compactor).daemonSet, KindInfo{Resource: "daemonsets", store: ownerStore{}, Without: onlyThroughPods}),
	row(appsv1.SchemeGroupVersion, (*Compactor).controllerRevision, KindInfo{
		Resource: "controllerrevisions", store: ownerStore{}, Without: "a StatefulSet's or DaemonSet's last change is not shown"}),
	row(batchv1.SchemeGroupVersion, (*Compactor).job, KindInfo{Resource: "jobs", store: ownerStore{}, Without: onlyThroughPods}),
	row(batchv1.SchemeGroupVersion, (*Compactor).cronJob, KindInfo{Resource: "cronjobs", store: ownerStore{}, Without: onlyThroughPods}),

	row(corev1.SchemeGroupVersion, (*Compactor).claim, KindInfo{
		Resource: "persistentvolumeclaims", Optional: true, store: relatedStore[claimObject]{}, Without: "no diagnosis says why a claim is unbound or its volume not attached"}),
	row(corev1.SchemeGroupVersion, (*Compactor).service, KindInfo{
		Resource: "services", Optional: true, store: relatedStore[serviceObject]{}, Without: "an address in a log is not traced to the workload behind it"}),
	row(corev1.SchemeGroupVersion, (*Compactor).volume, KindInfo{
		Resource: "persistentvolumes", Clustered: true, Optional: true, store: relatedStore[volumeObject]{}, Without: "no diagnosis says why no volume fits a claim"}),
	row(storagev1.SchemeGroupVersion, (*Compactor).class, KindInfo{
		Resource: "storageclasses", Clustered: true, Optional: true, store: relatedStore[classObject]{},
		Without: "a missing storage class is known only from a claim's Events, and a claim that has a class is not compared with volumes"}),
	row(corev1.SchemeGroupVersion, (*Compactor).quota, KindInfo{
		Resource: "resourcequotas", Optional: true, store: relatedStore[quotaObject]{},
		Without: "a full quota is known only from a controller's last refusal, even after the quota is raised"}),
	row(corev1.SchemeGroupVersion, (*Compactor).account, KindInfo{
		Resource: "serviceaccounts", Optional: true, store: relatedStore[accountObject]{},
		Without: "a missing service account is known only from a controller's last refusal, even after the account is made"}),
	row(corev1.SchemeGroupVersion, (*Compactor).configMap, KindInfo{
		Resource: "configmaps", Optional: true, OnlyChanges: true, store: relatedStore[configMapObject]{}, Without: "no diagnosis blames a changed ConfigMap",
		wanted: func(p *policy.Policy) bool { return bool(p.ConfigMaps) }}),
}

// row completes a kind with its Go type, whose name is the kind's.
func row[T APIObject](version schema.GroupVersion, compact func(*Compactor, T) Object, kind KindInfo) *KindInfo {
	kind.goType = reflect.TypeFor[T]()
	kind.GroupVersionKind = version.WithKind(kind.goType.Elem().Name())
	kind.compact = func(c *Compactor, object runtime.Object) Object { return compact(c, object.(T)) }
	return &kind
}

// KindNamed returns nil for a kind that is not watched.
func KindNamed(name string) *KindInfo {
	for _, kind := range Kinds {
		if kind.Kind == name {
			return kind
		}
	}
	return nil
}

// WantedBy is false if the policy says that the kind is not to be read.
func (k *KindInfo) WantedBy(p *policy.Policy) bool { return k.wanted == nil || k.wanted(p) }

// New returns an empty object of the kind.
func (k *KindInfo) New() APIObject { return reflect.New(k.goType.Elem()).Interface().(APIObject) }

// Compact returns nil for an object that says nothing about failures.
func (c *Compactor) Compact(object runtime.Object) Object {
	for _, kind := range Kinds {
		if kind.goType == reflect.TypeOf(object) {
			return kind.compact(c, object)
		}
	}
	return nil
}
