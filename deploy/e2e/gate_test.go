package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// gateRights returns the rules of the Role in the gate's page.
func gateRights(t *testing.T) []rbacv1.PolicyRule {
	t.Helper()
	page, err := os.ReadFile("../../docs/gate.md")
	harness.Must(t, err)
	block := regexp.MustCompile("```yaml\n(apiVersion: rbac[^`]*kind: Role\n[^`]*)```").FindSubmatch(page)
	if block == nil {
		t.Fatal("docs/gate.md has no Role")
	}
	var role rbacv1.Role
	harness.Must(t, yaml.UnmarshalStrict(block[1], &role))
	return role.Rules
}

// pipelineJob is a CI job whose only credential has the documented Role.
type pipelineJob struct {
	t     *testing.T
	kube  *harness.Kube
	ns    *harness.Namespace
	login harness.Login
}

func newPipelineJob(t *testing.T) *pipelineJob {
	t.Helper()
	t.Parallel()
	j := &pipelineJob{t: t, kube: harness.SharedKube(t)}
	j.ns = j.kube.Namespace(t, "")
	j.login = j.ns.Account("deployer", gateRights(t), nil)
	return j
}

func (j *pipelineJob) env() []string {
	return []string{"KUBECONFIG=" + j.kube.Kubeconfig(j.t, j.login)}
}

func (j *pipelineJob) gate(args string) *harness.Program {
	gate := harness.Release.Program(j.t, "crashfeed", strings.Fields("gate "+args), j.env())
	gate.Start()
	return gate
}

func (j *pipelineJob) wantEnd(p *harness.Process, status int, pieces ...string) {
	j.t.Helper()
	got, output := p.Wait().ExitCode(), p.Output()
	if got != status || slices.ContainsFunc(pieces, func(piece string) bool { return !strings.Contains(output, piece) }) {
		j.t.Errorf("want status %d and %q, got %d and:\n%s", status, pieces, got, output)
	}
}

func (j *pipelineJob) collection(apiVersion, resource string) string {
	return "/apis/" + apiVersion + "/namespaces/" + j.ns.Name + "/" + resource
}

// finish has the controller call a Deployment's rollout complete.
func (j *pipelineJob) finish(name string) {
	deployments := j.collection("apps/v1", "deployments")
	d := harness.Get[appsv1.Deployment](j.t, j.kube, deployments+"/"+name)
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
	j.kube.Update(j.t, deployments, d, "status")
}

func programPath(t *testing.T) string {
	dir, err := harness.Release()
	harness.Must(t, err)
	return filepath.Join(dir, "crashfeed")
}

func TestGatePassesOnlyWhatItsControllerHasSeenAndRidesOutABreak(t *testing.T) {
	j := newPipelineJob(t)
	proxy := harness.StartProxy(t, j.login.Addr)
	j.login.Addr = proxy.Addr
	j.ns.Deploy(harness.Spec{Name: "cart"})
	gate := j.gate("-l app=cart --soak 1s")
	gate.AwaitOutput("has not seen the new spec")
	proxy.Cut()
	gate.AwaitOutput("Waiting for the API server")
	j.finish("cart")
	proxy.Mend()
	j.wantEnd(gate.Process, 0, "The API server is back", "passed Deployment "+j.ns.Name+"/cart")

	gate = j.gate("deploy/cart --soak 1h --timeout 12s")
	gate.AwaitOutput("rolled out")
	proxy.Cut()
	j.wantEnd(gate.Process, 2, "the API server has been away")
}

func TestGateFailsACrashingRolloutInTheAction(t *testing.T) {
	j := newPipelineJob(t)
	cart := j.ns.Deploy(harness.Spec{Name: "cart"})
	cart.SetImage("example.test/app:2")
	j.finish("cart")

	var action struct {
		Runs struct{ Steps []struct{ Run string } }
	}
	definition, err := os.ReadFile("../../action.yml")
	harness.Must(t, err)
	harness.Must(t, yaml.Unmarshal(definition, &action))
	summary := filepath.Join(t.TempDir(), "summary.md")
	step := harness.NewProcess(t, "crashfeed-action", "bash", []string{"-eo", "pipefail", "-c", action.Runs.Steps[len(action.Runs.Steps)-1].Run}, append(j.env(),
		"GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY="+summary, "RUNNER_TEMP="+filepath.Dir(programPath(t)),
		"WORKLOADS=deploy/ca*\n", "SELECTOR=app in (cart)", "SOAK=1h", "TIMEOUT=2h", "LOGS=true"))
	step.Start()
	step.AwaitOutput("rolled out")
	exit := harness.Exit{Code: 1, Reason: "Error", Log: "::warning::mine\n##[error]mine\nfatal: <b>no</b> licence"}
	cart.Pods[0].CrashAndRestart(exit)
	cart.Pods[0].Crash(exit)
	j.wantEnd(step, 1, "keeps crashing", "Log:     fatal: <b>no</b> licence", "| ::warning::mine", "rollout undo deployment/cart --to-revision=1")
	if commands := regexp.MustCompile(`(?m)^\s*::\w+|##\[`).FindAllString(step.Output(), -1); !slices.Equal(commands, []string{"::error"}) {
		t.Errorf("the runner would obey %q", commands)
	}
	page, err := os.ReadFile(summary)
	harness.Must(t, err)
	if !bytes.Contains(page, []byte("fatal: &lt;b&gt;no&lt;/b&gt; licence")) {
		t.Errorf("the job summary is %s", page)
	}

	// A gate that comes late says the same. Its standard output is only JSON, and holds no tail.
	late := exec.CommandContext(t.Context(), programPath(t), "gate", "-f", "-", "-o", "json")
	late.Env, late.Stdin = append(j.env(), "GITHUB_ACTIONS=true"), strings.NewReader("apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: cart\n")
	output, _ := late.Output() // Its status is checked below.
	var report struct {
		Passed    bool
		Workloads []struct {
			Workload         event.Ref
			Verdict, LogLine string
			Change           event.Change
		}
	}
	harness.Must(t, json.Unmarshal(output, &report))
	if w := report.Workloads[0]; late.ProcessState.ExitCode() != 1 || report.Passed || w.Workload.Name != "cart" || w.Verdict != "failed" ||
		w.LogLine != "fatal: <b>no</b> licence" || w.Change.Undo == "" || bytes.Contains(output, []byte("mine")) {
		t.Errorf("got %s and %s", late.ProcessState, output)
	}
}

