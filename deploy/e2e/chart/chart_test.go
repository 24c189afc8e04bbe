package chart

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// variants are the flags of each way to install that the tests cover.
var variants = map[string][]string{
	"default": nil, "everything": {valuesOf("everything")}, "external": {valuesOf("external")}, "spoke": {valuesOf("spoke")},
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestLintsAndRendersTheSameTwice(t *testing.T) {
	t.Parallel()
	documented, err := os.ReadFile("../../../docs/configuration.md")
	harness.Must(t, err)
	for name, flags := range variants {
		_, err := run("helm", append([]string{"lint", "--strict", chartDir}, flags...)...)
		harness.Must(t, err)
		r := render(t, flags...)
		want(t, name, render(t, append(flags, "--is-upgrade")...).text, r.text)
		for _, variable := range regexp.MustCompile(`CRASHFEED_[A-Z_]+`).FindAllString(r.text, -1) {
			if variable != "CRASHFEED_TOKEN" && !strings.Contains(string(documented), "`"+variable+"`") {
				t.Errorf("%s sets %s, which no service reads", name, variable)
			}
		}
	}
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	r := render(t)
	want(t, "workloads", r.names("Deployment", "StatefulSet"), []string{"api", "classifier", "emitter", "nats", "redis", "watcher"})
	want(t, "optional objects", r.names("ScaledObject", "ServiceMonitor", "PrometheusRule", "Ingress", "HorizontalPodAutoscaler"), nil)
	want(t, "the policy", r.policy(), "configMaps: false\nlogs: false\n")
	want(t, "the watcher's rights", r.rights("watcher"), []string{
		"*: get namespaces kube-system", "*: list,watch controllerrevisions", "*: list,watch cronjobs", "*: list,watch daemonsets",
		"*: list,watch deployments", "*: list,watch events", "*: list,watch jobs", "*: list,watch namespaces", "*: list,watch nodes",
		"*: list,watch persistentvolumeclaims", "*: list,watch persistentvolumes", "*: list,watch pods", "*: list,watch replicasets",
		"*: list,watch resourcequotas", "*: list,watch serviceaccounts", "*: list,watch services", "*: list,watch statefulsets",
		"*: list,watch storageclasses",
		"home: create leases", "home: get namespaces home", "home: get,update leases crashfeed-watcher-default-home-crashfeed",
	})
	want(t, "the emitter's rights", r.rights("emitter"), []string{"*: create,get,patch events"})
	want(t, "the hook's rights", r.rights("prepare"), []string{"home: create secrets", "home: patch secrets crashfeed-generated"})
	for _, stage := range []string{"classifier", "api"} {
		want(t, stage+"'s rights", r.rights(stage), nil)
		want(t, stage+" has a token", *r.pod(stage).Spec.AutomountServiceAccountToken, false)
	}
	want(t, "the watcher's Redis password", r.env("watcher", "CRASHFEED_REDIS_PASSWORD"), "")
}

func TestMessagesLinkToTheIngress(t *testing.T) {
	t.Parallel()
	for flags, line := range map[string]string{
		"":                                       "externalURL: http://feed.example.com\n",
		",ingress.tlsSecret=tls":                 "externalURL: https://feed.example.com\n",
		",policy.externalURL=https://other.test": "externalURL: https://other.test\n",
		",policy.externalURL=":                   "externalURL: \"\"\n",
	} {
		r := render(t, "--set=ingress.enabled=true,ingress.host=feed.example.com"+flags)
		want(t, flags, r.policy(), "configMaps: false\n"+line+"logs: false\n")
	}
}

func TestEveryPodKeepsToLinuxNodes(t *testing.T) {
	t.Parallel()
	r, linux := render(t), map[string]string{"kubernetes.io/os": "linux"}
	for _, component := range r.names("Deployment", "StatefulSet", "Job") {
		want(t, component, r.pod(component).Spec.NodeSelector, linux)
	}
	for _, pod := range all[corev1.Pod](r, "Pod") {
		want(t, pod.Name, pod.Spec.NodeSelector, linux)
	}
}

func TestNoFixedUserIsNeeded(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--api-versions=security.openshift.io/v1", "--set=nats.bundled.runAsUser=null,redis.bundled.runAsUser=null"} {
		want(t, flag, regexp.MustCompile(`runAsUser|runAsGroup|fsGroup`).FindAllString(render(t, flag).text, -1), nil)
	}
}

func TestServersTakeTheUsersOwnIDsInPlaceOfTheCharts(t *testing.T) {
	t.Parallel()
	r := render(t, "--set=nats.bundled.runAsUser=null,podSecurityContext.runAsUser=7,podSecurityContext.runAsGroup=8,podSecurityContext.fsGroup=9")
	for component, ids := range map[string][]int64{"nats": {7, 8, 9}, "redis": {999, 999, 999}, "api": {7, 8, 9}} {
		security := r.pod(component).Spec.SecurityContext
		want(t, component, []*int64{security.RunAsUser, security.RunAsGroup, security.FSGroup}, []*int64{&ids[0], &ids[1], &ids[2]})
	}
}

