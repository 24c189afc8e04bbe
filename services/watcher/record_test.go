package watcher

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

type sharedBuffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *sharedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *sharedBuffer) has(s string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.data.String(), s)
}

func TestRecordingHoldsNoSecretYetReplaysTheChange(t *testing.T) {
	t.Parallel()
	api := apitest.New(t)
	revision := func(number int64, name, mode string) *appsv1.ControllerRevision {
		return &appsv1.ControllerRevision{ObjectMeta: apitest.Meta(name, "StatefulSet", "db"), Revision: number, Data: runtime.RawExtension{
			Raw: []byte(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"db:1",` +
				`"env":[{"name":"SAME","value":"hush0"},{"name":"MODE","value":"` + mode + `"}]}]}}}}`),
		}}
	}
	foreign := revision(1, "vm", "")
	foreign.OwnerReferences[0].APIVersion, foreign.Data.Raw = "vm.example/v1", []byte(`{"userData":"hush1"}`)
	pod := apitest.Pod("a", "")
	pod.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "hush2", "tool.example/original": "hush3"}
	app := &pod.Spec.Containers[0]
	app.Env, app.Args = []corev1.EnvVar{{Name: "A", Value: "hush4"}}, []string{"--password", "hush5"}
	app.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
		HTTPHeaders: []corev1.HTTPHeader{{Name: "X-Key", Value: "hush6"}},
	}}}
	api.Put(&appsv1.StatefulSet{ObjectMeta: apitest.Meta("db")}, revision(1, "db-1", "hush7"), revision(2, "db-2", "hush8"), foreign, pod)

	var out sharedBuffer
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		done <- Record(ctx, &out, Recording{Kube: api.Config, Policy: policy.Default(), Log: slog.New(slog.DiscardHandler)})
	}()
	apitest.Eventually(t, "the list", func() bool { return out.has(`"uid-a"`) })
	pod = apitest.Ended(pod, 1)
	pod.Status.ContainerStatuses[0].State.Terminated.Message = "password=hush9"
	api.Put(pod)
	apitest.Eventually(t, "the crash", func() bool { return out.has("MODIFIED") })
	api.Unseen(func() { api.Delete(pod) })
	apitest.Eventually(t, "the missed deletion", func() bool { return out.has("DELETED") })
	stop()
	if err := <-done; err != nil || out.has("hush") || !out.has("BOOKMARK") {
		t.Fatalf("%v:\n%s", err, &out.data)
	}

	all := replayed(t, out.data.Bytes())
	want := []event.FieldChange{{Container: "app", Field: "env MODE", To: "changed"}}
	if diff := cmp.Diff(want, all[0].Workload.Revisions[1].ToCurrent); diff != "" || !all[1].Listed || all[1].Pod == nil {
		t.Errorf("the list ends with %+v; changes: %s", all[1], diff)
	}
}

func TestRecordedLogsAreRedactedAndReplay(t *testing.T) {
	t.Parallel()
	api := apitest.New(t)
	api.Mux.HandleFunc("/api/v1/namespaces/shop/pods/{pod}/log", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.PathValue("pod")+" refused hushed\n")
	})
	down, later := apitest.Ended(apitest.Pod("down", ""), 1), apitest.Pod("later", "")
	down.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "DB_PASSWORD", Value: "hushed"}}
	later.Spec = down.Spec
	api.Put(apitest.Node(corev1.ConditionTrue), down, later)
	var out sharedBuffer
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		done <- Record(ctx, &out, Recording{Kube: api.Config, Policy: policy.Default(), Logs: true, Log: slog.New(slog.DiscardHandler)})
	}()
	apitest.Eventually(t, "the first log", func() bool { return out.has("down refused") })
	api.Put(apitest.Ended(later, 1))
	apitest.Eventually(t, "the second log", func() bool { return out.has("later refused") })
	stop()
	if err := <-done; err != nil || out.has("hush") {
		t.Fatalf("%v:\n%s", err, &out.data)
	}
	var logs []string
	for _, s := range replayed(t, out.data.Bytes()) {
		if s.Log != nil {
			logs = append(logs, s.Log.Text)
		}
	}
	if diff := cmp.Diff([]string{"down refused [REDACTED]", "later refused [REDACTED]"}, logs); diff != "" {
		t.Error(diff)
	}
}
