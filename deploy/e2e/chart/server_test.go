package chart

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

func TestAPIServerAcceptsEveryObjectUnderRestrictedPodSecurity(t *testing.T) {
	t.Parallel()
	kube := harness.SharedKube(t)
	for _, name := range []string{"home", "shop", "billing"} {
		labels := map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
		kube.Create(t, "/api/v1/namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	}
	// A dry run of server-side apply also refuses unknown fields and repeated keys.
	apply := func(o object) error {
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		at := "/apis/" + o.APIVersion
		if resource.Group == "" {
			at = "/api/v1"
		}
		if o.Namespace != "" {
			at = path.Join(at, "namespaces", o.Namespace)
		}
		return kube.Client.Patch("application/apply-patch+yaml").AbsPath(at, resource.Resource, o.Name).Param("fieldManager", "test").
			Param("dryRun", "All").Param("fieldValidation", "Strict").Body([]byte(o.raw)).Do(t.Context()).Error()
	}
	for name, flags := range variants {
		for _, o := range render(t, flags...).objects {
			if slices.Contains([]string{"ScaledObject", "ServiceMonitor", "PrometheusRule"}, o.Kind) {
				continue
			}
			err := apply(o)
			if err == nil && slices.Contains([]string{"Deployment", "StatefulSet", "Job"}, o.Kind) {
				err = apply(podOf(t, o))
			}
			if err != nil {
				t.Errorf("%s: %s %s: %v", name, o.Kind, o.Name, err)
			}
		}
	}
}

// podOf makes a pod as the workload's controller would, since Pod Security refuses only pods.
func podOf(t *testing.T, workload object) object {
	t.Helper()
	var decoded struct {
		Spec struct {
			Template             corev1.PodTemplateSpec
			VolumeClaimTemplates []corev1.PersistentVolumeClaim
		}
	}
	harness.Must(t, json.Unmarshal(workload.raw, &decoded))
	pod := corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: workload.ObjectMeta, Spec: decoded.Spec.Template.Spec}
	for _, claim := range decoded.Spec.VolumeClaimTemplates {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
	}
	raw, err := json.Marshal(pod)
	harness.Must(t, err)
	return object{metav1.PartialObjectMetadata{TypeMeta: pod.TypeMeta, ObjectMeta: pod.ObjectMeta}, raw}
}

func TestCreateSecretAddsWhatIsMissingAndKeepsWhatExists(t *testing.T) {
	t.Parallel()
	kube := harness.SharedKube(t)
	ns := kube.Namespace(t, "")
	create := func(login harness.Login, more ...string) (int, string) {
		args := append([]string{"create-secret", ns.Name, "keys", "a", "b"}, more...)
		p := harness.Release.Program(t, "crashfeed", args, []string{"KUBECONFIG=" + kube.Kubeconfig(t, login)})
		p.Start()
		return p.Wait().ExitCode(), p.Output()
	}
	if code, out := create(ns.Account("nobody", nil, nil)); code != 2 || !strings.Contains(out, `cannot create resource "secrets"`) {
		t.Errorf("without the right: exit %d, %s", code, out)
	}
	hook := ns.Account("hook", []rbacv1.PolicyRule{
		harness.Allow("create", "", "secrets"),
		{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"keys"}, Verbs: []string{"patch"}},
	}, nil)
	var values []string
	for range 2 {
		code, out := create(hook)
		data := harness.Get[corev1.Secret](t, kube, path.Join("/api/v1/namespaces", ns.Name, "secrets/keys")).Data
		a, b := string(data["a"]), string(data["b"])
		if code != 0 || len(a) < 26 || a == b || strings.Contains(out, a) {
			t.Errorf("exit %d, values %q and %q, output %s", code, a, b, out)
		}
		values = append(values, a+b)
	}
	want(t, "the values after a second run", values[1], values[0])

	code, out := create(hook, "c")
	data := harness.Get[corev1.Secret](t, kube, path.Join("/api/v1/namespaces", ns.Name, "secrets/keys")).Data
	if code != 0 || len(data["c"]) < 26 || !strings.Contains(out, "added c") {
		t.Errorf("a key that a later release needs: exit %d, value %q, output %s", code, data["c"], out)
	}
	want(t, "the values beside a new key", string(data["a"])+string(data["b"]), values[0])
}

// The watcher derives the name by itself, and RBAC allows it only the chart's.
func TestWatcherTakesTheChartsLease(t *testing.T) {
	t.Parallel()
	kube := harness.SharedKube(t)
	install := harness.NewInstall(t, harness.Setup{Build: harness.Release, NATSNodes: 1, RecoverAfter: time.Minute})
	install.NATS.Start()
	for _, flags := range [][]string{nil, {"--set=cluster=Prod_EU"}} {
		r, ns := render(t, flags...), kube.Namespace(t, "")
		env := []string{"KUBECONFIG=" + kube.Kubeconfig(t, kube.Admin(ns.Name)), "CRASHFEED_NAMESPACES=" + ns.Name}
		for _, name := range []string{"CRASHFEED_CLUSTER", "CRASHFEED_SOURCE"} {
			env = append(env, name+"="+r.env("watcher", name))
		}
		watcher := install.Service(harness.Watcher, env...)
		watcher.Start()
		watcher.AwaitMetric(harness.Leading, 1)
		lease := fmt.Sprintf("/apis/coordination.k8s.io/v1/namespaces/%s/leases/crashfeed-%s", ns.Name, r.names("Lease")[0])
		harness.Must(t, kube.Client.Get().AbsPath(lease).Do(t.Context()).Error())
	}
}

func TestRenderedPolicyIsValid(t *testing.T) {
	t.Parallel()
	for name, flags := range variants {
		file := harness.WriteFile(t, "policy.yaml", render(t, flags...).policy())
		check := harness.Release.Program(t, "crashfeed", []string{"config", "check", file}, nil)
		if check.Start(); !check.Wait().Success() {
			t.Errorf("%s: %s", name, check.Output())
		}
	}
}

func TestTheHooksCheckRefusesAMissingSecret(t *testing.T) {
	t.Parallel()
	r := render(t, valuesOf("everything"), "--set=policy.sinks[0].name=ops,policy.sinks[0].type=webhook,policy.sinks[0].url=${HOOK_URL}?${CRASHFEED_CLUSTER}")
	container := r.pod("prepare").Spec.Containers[0]
	container.Args[2] = harness.WriteFile(t, "policy.yaml", r.policy())
	var env []string
	for _, variable := range container.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	// The Job fails at once on 2.
	for secret, code := range map[string]int{"OTHER=1": 2, "HOOK_URL=http://hook.example.test/": 0} {
		check := harness.Release.Program(t, "crashfeed", container.Args, append(env, secret))
		if check.Start(); check.Wait().ExitCode() != code || code != 0 && !strings.Contains(check.Output(), "HOOK_URL") {
			t.Errorf("with %s, want exit %d: %s", secret, code, check.Output())
		}
	}
}