// Argo CD renders with helm template, and cannot delete an app whose pre-delete hook names an object that exists.
func TestOnlyHelmItselfDeletesTheGeneratedSecret(t *testing.T) {
	t.Parallel()
	want(t, "the Secrets of helm template", render(t).names("Secret"), nil)
	kube := harness.SharedKube(t)
	r := render(t, "--set=nats.existingSecret=crashfeed", "--dry-run=server", "--kubeconfig="+kube.Kubeconfig(t, kube.Admin("home")))
	want(t, "the Secrets that are deleted", r.names("Secret"), []string{"generated"})
	want(t, "the hook creates it", slices.Contains(r.pod("prepare").Spec.Containers[1].Args, "crashfeed-generated"), true)
	for name, value := range map[string]string{
		"NATS_PASSWORD": "crashfeed/nats-password", "REDIS_PASSWORD": "crashfeed-generated/redis-password", "READ_TOKEN": "crashfeed-generated/read-token",
	} {
		want(t, name, r.env("api", "CRASHFEED_"+name), value)
	}
}

func TestHooksEndAndShowWhy(t *testing.T) {
	t.Parallel()
	for variant, first := range map[string]string{"default": "status", "spoke": "watcher"} {
		r := render(t, variants[variant]...)
		want(t, "the Job's deadline", all[batchv1.Job](r, "Job")[0].Spec.ActiveDeadlineSeconds, new(int64(280)))
		checks := map[string]string{}
		for _, pod := range all[corev1.Pod](r, "Pod") {
			checks[pod.Annotations["helm.sh/hook-weight"]] = pod.Spec.Containers[0].Name
			want(t, pod.Name+"'s deadline", pod.Spec.ActiveDeadlineSeconds, new(int64(280)))
			want(t, pod.Name+"'s containers, of which Helm shows one", len(pod.Spec.InitContainers)+len(pod.Spec.Containers), 1)
		}
		want(t, "the checks in order", checks, map[string]string{"0": first, "1": "emitter"})
	}
}

func TestPolicyIsCheckedWithTheEmittersSecrets(t *testing.T) {
	t.Parallel()
	r := render(t, valuesOf("everything"), `--set-json=emitter.extraEnv=[{"name":"KEY","valueFrom":{"secretKeyRef":{"name":"pager","key":"key"}}}]`)
	hook, emitter := r.pod("prepare").Spec, r.pod("emitter").Spec
	check := hook.Containers[0]
	want(t, "arguments", check.Args, []string{"config", "check", r.env("emitter", "CRASHFEED_CONFIG"), "--secrets"})
	want(t, "envFrom", check.EnvFrom, emitter.Containers[0].EnvFrom)
	want(t, "mounts", check.VolumeMounts, emitter.Containers[0].VolumeMounts)
	// Neither the generated Secret nor the release's own policy exists before an install.
	want(t, "env", check.Env, slices.DeleteFunc(emitter.Containers[0].Env, func(v corev1.EnvVar) bool { return v.Name == "CRASHFEED_NATS_PASSWORD" }))
	emitter.Volumes[0].ConfigMap.Name = "crashfeed-prepare"
	want(t, "volumes", hook.Volumes, emitter.Volumes)

	for _, flag := range []string{"--set=hook.checkSecrets=false", "--set=spoke=true,nats.url=nats://hub,ingress.enabled=false"} {
		hook = render(t, valuesOf("everything"), flag).pod("prepare").Spec
		check = hook.Containers[0]
		if slices.Contains(check.Args, "--secrets") || len(check.Env)+len(check.EnvFrom) > 0 || len(check.VolumeMounts) > 1 || len(hook.Volumes) > 1 {
			t.Errorf("%s: the Job has %+v", flag, hook)
		}
	}
}

