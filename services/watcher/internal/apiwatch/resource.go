// Package apiwatch lists and watches the API server, and knows when a watch last proved alive.
package apiwatch

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// Resource is a kind with its place in the API.
type Resource struct {
	schema.GroupVersionKind
	// Name is the one in URLs and RBAC rules.
	Name      string
	clustered bool
}

// Claims is watched only to annotate them.
var Claims = Resource{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), Name: "persistentvolumeclaims"}

var resources = []Resource{
	{corev1.SchemeGroupVersion.WithKind(kubecache.KindPod), "pods", false},
	{corev1.SchemeGroupVersion.WithKind(kubecache.KindEvent), "events", false},
	{corev1.SchemeGroupVersion.WithKind(kubecache.KindNode), "nodes", true},
	{corev1.SchemeGroupVersion.WithKind(kubecache.KindNamespace), "namespaces", true},
	{appsv1.SchemeGroupVersion.WithKind(kubecache.KindReplicaSet), "replicasets", false},
	{appsv1.SchemeGroupVersion.WithKind(kubecache.KindDeployment), "deployments", false},
	{appsv1.SchemeGroupVersion.WithKind(kubecache.KindStatefulSet), "statefulsets", false},
	{appsv1.SchemeGroupVersion.WithKind(kubecache.KindDaemonSet), "daemonsets", false},
	{appsv1.SchemeGroupVersion.WithKind(kubecache.KindControllerRevision), "controllerrevisions", false},
	{batchv1.SchemeGroupVersion.WithKind(kubecache.KindJob), "jobs", false},
	{batchv1.SchemeGroupVersion.WithKind(kubecache.KindCronJob), "cronjobs", false},
}

// Scope is a resource in one namespace, or with none in the whole cluster.
type Scope struct {
	Resource
	Namespace string
}

// String says it in words, as in "nodes" or "pods in billing".
func (s Scope) String() string {
	if s.Namespace == "" {
		return s.Name
	}
	return s.Name + " in " + s.Namespace
}

// In returns the scopes that cover the namespaces, or with none the whole cluster.
func (r Resource) In(namespaces []string) []Scope {
	if r.clustered || len(namespaces) == 0 {
		return []Scope{{Resource: r}}
	}
	var scopes []Scope
	for _, namespace := range namespaces {
		scopes = append(scopes, Scope{r, namespace})
	}
	return scopes
}

// Scopes covers all that snapshots are built from, pods first.
func Scopes(namespaces []string) []Scope {
	var scopes []Scope
	for _, r := range resources {
		scopes = append(scopes, r.In(namespaces)...)
	}
	return scopes
}
