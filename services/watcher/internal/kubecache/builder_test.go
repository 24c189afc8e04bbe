package kubecache

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// bench is a Builder with what it sent.
type bench struct {
	*Builder
	sent []*snapshot.Snapshot
}

func newBench(options Options) *bench {
	b := &bench{Builder: New(NewCompactor(policy.Default(), true), options)}
	b.SetOutput(b)
	return b
}

func (b *bench) Send(s *snapshot.Snapshot) { b.sent = append(b.sent, s) }
func (*bench) Ended(string, time.Time)     {}

func (b *bench) put(objects ...runtime.Object) {
	for _, o := range objects {
		b.Take(epoch, b.compactor.Compact(o.DeepCopyObject()), false)
	}
}

func (b *bench) remove(objects ...runtime.Object) {
	for _, o := range objects {
		b.Take(epoch, b.compactor.Compact(o.DeepCopyObject()), true)
	}
}

// expect checks what was sent since the last call, in brief.
func (b *bench) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, s := range b.sent {
		var line string
		switch {
		case s.Pod != nil:
			line = fmt.Sprintf("pod %s of %s/%s %s", s.Pod.Name, s.Pod.Workload.Kind, s.Pod.Workload.UID, s.Pod.Ignored)
		case s.Workload != nil:
			line = "workload " + s.Workload.Workload.Name
		case s.Node != nil:
			line = fmt.Sprintf("node known=%t pods=%d stranded=%d", s.Node.Known, s.Node.Pods, s.Node.Stranded)
		case s.Event != nil:
			line = fmt.Sprintf("%s on %s of %s", s.Event.Reason, s.Event.Object.UID, s.Event.Workload.Name)
		}
		if line = strings.TrimSpace(line); s.Deleted {
			line = "deleted " + line
		}
		got = append(got, line)
	}
	if b.sent = nil; !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func (b *bench) lastWorkload() *snapshot.Workload { return b.sent[len(b.sent)-1].Workload }

func TestOnlyWhatMattersIsSent(t *testing.T) {
	b := newBench(Options{})
	deployment, set := apitest.Deployment("web")
	pod := apitest.Pod("a", "web")
	b.put(deployment, set, pod)
	b.sent = nil
	pod.ResourceVersion, pod.Annotations, deployment.Status.ReadyReplicas = "7", map[string]string{"noise": "1"}, 1
	b.put(pod, deployment, set)
	b.expect(t)
	pod.UID = "another"
	b.put(pod)
	b.expect(t, "deleted pod a of Deployment/uid-web", "pod a of Deployment/uid-web")
}

func TestPodWaitsForTheOwnerThatItOvertook(t *testing.T) {
	b := newBench(Options{})
	b.SetWatched(KindReplicaSet, true)
	deployment, set := apitest.Deployment("web")
	b.put(deployment, apitest.Pod("a", "web"), apitest.Ended(apitest.Pod("a", "web"), 1), apitest.Warning(KindPod, "a", "BackOff"), apitest.Pod("b", "lost"))
	b.expect(t, "workload web")
	if upTo := b.SentUpTo(epoch.Add(time.Hour)); upTo != epoch {
		t.Errorf("sent up to %v", upTo)
	}
	b.put(set)
	b.expect(t, "workload web", "pod a of Deployment/uid-web", "BackOff on uid-a of web", "pod a of Deployment/uid-web")
	b.Release(epoch, epoch)
	b.put(apitest.Pod("c", "lost"))
	b.expect(t, "pod b of Deployment/", "pod c of Deployment/")
}

func TestChainOutlivesItsOwners(t *testing.T) {
	b := newBench(Options{})
	deployment, set := apitest.Deployment("web")
	b.put(deployment, set, apitest.Pod("a", "web"))
	b.sent = nil
	b.remove(deployment, set)
	deployment.UID = "again"
	b.put(deployment, apitest.Ended(apitest.Pod("a", "web"), 1))
	b.expect(t, "deleted workload web", "workload web", "pod a of Deployment/uid-web")
}

func TestIgnoreAnnotationReachesPods(t *testing.T) {
	b := newBench(Options{})
	deployment, set := apitest.Deployment("web")
	ignore := map[string]string{policy.IgnoreAnnotation: "true"}
	set.Annotations = ignore
	b.put(deployment, set, apitest.Pod("a", "web"))
	b.expect(t, "workload web", "workload web", "pod a of Deployment/uid-web")
	b.put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: apitest.Namespace, Annotations: ignore}})
	b.expect(t, "workload web", "pod a of Deployment/uid-web crashfeed.io/ignore on the Namespace")
	deployment.Annotations = ignore
	b.put(deployment)
	b.expect(t, "workload web", "pod a of Deployment/uid-web crashfeed.io/ignore on the Deployment")
}

