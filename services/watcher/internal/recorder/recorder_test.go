package recorder

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

type collector struct {
	compactor *kubecache.Compactor
	builder   *kubecache.Builder
	sent      []*snapshot.Snapshot
}

func newCollector() *collector {
	f := &collector{compactor: kubecache.NewCompactor(policy.Default(), false)}
	f.builder = kubecache.New(f.compactor, kubecache.Options{})
	f.builder.SetOutput(f)
	return f
}

func (f *collector) Send(s *snapshot.Snapshot) { f.sent = append(f.sent, s) }
func (*collector) Ended(string, time.Time)     {}

func (f *collector) take(change objects.Change, object runtime.Object) {
	f.builder.Take(change.At, f.compactor.Compact(object), change.Type == watch.Deleted)
}

func TestScrubbedObjectsGiveTheSameSnapshots(t *testing.T) {
	paths, err := filepath.Glob("../../../../testdata/*/*.jsonl.gz")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no recordings: %v", err)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		s, live, replayed := newScrubber(policy.Default()), newCollector(), newCollector()
		err = objects.ReadRecording(path, bytes.NewReader(data), func(change objects.Change) error {
			m, ok := change.Object.(metav1.Object)
			if !ok {
				return nil
			}
			live.take(change, change.Object)
			scrubbed, err := s.encode(change.Object, m.GetNamespace(), subjectOf("", change.Object, m).secrets)
			if err != nil {
				return err
			}
			return objects.Dump{Object: func(object runtime.Object) error {
				replayed.take(change, object)
				return nil
			}}.Read("scrubbed", bytes.NewReader(scrubbed))
		})
		if err != nil || len(live.sent) == 0 {
			t.Fatalf("%s: %d snapshots: %v", path, len(live.sent), err)
		}
		if diff := cmp.Diff(live.sent, replayed.sent); diff != "" {
			t.Errorf("%s: %.2000s", path, diff)
		}
	}
}

// record gives the objects to a recorder in this order, once the first lists are in.
func record(t *testing.T, p *policy.Policy, all ...runtime.Object) string {
	t.Helper()
	var out strings.Builder
	r := New(&out, p)
	r.Listed()
	for _, object := range all {
		for _, scope := range apiwatch.Scopes(nil) {
			if strings.HasSuffix(fmt.Sprintf("%T", object), "."+scope.Kind) {
				h := r.Handler(scope)
				h.Take(h.Compact(object), false)
			}
		}
	}
	if err := r.Close(time.Now()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestAnEventWaitsForThePodWhoseCredentialsItMayQuote(t *testing.T) {
	pod, early, orphan := apitest.Pod("a", ""), apitest.Warning("Pod", "a", "Failed"), apitest.Warning("Pod", "gone", "Failed")
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "DB_PASSWORD", Value: "hushed"}}
	early.Message, orphan.Message = "refused hushed at db:5432", "refused hushing"
	if out := record(t, policy.Default(), early, orphan, pod); strings.Contains(out, "hush") || !strings.Contains(out, "refused [REDACTED] at db:5432") {
		t.Error(out)
	}
}

func TestLogsOffKeepsATerminationMessageOutOfARecording(t *testing.T) {
	pod, p := apitest.Ended(apitest.Pod("a", ""), 1), policy.Default()
	pod.Status.ContainerStatuses[0].State.Terminated.Message = "order 42 failed"
	for _, p.Logs.Enabled = range []policy.Switch{true, false} {
		if out := record(t, p, pod); strings.Contains(out, "order 42") != bool(p.Logs.Enabled) {
			t.Errorf("logs %t: %s", p.Logs.Enabled, out)
		}
	}
}

func TestAnAbsurdPodLeavesTheRecordingReadable(t *testing.T) {
	pod := apitest.Ended(apitest.Pod("a", ""), 1)
	for i := range 2000 {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{Name: fmt.Sprint("c", i)})
	}
	pod.Spec.Containers[0].Args = strings.Fields(strings.Repeat("a ", 100_000))
	var got *corev1.Pod
	err := objects.ReadRecording("out", strings.NewReader(record(t, policy.Default(), pod)), func(change objects.Change) error {
		if p, ok := change.Object.(*corev1.Pod); ok {
			got = p
		}
		return nil
	})
	if err != nil || got == nil || got.Status.ContainerStatuses[0].State.Terminated == nil {
		t.Errorf("the crash is lost: %v", err)
	}
}

func TestAConfigMapKeepsItsKeysAndNoValue(t *testing.T) {
	s := newScrubber(policy.Default())
	scrubbed := func(mode string) string {
		data, err := s.encode(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "hush"}},
			Data:       map[string]string{"mode": mode}, BinaryData: map[string][]byte{"key": []byte("hushed")},
		}, "shop", subject{}.secrets)
		if err != nil || bytes.Contains(data, []byte("hush")) || bytes.Contains(data, []byte("aHVzaGVk")) || !bytes.Contains(data, []byte(`"mode"`)) {
			t.Fatalf("%v: %s", err, data)
		}
		return string(data)
	}
	if first := scrubbed("hush1"); first != scrubbed("hush1") || first == scrubbed("hush2") {
		t.Error("the serial numbers do not follow the values")
	}
}

func TestNoValueOfACommandLineOrVariableIsRecorded(t *testing.T) {
	pod := apitest.Pod("a", "")
	pod.Annotations = map[string]string{"kubernetes.io/change-cause": "kubectl set env MODE=hush"}
	app := &pod.Spec.Containers[0]
	app.Command = []string{"hush", "-uhush", "--level=hush", "KEY=hush", "-Dx=hush", "--", "hush"}
	app.Args = []string{"--mode", "hush", "-x", "hush", "-hush9hush", "sh -c 'a --b hush'"}
	app.Env, app.WorkingDir = []corev1.EnvVar{{Name: "MODE", Value: "hush"}}, "/hush"
	app.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: app.Command}}}
	app.Lifecycle = &corev1.Lifecycle{
		PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: app.Args}},
		PreStop:   &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/x?token=hush"}},
	}
	pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon(*app)}}
	if out := record(t, policy.Default(), pod); strings.Contains(out, "hush") || !strings.Contains(out, `"--mode"`) {
		t.Error(out)
	}
}