func TestWithoutRBAC(t *testing.T) {
	t.Parallel()
	r := render(t, "--set=rbac.create=false,nats.existingSecret=own,redis.existingSecret=own,api.existingSecret=own")
	want(t, "what is not wanted", r.names("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "Secret"), nil)
}

func TestOptions(t *testing.T) {
	t.Parallel()
	r := render(t, valuesOf("everything"))
	for _, right := range []string{"*: get pods/log", "*: list,watch configmaps", "*: patch persistentvolumeclaims", "*: get rollouts"} {
		want(t, right, slices.Contains(r.rights("watcher"), right), true)
	}
	want(t, "KEDA", r.names("ScaledObject"), []string{"classifier", "emitter"})
	want(t, "HPAs", r.names("HorizontalPodAutoscaler"), []string{"api"})
	for _, d := range all[appsv1.Deployment](r, "Deployment") {
		want(t, d.Name+" fixes its replicas", d.Spec.Replicas != nil, d.Name == "crashfeed-watcher")
	}
	want(t, "the commands' context", render(t, "--set=commandContext=prod").env("watcher", "CRASHFEED_COMMAND_CONTEXT"), "prod")
	want(t, "a replaced variable", r.env("watcher", "CRASHFEED_LOG_LEVEL"), "debug")
	want(t, "the node selector", r.pod("watcher").Spec.NodeSelector, map[string]string{"pool": "system", "kubernetes.io/os": "linux"})
	want(t, "the api allows its host", strings.HasSuffix(r.env("api", "CRASHFEED_ALLOWED_HOSTS"), ",crashfeed.example.test"), true)

	silent := render(t, "--set=emitter.kubernetesEvents=false")
	want(t, "the rights of an emitter that writes no Events", silent.rights("emitter"), nil)
}

func TestExternalServersAndNamespaces(t *testing.T) {
	t.Parallel()
	r := render(t, valuesOf("external"))
	want(t, "what is not needed", r.names("StatefulSet", "Secret", "ClusterRole", "ClusterRoleBinding"), nil)
	want(t, "the hook's rights", r.rights("prepare"), nil)
	want(t, "the emitter's rights", r.rights("emitter"), []string{"billing: create,get,patch events", "shop: create,get,patch events"})
	for name, value := range map[string]string{
		"NATS_CREDENTIALS_FILE": "/etc/crashfeed/nats-login/crashfeed.creds", "NATS_KEY_FILE": "/etc/crashfeed/nats-tls/tls.key",
		"NATS_PASSWORD": "", "NATS_REPLICAS": "3", "REDIS_PASSWORD": "redis/redis-password", "REDIS_SENTINEL_MASTER": "main",
		"REDIS_SENTINEL_PASSWORD": "redis/sentinel", "REDIS_CA_FILE": "/etc/crashfeed/redis-tls/ca.crt", "WRITE_TOKEN": "tokens/write-token",
	} {
		want(t, name, r.env("api", "CRASHFEED_"+name), value)
	}
	var mounts []string
	for _, mount := range r.pod("api").Spec.Containers[0].VolumeMounts {
		mounts = append(mounts, strings.TrimPrefix(mount.MountPath, "/etc/crashfeed/"))
	}
	want(t, "mounts", mounts, []string{"policy", "nats-login", "nats-tls", "redis-tls"})
	want(t, "the source, which must not follow the namespaces", r.env("watcher", "CRASHFEED_SOURCE"), "home-crashfeed")
}

func TestSpoke(t *testing.T) {
	t.Parallel()
	r := render(t, valuesOf("spoke"))
	want(t, "workloads", r.names("Deployment", "StatefulSet"), []string{"emitter", "watcher"})
	want(t, "sinks", r.env("emitter", "CRASHFEED_SINKS"), "false")
	want(t, "the token", r.env("watcher", "CRASHFEED_NATS_TOKEN"), "hub/token")
	want(t, "alerts", regexp.MustCompile(`CrashfeedNo\w+`).FindAllString(r.text, -1), []string{"CrashfeedNoWatcher", "CrashfeedNoEmitter"})
}

func TestPolicyChangeReplacesNoPod(t *testing.T) {
	t.Parallel()
	before, after := render(t), render(t, "--set=policy.thresholds.recoverAfter=5m")
	want(t, "the policy", after.policy(), "configMaps: false\nlogs: false\nthresholds:\n  recoverAfter: 5m\n")
	for _, component := range before.names("Deployment", "StatefulSet") {
		want(t, component, after.pod(component), before.pod(component))
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	for flag, word := range map[string]string{
		"--set=watcher.replica=2":                         "replica",
		"--set=cluster=a.b":                               "cluster",
		"--set=spoke=true":                                "set nats.url",
		"--set=spoke=true,nats.url=nats://hub":            "set cluster",
		"--set=redis.url=redis://:hunter2@redis":          "redis.existingSecret",
		"--set=nats.streamReplicas=3":                     "for your own NATS",
		"--set=ingress.enabled=true":                      "ingress.host",
		"--set=policy.configMaps=true":                    "watcher.configMaps",
		"--set=policy.logs.lines=9":                       "watcher.logs",
		"--set=emitter.autoscaling.keda.enabled=true":     "monitoring.prometheusURL",
		"--set=monitoring.prometheusRule.enabled=true":    "serviceMonitor.enabled",
		"--set=api.proxyPort=4180":                        "api.extraContainers",
		"--set=api.auth=proxy,policy.access[0].name=shop": "api.auth",
		"--set=rbac.create=false":                         "api.existingSecret",
		"--set=networkPolicy.apiFrom[0].podSelector.matchLabels.app=proxy,monitoring.serviceMonitor.enabled=true": "networkPolicy.metricsFrom",
		`--set-json=watcher.customOwners=[{"apiGroups":[""],"resources":["secrets"]}]`:                            "apiGroups",
	} {
		if out, err := template(flag); err == nil || !strings.Contains(out, word) {
			t.Errorf("%s: want an error that names %s, got %v", flag, word, err)
		}
	}
}