func TestEvents(t *testing.T) {
	b := newBench(Options{})
	static := apitest.Pod("etcd", "")
	static.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	onStatic, own, pulled := apitest.Warning(KindPod, "etcd", "Unhealthy"), apitest.Warning(KindPod, "etcd", "OOMKilled"), apitest.Warning(KindPod, "etcd", "Pulled")
	onStatic.InvolvedObject.UID, own.Source.Component, pulled.Type = "hash", "crashfeed", corev1.EventTypeNormal
	earlier := apitest.Warning(KindPod, "etcd", "Failed")
	earlier.InvolvedObject.UID = "earlier"
	b.put(static, pulled, own, earlier)
	b.expect(t, "pod etcd of Pod/hash")
	b.put(onStatic, onStatic, pulled, apitest.Warning(KindReplicaSet, "web-"+apitest.Hash, "FailedCreate"), apitest.Warning(KindJob, "nightly-29000000", "FailedCreate"))
	b.expect(t, "Unhealthy on uid-etcd of etcd", "Pulled on uid-etcd of etcd",
		"FailedCreate on uid-web-"+apitest.Hash+" of web", "FailedCreate on uid-nightly-29000000 of nightly-29000000")
}

func TestNodes(t *testing.T) {
	b := newBench(Options{})
	b.put(apitest.Node(corev1.ConditionTrue), apitest.Pod("a", ""), apitest.Pod("b", ""))
	b.expect(t, "node known=true pods=0 stranded=0", "pod a of Pod/uid-a", "node known=true pods=1 stranded=0", "pod b of Pod/uid-b")
	b.remove(apitest.Node(corev1.ConditionTrue))
	if !b.sent[1].Pod.Node.Down {
		t.Error("a deleted node is not down")
	}
	b.remove(apitest.Pod("a", ""))
	b.expect(t, "deleted node known=true pods=2 stranded=0", "pod a of Pod/uid-a", "pod b of Pod/uid-b",
		"deleted pod a of Pod/uid-a", "deleted node known=true pods=1 stranded=0")

	b = newBench(Options{})
	lost := apitest.Pod("a", "")
	lost.Status.Reason = "NodeLost"
	b.put(apitest.Pod("a", ""), lost)
	b.remove(lost)
	b.expect(t, "pod a of Pod/uid-a", "pod a of Pod/uid-a", "node known=false pods=1 stranded=1",
		"deleted pod a of Pod/uid-a", "deleted node known=false pods=0 stranded=0")
}

func TestRevisionsNameEnvButNeverItsValue(t *testing.T) {
	b := newBench(Options{})
	deployment, old := apitest.Deployment("web")
	old.Annotations = map[string]string{"deployment.kubernetes.io/revision": "41"}
	old.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "app:1", Env: []corev1.EnvVar{{Name: "A", Value: "x"}, {Name: "B"}}}}
	next := old.DeepCopy()
	next.Name, next.UID, next.Annotations["deployment.kubernetes.io/revision"] = "web-next", "uid-next", "42"
	next.Spec.Template.Spec.Containers[0] = corev1.Container{
		Name: "app", Image: "app:2", Args: []string{"--token", "hush"}, Env: []corev1.EnvVar{{Name: "A", Value: "y"}, {Name: "C"}},
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")}},
	}
	b.put(deployment, old, next)
	want := []event.FieldChange{
		{Container: "app", Field: "image", From: "app:1", To: "app:2"}, {Container: "app", Field: "args --token", To: "added"},
		{Container: "app", Field: "memory limit", To: "256Mi"}, {Container: "app", Field: "env A", To: "changed"},
		{Container: "app", Field: "env C", To: "added"}, {Container: "app", Field: "env B", To: "removed"},
	}
	if diff := cmp.Diff(want, b.lastWorkload().Revisions[1].ToCurrent); diff != "" {
		t.Error(diff)
	}
	old.Annotations["deployment.kubernetes.io/revision"] = "43"
	b.put(old)
	if current := b.lastWorkload().Revisions[0]; current.Number != 43 || current.At != epoch {
		t.Errorf("after a rollback: %+v", current)
	}
}

func TestDaemonSetRevisionsWithoutControllerRevisions(t *testing.T) {
	b := newBench(Options{})
	for _, generation := range []string{"1", "2"} {
		set, pod := &appsv1.DaemonSet{ObjectMeta: apitest.Meta("agent")}, apitest.Pod("", "")
		set.Annotations = map[string]string{appsv1.DeprecatedTemplateGeneration: generation}
		set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "agent:" + generation}}
		pod.ObjectMeta = apitest.Meta("agent-"+generation, KindDaemonSet, "agent")
		pod.Labels = map[string]string{generationLabel: generation, appsv1.ControllerRevisionHashLabelKey: "h" + generation}
		b.put(set, pod)
	}
	want := []snapshot.Revision{
		{Hash: "h2", At: epoch},
		{Hash: "h1", ToCurrent: []event.FieldChange{{Container: "app", Field: "image", From: "agent:1", To: "agent:2"}}},
	}
	if diff := cmp.Diff(want, b.sent[len(b.sent)-2].Workload.Revisions); diff != "" {
		t.Error(diff)
	}
}

