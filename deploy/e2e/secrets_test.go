package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// crashOfRollout rolls out a change of two passwords, and has the new pod die quoting them and a third. All start with "hush".
func (s *site) crashOfRollout(name string) {
	t, apps, pods := s.t, "/apis/apps/v1/namespaces/"+s.ns.Name, "/api/v1/namespaces/"+s.ns.Name+"/pods"
	template := func(revision string) corev1.PodTemplateSpec {
		probe := &corev1.ExecAction{Command: []string{"redis-cli", "-a", "hushprobe" + revision, "ping"}}
		return corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name, appsv1.DefaultDeploymentUniqueLabelKey: revision}},
			Spec: corev1.PodSpec{NodeName: harness.NodeName, Containers: []corev1.Container{{
				Name: "app", Image: "example.test/app:1", Args: []string{"--auth", "hushflag" + revision},
				Env:           []corev1.EnvVar{{Name: "DB_PASSWORD", Value: "hushenv"}},
				LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: probe}},
			}}},
		}
	}
	ownedBy := func(owner metav1.Object, kind string) []metav1.OwnerReference {
		return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template("2")}}
	s.kube.Create(t, apps+"/deployments", deployment)
	for _, revision := range []string{"1", "2"} {
		pod := &corev1.Pod{ObjectMeta: template(revision).ObjectMeta, Spec: template(revision).Spec}
		set := &appsv1.ReplicaSet{ObjectMeta: pod.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Selector: selector, Template: template(revision)}}
		set.Name, set.OwnerReferences = name+"-"+revision, ownedBy(deployment, "Deployment")
		set.Annotations = map[string]string{"deployment.kubernetes.io/revision": revision}
		s.kube.Create(t, apps+"/replicasets", set)
		pod.Name, pod.OwnerReferences = set.Name+"-a", ownedBy(set, "ReplicaSet")
		s.kube.Create(t, pods, pod)
		status := corev1.ContainerStatus{Name: "app", Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
		if revision == "2" {
			end := &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.Now(), Message: "db:5432 refused hushenv, hushflag2 and hushprobe2"}
			status = corev1.ContainerStatus{Name: "app", State: corev1.ContainerState{Terminated: end}}
		}
		pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{status}
		s.kube.Update(t, pods, pod, "status")
	}
}

func TestNoPasswordOfAPodLeavesTheCluster(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	command := func(args ...string) *harness.Program {
		program := harness.Release.Program(t, "crashfeed", args, s.Env)
		program.Start()
		return program
	}
	run := s.allInOne()
	harness.StartReady(run)
	record := command("record", "-n", s.ns.Name)
	record.AwaitOutput("recording")
	s.crashOfRollout("web")
	s.await("web", event.TypeOpened, 1)
	record.AwaitOutput("db:5432 refused")
	harness.Await(t, "a Kubernetes Event", func() error { return harness.Want(len(s.ns.Events()) > 0, true) })
	scan, misspelt := command("scan", "-n", s.ns.Name, "-o", "json"), harness.Release.Program(t, "crashfeed",
		[]string{"scan", "-n", s.ns.Name + "x"}, []string{s.kubeconfig(s.kube.Admin("default"))})
	misspelt.Start()
	if code := misspelt.Wait().ExitCode(); code != 2 || !strings.Contains(misspelt.Output(), fmt.Sprintf("did you mean %q", s.ns.Name)) {
		t.Errorf("a scan of a misspelt namespace exits with %d: %s", code, misspelt.Output())
	}
	scan.Wait()

	asJSON := func(value any, err error) string {
		harness.Must(t, err)
		data, err := json.Marshal(value)
		harness.Must(t, err)
		return string(data)
	}
	api := func(path string) string { return asJSON(harness.GetJSON[json.RawMessage](run, path)) }
	for _, output := range []struct{ name, text, want string }{
		{"the webhook", asJSON(s.told("web"), nil), "db:5432 refused [REDACTED]"}, {"the api's incidents", api("/api/v1/incidents"), "web"},
		{"the api's pods", api("/api/v1/pods"), "web-2-a"}, {"Kubernetes Events", asJSON(s.ns.Events(), nil), "web"},
		{"scan", scan.Output(), "args --auth"}, {"the recording", record.Output(), "--auth"}, {"the log", run.Output(), ""},
	} {
		if strings.Contains(output.text, "hush") || !strings.Contains(output.text, output.want) {
			t.Errorf("%s holds a password, or lacks %q:\n%s", output.name, output.want, output.text)
		}
	}
}

func TestAbsurdObjectsStopNoReport(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	harness.StartReady(s.allInOne())
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "absurd", Labels: map[string]string{"team": "shop"}, Annotations: map[string]string{}}}
	for i := range 800 {
		pod.Annotations[fmt.Sprint("app.kubernetes.io/a", i)] = strings.Repeat("<", 256)
	}
	const containers = 2000
	for i := range containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: fmt.Sprint("c", i), Image: "a"})
	}
	pods, last := "/api/v1/namespaces/"+s.ns.Name+"/pods", fmt.Sprint("c", containers-1)
	s.kube.Create(t, pods, pod)
	end := &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.Now()}
	pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{{Name: last, State: corev1.ContainerState{Terminated: end}}}
	s.kube.Update(t, pods, pod, "status")
	if crash := s.await("absurd", event.TypeCrash, 1).Crash; crash.Container != last || crash.Labels["team"] != "shop" {
		t.Errorf("the crash is of container %s, with %d labels", crash.Container, len(crash.Labels))
	}
	s.flush()
}
