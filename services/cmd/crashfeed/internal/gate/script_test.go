package gate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crashfeed/crashfeed/services/watcher"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// script writes a recording of the namespace shop. The gate starts at second 0, and the script a minute earlier.
type script struct {
	now   time.Time
	lines bytes.Buffer
	// through, if set, stands between the feed and the gate.
	through func(watcher.RolloutObserver) watcher.RolloutObserver
}

func newScript() *script { return &script{now: epoch.Add(-time.Minute)} }

func (s *script) at(second float64) { s.now = epoch.Add(time.Duration(second * float64(time.Second))) }

func (s *script) time() metav1.Time { return metav1.NewTime(s.now) }

func (s *script) write(change string, object any) {
	if err := json.NewEncoder(&s.lines).Encode(map[string]any{"at": s.now, "type": change, "object": object}); err != nil {
		panic(err)
	}
}

func (s *script) put(object any) { s.write("MODIFIED", object) }

func (s *script) run(options Options) (*Report, error) {
	s.now = epoch.Add(options.Timeout + time.Minute)
	s.write("BOOKMARK", struct{}{})
	return Run(options, func(observer watcher.RolloutObserver) error {
		if s.through != nil {
			observer = s.through(observer)
		}
		return watcher.ReplayRollouts(bytes.NewReader(s.lines.Bytes()), "script", epoch, options.Policy, observer)
	})
}

func (s *script) follow(t *testing.T, names ...string) *Report {
	t.Helper()
	options := defaultOptions()
	options.Timeout = 2 * time.Minute
	for _, name := range names {
		must(t, options.Selection.AddName(name))
	}
	report, err := s.run(options)
	must(t, err)
	return report
}

func (s *script) meta(name string, owner metav1.Object, ownerType metav1.TypeMeta) metav1.ObjectMeta {
	m := metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(fmt.Sprint(name, "-", s.lines.Len())), Generation: 1, CreationTimestamp: s.time(),
		Labels: map[string]string{}, Annotations: map[string]string{},
	}
	if owner != nil {
		m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, ownerType.GroupVersionKind())}
	}
	return m
}

func apps(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "apps/v1", Kind: kind} }

func template(version int) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		NodeName: "node-1", RestartPolicy: corev1.RestartPolicyAlways,
		Containers: []corev1.Container{{Name: "app", Image: fmt.Sprint("example.test/app:", version)}},
	}}
}

type deployment struct {
	appsv1.Deployment
	script *script
	set    *appsv1.ReplicaSet
	// old is the pod of revision 1.
	old *testPod
}

// deployment makes one that has rolled out, with one pod.
func (s *script) deployment(name string) *deployment {
	d := &deployment{script: s, Deployment: appsv1.Deployment{TypeMeta: apps("Deployment"), ObjectMeta: s.meta(name, nil, metav1.TypeMeta{})}}
	d.Spec.Template = template(1)
	d.observe()
	d.old = d.pod("old").start()
	d.finish()
	return d
}

// edit changes the template, unseen by the controller.
func (d *deployment) edit() *deployment {
	d.Generation++
	d.Spec.Template = template(int(d.Generation))
	d.script.put(d.Deployment)
	return d
}

// observe has the controller make the new ReplicaSet.
func (d *deployment) observe() *deployment {
	d.report()
	d.addReplicaSet()
	return d
}

func (d *deployment) report() {
	d.Annotations["deployment.kubernetes.io/revision"] = strconv.FormatInt(d.Generation, 10)
	d.Status.ObservedGeneration, d.Status.Replicas, d.Status.UpdatedReplicas = d.Generation, 2, 1
	d.script.put(d.Deployment)
}

func (d *deployment) addReplicaSet() {
	hash := fmt.Sprint("hash", d.Generation)
	d.set = &appsv1.ReplicaSet{TypeMeta: apps("ReplicaSet"), ObjectMeta: d.script.meta(d.Name+"-"+hash, d, d.TypeMeta)}
	d.set.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	d.set.Annotations["deployment.kubernetes.io/revision"] = strconv.FormatInt(d.Generation, 10)
	d.set.Spec.Template, d.set.Status.Replicas = d.Spec.Template, 1
	d.script.put(d.set)
}

// finish has the controller call the rollout complete.
func (d *deployment) finish() {
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
	d.script.put(d.Deployment)
}

func (d *deployment) missDeadline() {
	d.Status.Conditions = []appsv1.DeploymentCondition{{
		Type: appsv1.DeploymentProgressing, Status: corev1.ConditionFalse, Reason: "ProgressDeadlineExceeded", LastUpdateTime: d.script.time(),
	}}
	d.script.put(d.Deployment)
}

func (d *deployment) pod(name string) *testPod {
	p := d.script.pod(d.Name+"-"+name, d.set, d.set.TypeMeta, d.Spec.Template)
	p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = d.set.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	return p
}

// rollout begins revision 2, and returns its pod, which has no status yet.
func (s *script) rollout(name string) (*deployment, *testPod) {
	d := s.deployment(name).edit().observe()
	return d, d.pod("new")
}

