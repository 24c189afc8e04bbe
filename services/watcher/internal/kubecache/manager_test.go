package kubecache

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func TestWhoDeploysAWorkload(t *testing.T) {
	wrote := func(manager, field string, after time.Duration) metav1.ManagedFieldsEntry {
		fields := &metav1.FieldsV1{Raw: []byte(`{"f:spec":{"f:` + field + `":{}}}`)}
		return metav1.ManagedFieldsEntry{Manager: manager, Time: &metav1.Time{Time: epoch.Add(after)}, FieldsV1: fields}
	}
	release := func(entries ...metav1.ManagedFieldsEntry) metav1.ObjectMeta {
		return metav1.ObjectMeta{Annotations: map[string]string{platform.HelmReleaseAnnotation: "site", platform.HelmNamespaceAnnotation: "shop"}, ManagedFields: entries}
	}
	by := func(writer snapshot.Tool, after time.Duration) snapshot.Manager {
		return snapshot.Manager{Tool: snapshot.Helm, Release: "site", ReleaseNamespace: "shop", Writer: writer, WrittenAt: epoch.Add(after)}
	}
	helm, underFlux := wrote("helm", "template", 0), release()
	underFlux.Labels = map[string]string{platform.FluxHelmReleaseLabel: "site"}
	for name, c := range map[string]struct {
		meta metav1.ObjectMeta
		want snapshot.Manager
	}{
		"nobody":                {},
		"an upgrade":            {release(wrote("kubectl-set", "template", -time.Hour), helm), by(snapshot.Helm, 0)},
		"set image":             {release(helm, wrote("kubectl-set", "template", time.Hour)), by(snapshot.Kubectl, time.Hour)},
		"in the same second":    {release(wrote("kubectl-set", "template", 0), helm), by(snapshot.Kubectl, 0)},
		"scaled by hand":        {release(helm, wrote("kubectl-edit", "replicas", time.Hour)), by(snapshot.Helm, 0)},
		"a release under Flux":  {underFlux, snapshot.Manager{Tool: snapshot.Flux}},
		"Argo CD's annotation":  {metav1.ObjectMeta{Annotations: map[string]string{platform.ArgoCDAnnotation: "a:apps/Deployment:shop/web"}}, snapshot.Manager{Tool: snapshot.ArgoCD}},
		"Argo CD's writes":      {release(wrote("argocd-controller", "template", 0)), snapshot.Manager{Tool: snapshot.ArgoCD}},
		"a name that is a flag": {meta: metav1.ObjectMeta{Annotations: map[string]string{platform.HelmReleaseAnnotation: "--force"}}},
	} {
		if got := managerOf(&c.meta); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAChangeNamesChecksumsAndNewObjectsButNoValue(t *testing.T) {
	compactor := NewCompactor(policy.Default(), false)
	compacted := func(checksum, restartedAt string, volumes ...corev1.Volume) settings {
		spec := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}, Volumes: volumes}}
		spec.Annotations = map[string]string{"checksum/config": checksum, "kubectl.kubernetes.io/restartedAt": restartedAt}
		return compactor.filter("shop").template(spec).unpack()
	}
	old := compacted("a", "monday")
	if got := changes(old.all, compacted("a", "tuesday").all); got != nil {
		t.Errorf("a restart changes %v", got)
	}
	current := compacted("b", "monday", corev1.Volume{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "login"}}})
	want := []event.FieldChange{{Field: "annotation checksum/config", To: "changed"}, {Field: "volumes", To: "added"}}
	if diff := cmp.Diff(want, changes(old.all, current.all)) + cmp.Diff([]string{"Secret/login"}, old.unnamed(current)); diff != "" {
		t.Error(diff)
	}
}