func TestCronJobIsKnownThroughItsJobs(t *testing.T) {
	b := newBench(Options{})
	job := func(name string, outcome batchv1.JobConditionType) *batchv1.Job {
		return &batchv1.Job{ObjectMeta: apitest.Meta(name, KindCronJob, "nightly"), Status: batchv1.JobStatus{Conditions: []batchv1.JobCondition{
			{Type: outcome, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(epoch)},
		}}}
	}
	b.put(job("one", batchv1.JobFailed), job("two", batchv1.JobComplete))
	b.remove(job("two", batchv1.JobComplete))
	if w := b.lastWorkload(); w.Workload.Kind != KindCronJob || w.Desired != 1 || w.FailedRun.Name != "one" || w.LastSuccess != epoch {
		t.Errorf("got %+v", w)
	}
}

func TestLogsAreAskedForOncePerEndThatIsWorthIt(t *testing.T) {
	var asked []string
	b := newBench(Options{FetchLog: func(r LogRequest) bool {
		asked = append(asked, fmt.Sprint(r.ContainerID, " ", r.Previous))
		return r.Pod != "broke"
	}})
	done, deleting := apitest.Pod("done", ""), apitest.Pod("deleting", "")
	done.Spec.RestartPolicy, deleting.DeletionTimestamp = corev1.RestartPolicyNever, new(metav1.NewTime(epoch))
	crashed := apitest.Ended(apitest.Pod("a", ""), 1)
	b.put(apitest.Ended(done, 0), apitest.Ended(deleting, 137), crashed, apitest.Restarted(crashed), apitest.Restarted(apitest.Ended(apitest.Pod("loop", ""), 0)), apitest.Ended(apitest.Pod("broke", ""), 1))
	if want := []string{"a-0 false", "loop-0 true", "broke-0 false"}; !slices.Equal(asked, want) {
		t.Errorf("asked for %q, want %q", asked, want)
	}
	if !b.sent[2].Pod.Containers[0].Ended.LogPending || b.sent[5].Pod.Containers[0].Ended.LogPending {
		t.Error("LogPending does not follow whether the fetch started")
	}
	asked = nil
	b.SetOutput(b)
	b.List(0, 1, true).Step(epoch, 100)
	if !slices.Equal(asked, []string{"broke-0 false"}) {
		t.Errorf("the first list asked for %q", asked)
	}
}

func TestOrderOfArrivalLeavesNoTrace(t *testing.T) {
	deployment, set := apitest.Deployment("web")
	deployment.Labels = map[string]string{"team": "shop"}
	loopA, loopB := &batchv1.Job{ObjectMeta: apitest.Meta("x", KindJob, "y")}, &batchv1.Job{ObjectMeta: apitest.Meta("y", KindJob, "x")}
	objects := []runtime.Object{
		deployment, set, apitest.Pod("a", "web"), apitest.Ended(apitest.Pod("b", "web"), 1), apitest.Pod("c", "unseen"), apitest.Node(corev1.ConditionUnknown),
		apitest.Warning(KindPod, "b", "BackOff"), apitest.Warning(KindReplicaSet, set.Name, "FailedCreate"), apitest.Warning(KindNode, apitest.NodeName, "Rebooted"),
	}
	listed := func(b *bench) []*snapshot.Snapshot {
		b.Release(epoch, epoch)
		b.sent = nil
		b.List(0, 1, false).Step(epoch, 100)
		return b.sent
	}
	ordered := newBench(Options{})
	ordered.put(objects...)
	want := listed(ordered)
	random := rand.New(rand.NewPCG(1, 2))
	shuffled := func(objects []runtime.Object) []runtime.Object {
		random.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
		return objects
	}
	for round := range 300 {
		b := newBench(Options{})
		b.SetWatched(KindReplicaSet, round%2 == 0)
		b.put(shuffled(objects)...)
		if diff := cmp.Diff(want, listed(b)); diff != "" {
			t.Fatal(diff)
		}
		b.put(loopA, loopB)
		b.remove(shuffled(append(slices.Clone(objects), loopA, loopB))...)
		if len(b.spaces)+len(b.nodes)+len(b.events)+len(b.holding) != 0 {
			t.Fatalf("left behind: %v %v %v", b.spaces, b.nodes, b.events)
		}
	}
}