// statefulSet makes one whose controller has seen revision 2, and whose pods are of revision 1.
func (s *script) statefulSet(replicas int32, strategy appsv1.StatefulSetUpdateStrategy) (*appsv1.StatefulSet, []*testPod) {
	set := &appsv1.StatefulSet{TypeMeta: apps("StatefulSet"), ObjectMeta: s.meta("app", nil, metav1.TypeMeta{})}
	set.Spec = appsv1.StatefulSetSpec{Replicas: &replicas, UpdateStrategy: strategy, Template: template(2)}
	set.Status = appsv1.StatefulSetStatus{ObservedGeneration: 1, Replicas: replicas, ReadyReplicas: replicas, CurrentRevision: "app-1", UpdateRevision: "app-2"}
	s.put(set)
	var pods []*testPod
	for i := range int(replicas) {
		pods = append(pods, s.revisionPod(fmt.Sprint("app-", i), set, set.TypeMeta, "app-1").start())
	}
	return set, pods
}

func (s *script) revisionPod(name string, owner metav1.Object, ownerType metav1.TypeMeta, hash string) *testPod {
	p := s.pod(name, owner, ownerType, template(1))
	p.Labels[appsv1.ControllerRevisionHashLabelKey] = hash
	return p
}

func (s *script) job() *batchv1.Job {
	job := &batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: s.meta("app", nil, metav1.TypeMeta{})}
	job.Spec.Template, job.Status.Active = template(1), 1
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	return job
}

func (s *script) endJob(job *batchv1.Job, how batchv1.JobConditionType, reason string) {
	job.Status = batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: how, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: s.time()}}}
	s.put(job)
}

type testPod struct {
	corev1.Pod
	script *script
	status corev1.ContainerStatus
	// main is set if status is an init container's, and is then that of the container after it.
	main *corev1.ContainerStatus
}

func (s *script) pod(name string, owner metav1.Object, ownerType metav1.TypeMeta, from corev1.PodTemplateSpec) *testPod {
	p := &testPod{script: s, Pod: corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: s.meta(name, owner, ownerType), Spec: from.Spec}}
	p.status.Name, p.Status.Phase = "app", corev1.PodPending
	return p
}

func (p *testPod) write() *testPod {
	ready := corev1.ConditionFalse
	if p.status.Ready {
		ready = corev1.ConditionTrue
	}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{p.status}
	if p.main != nil {
		p.Status.InitContainerStatuses, p.Status.ContainerStatuses = p.Status.ContainerStatuses, []corev1.ContainerStatus{*p.main}
		if !p.main.Ready {
			ready, p.Status.Phase = corev1.ConditionFalse, corev1.PodPending
		}
	}
	p.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: p.script.time()}, {Type: corev1.ContainersReady, Status: ready},
	}
	p.script.put(p.Pod)
	return p
}

func (p *testPod) wait(reason, message string) *testPod {
	p.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	return p.write()
}

// run starts the container, or starts it again, and leaves it unready.
func (p *testPod) run() *testPod {
	if p.status.State.Terminated != nil {
		p.status.LastTerminationState = p.status.State
		p.status.RestartCount++
	}
	p.Status.Phase, p.status.ContainerID = corev1.PodRunning, fmt.Sprint("containerd://", p.UID, "-", p.status.RestartCount)
	p.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: p.script.time()}}
	return p.write()
}

func (p *testPod) setReady(ready bool) *testPod {
	p.status.Ready = ready
	return p.write()
}

func (p *testPod) start() *testPod { return p.run().setReady(true) }

// exit ends the run. Unless the log is empty, it is recorded at once.
func (p *testPod) exit(code int32, log string) *testPod {
	p.status.Ready, p.status.State = false, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: "Error", ContainerID: p.status.ContainerID, StartedAt: p.status.State.Running.StartedAt, FinishedAt: p.script.time(),
	}}
	p.write()
	if log != "" {
		p.script.write("LOG", map[string]any{"namespace": "shop", "pod": p.Name, "podUID": p.UID, "container": "app", "containerID": p.status.ContainerID, "text": log})
	}
	return p
}

const panicLog = "starting\npanic: boom\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:9 +0x1d\n"

func (p *testPod) crash() *testPod { return p.exit(2, panicLog) }

// crashAt crashes at each of those seconds, and starts again half a second after each but the last.
func (p *testPod) crashAt(seconds ...float64) *testPod {
	for i, second := range seconds {
		p.script.at(second)
		if p.crash(); i < len(seconds)-1 {
			p.script.at(second + 0.5)
			p.run()
		}
	}
	return p
}

func (p *testPod) remove() { p.script.write("DELETED", p.Pod) }

func verdicts(r *Report) (all []string) {
	for _, w := range r.Workloads {
		all = append(all, w.Workload.Name+" "+string(w.Verdict))
	}
	return all
}

func wantVerdicts(t *testing.T, r *Report, want ...string) {
	t.Helper()
	if got := verdicts(r); !slices.Equal(got, want) {
		t.Errorf("want %q, got %q", want, got)
	}
}
