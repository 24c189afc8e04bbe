package watcher

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/recorder"
)

// planter gives the text for a field, named as in "Container.Args".
type planter func(field string) string

// fill sets every free-text field at any depth, so that one which Kubernetes adds later is covered too.
func (plant planter) fill(v reflect.Value, field string) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		plant.fill(v.Elem(), field)
	case reflect.Slice:
		if v.Type().Elem().Kind() != reflect.Uint8 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			plant.fill(v.Index(0), field)
		}
	case reflect.Map:
		if v.Type() == reflect.TypeFor[map[string]string]() {
			v.Set(reflect.ValueOf(map[string]string{"example.com/note": plant(field), "app.kubernetes.io/" + field: plant(field + "(allowed)")}))
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() && f.Name != "TypeMeta" && f.Name != "FieldsV1" {
				plant.fill(value, v.Type().Name()+"."+f.Name)
			}
		}
	case reflect.String:
		// A string with a type of its own is an enumeration or a UID.
		if v.Type() == reflect.TypeFor[string]() {
			v.SetString(plant(field))
		}
	default:
	}
}

func planted[T any, P interface {
	*T
	metav1.Object
}](plant planter, name string, owner ...string) P {
	object := P(new(T))
	plant.fill(reflect.ValueOf(object).Elem(), "")
	m := apitest.Meta(name, owner...)
	object.SetNamespace(m.Namespace)
	object.SetName(m.Name)
	object.SetUID(m.UID)
	object.SetOwnerReferences(m.OwnerReferences)
	return object
}

// arrange makes a planted spec one whose probes are of every kind, and whose container is the same from one revision to the next.
func (plant planter) arrange(spec *corev1.PodSpec) {
	spec.NodeName = apitest.NodeName
	app, setup := &spec.Containers[0], &spec.InitContainers[0]
	app.Name, setup.Name = "app", "setup"
	app.Args = append(app.Args, "--auth", plant("Container.Args"), "--mode="+plant("Container.Args"), "-p"+plant("Container.Args"))
	app.LivenessProbe.HTTPGet.Path += "?k=" + plant("HTTPGetAction.Path(query)")
	app.LivenessProbe.Exec = nil
	app.ReadinessProbe.ProbeHandler = corev1.ProbeHandler{Exec: app.ReadinessProbe.Exec}
	app.StartupProbe.ProbeHandler = corev1.ProbeHandler{GRPC: app.StartupProbe.GRPC}
	app.Env[0].ValueFrom = nil
	setup.LivenessProbe.ProbeHandler, setup.ReadinessProbe, setup.StartupProbe = corev1.ProbeHandler{TCPSocket: setup.LivenessProbe.TCPSocket}, nil, nil
}

// cluster returns a failed pod, two revisions of each kind of owner, and a Warning on each of them. It passes every pod spec to edit.
func (plant planter) cluster(t *testing.T, edit func(*corev1.PodSpec)) []runtime.Object {
	t.Helper()
	spec := func(s *corev1.PodSpec) {
		plant.arrange(s)
		edit(s)
	}
	deployment, stateful := planted[appsv1.Deployment](plant, "web"), planted[appsv1.StatefulSet](plant, "db")
	daemons, cron := planted[appsv1.DaemonSet](plant, "agent"), planted[batchv1.CronJob](plant, "nightly")
	job := planted[batchv1.Job](plant, "nightly-1", "CronJob", "nightly")
	job.Status.Conditions[0].Type, job.Status.Conditions[0].Status = batchv1.JobFailed, corev1.ConditionTrue
	pod := planted[corev1.Pod](plant, "a", "ReplicaSet", "web-2")
	pod.Status.ContainerStatuses[0].Name, pod.Status.InitContainerStatuses[0].Name = "app", "setup"
	pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: pod.Status.ContainerStatuses[0].State.Waiting}
	pod.Status.Conditions[0].Type, pod.DeletionTimestamp = corev1.PodReady, new(metav1.Unix(1, 0))
	for _, s := range []*corev1.PodSpec{
		&deployment.Spec.Template.Spec, &stateful.Spec.Template.Spec, &daemons.Spec.Template.Spec,
		&cron.Spec.JobTemplate.Spec.Template.Spec, &job.Spec.Template.Spec, &pod.Spec,
	} {
		spec(s)
	}
	all := []runtime.Object{deployment, stateful, daemons, cron, job}
	for _, number := range []int64{1, 2} {
		set := planted[appsv1.ReplicaSet](plant, fmt.Sprint("web-", number), "Deployment", "web")
		set.Labels[appsv1.DefaultDeploymentUniqueLabelKey], set.Annotations["deployment.kubernetes.io/revision"] = set.Name, fmt.Sprint(number)
		failure := &set.Status.Conditions[0]
		failure.Type, failure.Status, failure.Reason = appsv1.ReplicaSetReplicaFailure, corev1.ConditionTrue, "FailedCreate"
		spec(&set.Spec.Template.Spec)
		revision, template := planted[appsv1.ControllerRevision](plant, fmt.Sprint("db-", number), "StatefulSet", "db"), planted[appsv1.StatefulSet](plant, "db")
		spec(&template.Spec.Template.Spec)
		raw, err := json.Marshal(template)
		if err != nil {
			t.Fatal(err)
		}
		revision.Revision, revision.Data = number, runtime.RawExtension{Raw: raw}
		all = append(all, set, revision)
	}
	all = append(all, planted[corev1.Service](plant, "web"), planted[corev1.ConfigMap](plant, "web"))
	all = append(all, pod, planted[corev1.Node](plant, apitest.NodeName))
	for kind, name := range map[string]string{
		"Pod": "a", "ReplicaSet": "web-2", "Deployment": "web", "StatefulSet": "db", "DaemonSet": "agent", "Job": "nightly-1", "CronJob": "nightly",
	} {
		warning := planted[corev1.Event](plant, "on-"+name)
		warning.Type, warning.InvolvedObject = corev1.EventTypeWarning, apitest.Warning(kind, name, "").InvolvedObject
		all = append(all, warning)
	}
	return all
}

type collector []*snapshot.Snapshot

func (c *collector) Send(s *snapshot.Snapshot) { *c = append(*c, s) }
func (*collector) Ended(string, time.Time)     {}

// watched returns what a watcher would publish, the inventory included.
func watched(p *policy.Policy, objects []runtime.Object) []*snapshot.Snapshot {
	var sent collector
	compactor := kubecache.NewCompactor(p, true)
	builder := kubecache.New(compactor, kubecache.Options{})
	builder.SetOutput(&sent)
	for _, object := range objects {
		builder.Take(time.Unix(1, 0), compactor.Compact(object), false)
	}
	return sent
}

func recorded(t *testing.T, objects []runtime.Object) string {
	t.Helper()
	var out strings.Builder
	r := recorder.New(&out, policy.Default())
	for _, scope := range apiwatch.Scopes(nil) {
		handler := r.Handler(scope)
		var entries []recorder.Entry
		for _, object := range objects {
			if reflect.TypeOf(object).Elem().Name() == scope.Kind {
				entries = append(entries, handler.Compact(object))
			}
		}
		handler.Replace(entries)
	}
	r.Listed()
	if err := r.Close(time.Now()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func asJSON(t *testing.T, snapshots []*snapshot.Snapshot) string {
	t.Helper()
	data, err := json.Marshal(snapshots)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
