package kubecache

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// IsManagerMark reports whether an annotation says what deploys an object.
func IsManagerMark(key string) bool {
	return key == platform.HelmReleaseAnnotation || key == platform.HelmNamespaceAnnotation || key == platform.ArgoCDAnnotation
}

// WritesTemplate reports whether a field manager owns some of an object's pod template.
func WritesTemplate(entry *metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:template"`))
}

// managerOf says what deploys an object. Helm's annotations outlive a change by hand, so only managedFields tell who wrote last.
func managerOf(m *metav1.ObjectMeta) snapshot.Manager {
	var last snapshot.Manager
	argo := m.Annotations[platform.ArgoCDAnnotation]+m.Labels[platform.ArgoCDLabel] != ""
	flux := m.Labels[platform.FluxKustomizationLabel]+m.Labels[platform.FluxHelmReleaseLabel] != ""
	for i := range m.ManagedFields {
		entry := &m.ManagedFields[i]
		if !WritesTemplate(entry) {
			continue
		}
		tool, at := toolOf(entry.Manager), optionalMoment(entry.Time)
		argo, flux = argo || tool == snapshot.ArgoCD, flux || tool == snapshot.Flux
		// Within one second, a change by hand is taken to have come after Helm's.
		if at.After(last.WrittenAt) || at.Equal(last.WrittenAt) && (tool != snapshot.Helm || at.IsZero() && last.Writer == "") {
			last.Writer, last.WrittenAt = tool, at
		}
	}
	// The names go into a command, where anything else might pass for a flag.
	valid := func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
	switch release, namespace := m.Annotations[platform.HelmReleaseAnnotation], m.Annotations[platform.HelmNamespaceAnnotation]; {
	case argo:
		return snapshot.Manager{Tool: snapshot.ArgoCD}
	case flux:
		return snapshot.Manager{Tool: snapshot.Flux}
	case release != "" && valid(release) && (namespace == "" || valid(namespace)):
		last.Tool, last.Release, last.ReleaseNamespace = snapshot.Helm, release, namespace
		return last
	}
	return snapshot.Manager{}
}

// toolOf reads a field manager's name.
func toolOf(manager string) snapshot.Tool {
	switch {
	case strings.HasPrefix(manager, "argocd"):
		return snapshot.ArgoCD
	case manager == "helm-controller" || manager == "kustomize-controller":
		return snapshot.Flux
	case strings.Contains(strings.ToLower(manager), "helm"):
		return snapshot.Helm
	case strings.HasPrefix(manager, "kubectl"):
		return snapshot.Kubectl
	}
	return ""
}

// manager is for an owner that is not watched. Its controller copies its annotations to its current ReplicaSet.
func (o *owner) manager() (m snapshot.Manager) {
	newest := int64(-1)
	for _, child := range o.telling() {
		if child.live && child.object.revision != nil && child.object.revision.number > newest {
			m, newest = child.object.workload.Manager, child.object.revision.number
		}
	}
	return m
}
