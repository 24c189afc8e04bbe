package harness

import (
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Namespace is where a test plays the controllers and the kubelet.
type Namespace struct {
	Name string
	t    testing.TB
	kube *Kube
}

// Namespace creates a namespace. With no name it makes one up.
func (k *Kube) Namespace(t testing.TB, name string) *Namespace {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, GenerateName: "shop-"}}
	k.Create(t, "/api/v1/namespaces", namespace)
	return &Namespace{Name: namespace.Name, t: t, kube: k}
}

func (n *Namespace) core(resource string) string {
	return path.Join("/api/v1/namespaces", n.Name, resource)
}

func (n *Namespace) collection(apiVersion, resource string) string {
	return path.Join("/apis", apiVersion, "namespaces", n.Name, resource)
}

// Events returns the namespace's Kubernetes Events, less those that the harness wrote as the kubelet.
func (n *Namespace) Events() []corev1.Event {
	n.t.Helper()
	var events []corev1.Event
	for _, e := range Get[corev1.EventList](n.t, n.kube, n.core("events")).Items {
		if e.Source.Component != kubelet {
			events = append(events, e)
		}
	}
	return events
}

// CustomGroup is the API group of CustomOwner's kinds.
const CustomGroup = "example.test"

// CustomOwner creates a custom resource, and its definition if need be, for workloads to belong to.
func (n *Namespace) CustomOwner(kind, name string) metav1.OwnerReference {
	n.t.Helper()
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	plural, apiVersion := strings.ToLower(kind)+"s", CustomGroup+"/v1"
	var definition unstructured.Unstructured
	Must(n.t, definition.UnmarshalJSON([]byte(`{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": {"name": "`+plural+"."+CustomGroup+`"},
		"spec": {
			"group": "`+CustomGroup+`", "scope": "Namespaced", "names": {"kind": "`+kind+`", "plural": "`+plural+`"},
			"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]
		}}`)))
	n.kube.Create(n.t, definitions, &definition)
	Await(n.t, plural+" to be served", func() error {
		return n.kube.Client.Get().AbsPath(n.collection(apiVersion, plural)).Do(n.t.Context()).Error()
	})
	owner := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	n.kube.Create(n.t, n.collection(apiVersion, plural), owner)
	return *metav1.NewControllerRef(owner, owner.GroupVersionKind())
}