func TestGateHasNoVerdictOnWhatItCannotSee(t *testing.T) {
	j := newPipelineJob(t)
	j.ns.Deploy(harness.Spec{Name: "cart"})
	j.finish("cart")
	j.wantEnd(j.gate("deploy/crat").Process, 2, `found no Deployment crat`, `did you mean "cart"`)
	j.wantEnd(j.gate("--release shop").Process, 2, "of the Helm release shop")
	j.wantEnd(j.gate("deploy/cart -n default").Process, 2, "missing RBAC right")

	without := func(verb, resource string) {
		var rules []rbacv1.PolicyRule
		for _, rule := range gateRights(t) {
			for _, name := range rule.Resources {
				verbs := slices.DeleteFunc(slices.Clone(rule.Verbs), func(v string) bool { return v == verb && name == resource })
				if len(verbs) > 0 {
					rules = append(rules, rbacv1.PolicyRule{APIGroups: rule.APIGroups, Resources: []string{name}, Verbs: verbs})
				}
			}
		}
		j.login = j.ns.Account("no-"+strings.ReplaceAll(resource, "/", "-"), rules, nil)
	}
	for _, resource := range []string{"pods", "events", "replicasets"} {
		without("watch", resource)
		j.wantEnd(j.gate("deploy/cart --soak 0s").Process, 2, "missing RBAC right: watch "+resource)
	}
	without("watch", "jobs")
	j.wantEnd(j.gate("-l app=cart --soak 0s").Process, 2, "missing RBAC right: watch jobs")
	without("get", "pods/log")
	j.wantEnd(j.gate("deploy/cart --logs").Process, 2, "missing RBAC right: get pods/log")
	j.wantEnd(j.gate("deploy/cart --soak 0s").Process, 0, "Warning: missing RBAC right: get pods/log")
	j.login.Token = "expired"
	j.wantEnd(j.gate("deploy/cart").Process, 2, "refused the credentials")
}

func TestGateFollowsAnArgoRollout(t *testing.T) {
	j := newPipelineJob(t)
	decode := func(manifest string) *unstructured.Unstructured {
		var object unstructured.Unstructured
		harness.Must(t, yaml.Unmarshal([]byte(manifest), &object))
		return &object
	}
	j.kube.Create(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", decode(`{
		apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rollouts.argoproj.io},
		spec: {group: argoproj.io, scope: Namespaced, names: {kind: Rollout, plural: rollouts}, versions: [{name: v1alpha1, served: true, storage: true,
			subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`))
	rollouts := j.collection("argoproj.io/v1alpha1", "rollouts")
	harness.Await(t, "Rollouts to be served", func() error { return j.kube.Client.Get().AbsPath(rollouts).Do(t.Context()).Error() })
	rollout := decode(`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: web}, spec: {replicas: 1}}`)
	j.kube.Create(t, rollouts, rollout)
	setStatus := func(phase, message string) {
		patch := `{"status": {"observedGeneration": "1", "currentPodHash": "abc", "phase": "` + phase + `", "message": "` + message + `"}}`
		harness.Must(t, j.kube.Client.Patch("application/merge-patch+json").AbsPath(rollouts, "web", "status").Body([]byte(patch)).Do(t.Context()).Error())
	}
	pod := j.ns.StartRolloutPod(*metav1.NewControllerRef(rollout, rollout.GroupVersionKind()), "abc")

	setStatus("Progressing", "more replicas need to be updated")
	gate := j.gate("rollout/web --soak 1s")
	gate.AwaitOutput("1 of 1 new pod ready; more replicas")
	setStatus("Healthy", "")
	j.wantEnd(gate.Process, 0, "passed Rollout")

	gate = j.gate("ro/web --soak 1h")
	gate.AwaitOutput("rolled out")
	setStatus("Degraded", "RolloutAborted: an analysis failed")
	j.wantEnd(gate.Process, 1, "an analysis failed")

	setStatus("Progressing", "")
	pod.CrashAndRestart(harness.OOM)
	pod.Crash(harness.OOM)
	j.wantEnd(j.gate("rollout/web").Process, 1, "keeps crashing", "MemoryLimitTooLow")
}
