package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/podstatus"
)

// The API server computes kubectl's columns, and each row of its Table carries the pod that it was computed from.
func TestPodStatusIsTheAPIServersTable(t *testing.T) {
	t.Parallel()
	const pods = 600
	k := harness.SharedKube(t)
	path := "/api/v1/namespaces/" + k.Namespace(t, "").Name + "/pods"
	generate := podGenerator{rand.New(rand.NewPCG(1, 5))}
	for i := range pods {
		pod := &corev1.Pod{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i), Finalizers: []string{"example.test/keep"}}, Spec: generate.spec(),
		}
		k.Create(t, path, pod)
		pod.Status = generate.status(pod)
		k.Update(t, path, pod, "status")
		if generate.IntN(6) == 0 {
			harness.Must(t, k.Client.Delete().AbsPath(path, pod.Name).Do(t.Context()).Error())
		}
	}

	body, err := k.Client.Get().AbsPath(path).Param("includeObject", "Object").
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(t.Context())
	harness.Must(t, err)
	var table metav1.Table
	harness.Must(t, json.Unmarshal(body, &table))
	statuses := map[string]bool{}
	for _, row := range table.Rows {
		var pod corev1.Pod
		harness.Must(t, json.Unmarshal(row.Object.Raw, &pod))
		got := podstatus.Of(&pod)
		statuses[got.Status] = true
		restarts, _, dated := strings.Cut(fmt.Sprint(row.Cells[3]), " ")
		if got.Ready() != row.Cells[1] || got.Status != row.Cells[2] || strconv.Itoa(got.Restarts) != restarts ||
			dated != (got.Restarts > 0 && !got.LastRestart.IsZero()) {
			t.Errorf("got %+v, want %v for %s", got, row.Cells[:4], row.Object.Raw)
		}
	}
	if len(table.Rows) != pods || len(statuses) < 20 {
		t.Errorf("compared %d pods with only these statuses: %v", len(table.Rows), statuses)
	}
}

type podGenerator struct{ *rand.Rand }

func oneOf[T any](g podGenerator, values ...T) T { return values[g.IntN(len(values))] }

func (g podGenerator) spec() (spec corev1.PodSpec) {
	for i := range oneOf(g, 0, 0, 1, 2, 3) {
		spec.InitContainers = append(spec.InitContainers, corev1.Container{
			Name: fmt.Sprint("init", i), Image: "app", RestartPolicy: oneOf(g, nil, new(corev1.ContainerRestartPolicyAlways)),
		})
	}
	for i := range 1 + g.IntN(3) {
		spec.Containers = append(spec.Containers, corev1.Container{Name: fmt.Sprint("app", i), Image: "app"})
	}
	return spec
}

func (g podGenerator) status(pod *corev1.Pod) corev1.PodStatus {
	status := corev1.PodStatus{
		Phase:                 oneOf(g, corev1.PodPending, corev1.PodRunning, corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed, corev1.PodUnknown),
		Reason:                oneOf(g, "", "", "", "", "Evicted", "NodeLost"),
		QOSClass:              pod.Status.QOSClass,
		InitContainerStatuses: g.containers(pod.Spec.InitContainers),
		ContainerStatuses:     g.containers(pod.Spec.Containers),
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.PodReady} {
		if g.IntN(4) > 0 {
			status.Conditions = append(status.Conditions, corev1.PodCondition{
				Type: kind, Status: oneOf(g, corev1.ConditionTrue, corev1.ConditionFalse), Reason: oneOf(g, "", "", "", corev1.PodReasonSchedulingGated),
			})
		}
	}
	return status
}

func (g podGenerator) containers(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
	for _, container := range containers {
		status := corev1.ContainerStatus{
			Name: container.Name, Ready: g.IntN(3) > 0, Started: oneOf(g, nil, new(false), new(true), new(true)),
			RestartCount: oneOf[int32](g, 0, 0, 1, 7), State: g.state(), LastTerminationState: g.state(),
		}
		if g.IntN(10) > 0 {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

func (g podGenerator) state() corev1.ContainerState {
	ended := oneOf(g, metav1.Time{}, metav1.NewTime(time.Now().Add(-time.Hour)))
	return oneOf(g,
		corev1.ContainerState{},
		corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: oneOf(g, "", "PodInitializing", "CrashLoopBackOff", "ErrImagePull")}},
		corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: ended}},
		corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: ended}},
		corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			Reason: oneOf(g, "", "", "Error", "OOMKilled"), ExitCode: oneOf[int32](g, 0, 1, 137), Signal: oneOf[int32](g, 0, 0, 9), FinishedAt: ended,
		}},
	)
}
