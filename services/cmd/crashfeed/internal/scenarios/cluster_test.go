package scenarios

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher"
)

var (
	start   = time.Date(2026, 1, 15, 10, 0, 0, 0, time.UTC)
	longAgo = metav1.NewTime(start.Add(-24 * time.Hour))
)

type labels = map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// metaOf takes "namespace/name".
func metaOf(path string) metav1.ObjectMeta {
	namespace, name, _ := strings.Cut(path, "/")
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + "-" + name), CreationTimestamp: longAgo}
}

// app is a StatefulSet with its pods, and perhaps a Service.
type app struct {
	set     *appsv1.StatefulSet
	pods    []*corev1.Pod
	service *corev1.Service
}

// newApp has the label app=NAME and one ready pod, which declares the port 8080. Its Service leads from 80 to that.
func newApp(path string) *app {
	a := &app{set: &appsv1.StatefulSet{ObjectMeta: metaOf(path)}, service: &corev1.Service{ObjectMeta: metaOf(path)}}
	a.set.Spec.Template.Labels = labels{"app": a.set.Name}
	a.service.Spec = corev1.ServiceSpec{Selector: labels{"app": a.set.Name}, Ports: []corev1.ServicePort{port(80, "8080")}}
	a.addPod()
	return a
}

func port(number int32, target string) corev1.ServicePort {
	return corev1.ServicePort{Port: number, TargetPort: intstr.Parse(target)}
}

func (a *app) addPod() *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metaOf(fmt.Sprintf("%s/%s-%d", a.set.Namespace, a.set.Name, len(a.pods)))}
	p.Labels = maps.Clone(a.set.Spec.Template.Labels)
	p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(a.set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	p.Spec = corev1.PodSpec{NodeName: "n1", Containers: []corev1.Container{{Name: "app", Image: "app:1", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}}}
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "app"}}}
	run(p, longAgo.Time)
	a.pods = append(a.pods, p)
	a.set.Spec.Replicas, a.set.Status.Replicas = new(int32(len(a.pods))), int32(len(a.pods))
	return p
}

func (a *app) container() *corev1.Container { return &a.pods[0].Spec.Containers[0] }

func (a *app) label(key, value string) {
	a.set.Spec.Template.Labels[key], a.pods[0].Labels[key] = value, value
}

func (a *app) scaleToZero() {
	a.pods, a.set.Spec.Replicas, a.set.Status.Replicas = nil, new(int32(0)), 0
}

func (a *app) objects() []runtime.Object {
	all := []runtime.Object{a.set}
	if a.service != nil {
		all = append(all, a.service)
	}
	for _, p := range a.pods {
		all = append(all, p)
	}
	return all
}

func setReady(p *corev1.Pod, ready bool, since time.Time) {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.NewTime(since)}}
	p.Status.ContainerStatuses[0].Ready = ready
}

// run starts the container, again if it has ended.
func run(p *corev1.Pod, at time.Time) {
	c := &p.Status.ContainerStatuses[0]
	if c.State.Terminated != nil {
		c.LastTerminationState, c.RestartCount = c.State, c.RestartCount+1
	}
	c.ContainerID, c.State = fmt.Sprint(p.UID, "-", c.RestartCount), corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(at)}}
	setReady(p, true, at)
}

func crash(p *corev1.Pod, at time.Time, message string) {
	c := &p.Status.ContainerStatuses[0]
	c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: 1, Reason: "Error", Message: message, ContainerID: c.ContainerID, StartedAt: c.State.Running.StartedAt, FinishedAt: metav1.NewTime(at),
	}}
	setReady(p, false, at)
}

func withKind(object runtime.Object) runtime.Object {
	kind := schema.GroupVersionKind{Version: "v1", Kind: reflect.TypeOf(object).Elem().Name()}
	if strings.Contains(reflect.TypeOf(object).Elem().PkgPath(), "/apps/") {
		kind.Group = "apps"
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	return object
}

// recording is a watch stream that is being written.
type recording struct {
	t      *testing.T
	now    time.Time
	policy *policy.Policy
	lines  bytes.Buffer
}

func record(t *testing.T) *recording { return &recording{t: t, now: start, policy: policy.Default()} }

func (r *recording) wait(d time.Duration) { r.now = r.now.Add(d) }

func (r *recording) line(kind string, object any) {
	must(r.t, json.NewEncoder(&r.lines).Encode(map[string]any{"at": r.now, "type": kind, "object": object}))
}

func (r *recording) put(objects ...runtime.Object) {
	for _, object := range objects {
		r.line("MODIFIED", withKind(object))
	}
}

func (r *recording) remove(object runtime.Object) { r.line("DELETED", withKind(object)) }

// crash ends a pod's container now, and has its log arrive a moment later.
func (r *recording) crash(p *corev1.Pod, log string) {
	crash(p, r.now, "")
	r.put(p)
	r.wait(100 * time.Millisecond)
	r.line("LOG", labels{
		"namespace": p.Namespace, "pod": p.Name, "podUID": string(p.UID), "container": "app", "containerID": p.Status.ContainerStatuses[0].ContainerID, "text": log,
	})
	r.wait(900 * time.Millisecond)
}

func (r *recording) restart(p *corev1.Pod) {
	run(p, r.now)
	r.put(p)
}

// diagnosis returns the last that a workload of that name had, which may be nil. It must have had an incident.
func (r *recording) diagnosis(workload string) *event.Diagnosis {
	r.t.Helper()
	r.wait(30 * time.Second)
	r.put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "end"}})
	var last *event.Incident
	must(r.t, classifier.Replay(r.policy, func(step func(*snapshot.Snapshot) error) error {
		return watcher.Replay(bytes.NewReader(r.lines.Bytes()), "recording", "c", r.policy, step)
	}, func(e event.Event) error {
		if e.Incident != nil && e.Incident.Workload.Name == workload {
			last = e.Incident
		}
		return nil
	}))
	if last == nil {
		r.t.Fatalf("%s had no incident", workload)
	}
	return last.Diagnosis
}

func survey(t *testing.T, input watcher.Input, all bool) []classifier.Finding {
	t.Helper()
	s, err := watcher.ScanFiles([]watcher.Input{input}, "c", policy.Default())
	must(t, err)
	findings, _, err := classifier.Survey(policy.Default(), classifier.SurveyOptions{Since: time.Hour, All: all},
		func(step func(*snapshot.Snapshot) error) error { return s.List(start, step) })
	must(t, err)
	return findings
}

// scan returns "workload: diagnosis" for each finding that is about a Service.
func scan(t *testing.T, input watcher.Input, all bool) string {
	t.Helper()
	var found []string
	for _, f := range survey(t, input, all) {
		if f.Cause == "ServiceUnreachable" && f.Active {
			found = append(found, f.Workload.Name+": "+brief(f.Diagnosis))
		}
	}
	return strings.Join(slices.Sorted(slices.Values(found)), "; ")
}

func dump(t *testing.T, objects []runtime.Object) watcher.Input {
	t.Helper()
	var lines bytes.Buffer
	for _, object := range objects {
		must(t, json.NewEncoder(&lines).Encode(withKind(object)))
	}
	return watcher.Input{Name: "dump", Reader: &lines}
}

// brief is "Reason, culprit, detail", less what is empty.
func brief(d *event.Diagnosis) string {
	if d == nil {
		return ""
	}
	return strings.TrimSuffix(string(d.Reason)+", "+d.Culprit.String()+", "+d.Detail, ", ")
}
