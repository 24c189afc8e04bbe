package harness

import (
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ContainerName is the name of each pod's one container.
const ContainerName = "app"

const kubelet = "kubelet"

// Exit is how a container ends. Log is its last line, if any.
type Exit struct {
	Code   int32
	Reason string
	Log    string
}

// Common exits. A process that ignores SIGTERM is Killed, which alone says nothing of why.
var (
	OOM     = Exit{Code: 137, Reason: "OOMKilled", Log: "loading catalog cache"}
	Failure = Exit{Code: 1, Reason: "Error", Log: "fatal: no database"}
	Killed  = Exit{Code: 137, Reason: "Error"}
)

// Pod is a pod whose kubelet the test plays. Each method writes what the real one writes, in the same order.
type Pod struct {
	Name, UID string

	ns     *Namespace
	object *corev1.Pod
	skew   time.Duration
	status corev1.ContainerStatus
	logs   lastRuns
	events map[string]*corev1.Event
	// ready is the Ready condition as last written.
	ready corev1.PodCondition
}

func (n *Namespace) startPod(object *corev1.Pod, skew time.Duration) *Pod {
	n.t.Helper()
	n.kube.Create(n.t, n.core("pods"), object)
	p := &Pod{Name: object.Name, UID: string(object.UID), ns: n, object: object, skew: skew, events: map[string]*corev1.Event{}}
	p.status = corev1.ContainerStatus{Name: ContainerName, Image: object.Spec.Containers[0].Image}
	p.object.Status.Phase, p.object.Status.StartTime = corev1.PodRunning, new(p.now())
	p.run()
	p.write()
	return p
}

// RunID is the container id of the run that starts at that restart count.
func (p *Pod) RunID(restartCount int) string {
	return fmt.Sprintf("containerd://%x", sha256.Sum256(fmt.Append(nil, p.UID, restartCount)))
}

// RestartCount is the container's.
func (p *Pod) RestartCount() int { return int(p.status.RestartCount) }

// Running reports whether the container runs.
func (p *Pod) Running() bool { return p.status.State.Running != nil }

// Shows reports whether the pod's status holds the end of that run.
func (p *Pod) Shows(containerID string) bool {
	now, last := p.status.State.Terminated, p.status.LastTerminationState.Terminated
	return now != nil && now.ContainerID == containerID || last != nil && last.ContainerID == containerID
}

// Crash ends the container, which shows in state.terminated. One that was down is first restarted, too briefly to show.
func (p *Pod) Crash(exit Exit) {
	p.end(exit)
	p.write()
}

// CrashAndRestart ends the container and runs it again between two updates, so that only lastState shows the end.
func (p *Pod) CrashAndRestart(exit Exit) {
	p.end(exit)
	p.Restart()
}

// BackOff moves a container that has ended to CrashLoopBackOff.
func (p *Pod) BackOff() {
	p.Event(corev1.EventTypeWarning, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s_%s(%s)", ContainerName, p.Name, p.ns.Name, p.UID))
	p.retire()
	p.status.State.Waiting = &corev1.ContainerStateWaiting{
		Reason:  "CrashLoopBackOff",
		Message: fmt.Sprintf("back-off 10s restarting failed container=%s pod=%s_%s(%s)", ContainerName, p.Name, p.ns.Name, p.UID),
	}
	p.write()
}

// Restart runs a container that has ended again, ready at once.
func (p *Pod) Restart() {
	p.restart()
	p.write()
}

// FailLiveness has the container killed for its liveness probe, and restarted.
func (p *Pod) FailLiveness() {
	p.Event(corev1.EventTypeWarning, "Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 500")
	p.Event(corev1.EventTypeNormal, "Killing", "Container "+ContainerName+" failed liveness probe, will be restarted")
	p.CrashAndRestart(Killed)
}

// SetReady gives the result of a running container's readiness probe.
func (p *Pod) SetReady(ready bool) {
	if !ready {
		p.Event(corev1.EventTypeWarning, "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503")
	}
	p.status.Ready = ready
	p.write()
}

// Delete deletes the pod gracefully. A running container outlasts the grace period and so exits 137.
func (p *Pod) Delete() {
	t, kube, pods := p.ns.t, p.ns.kube, p.ns.core("pods")
	kube.Delete(t, pods, p.Name, 30)
	if p.Running() {
		p.Event(corev1.EventTypeNormal, "Killing", "Stopping container "+ContainerName)
		p.end(Killed)
	}
	if p.status.State.Waiting != nil {
		p.status.State, p.status.LastTerminationState = p.status.LastTerminationState, corev1.ContainerState{}
	}
	p.object.Status.Phase = corev1.PodFailed
	p.write()
	kube.Delete(t, pods, p.Name, 0)
}

// Event reports a Kubernetes Event on the container. A repeat raises the first one's count.
func (p *Pod) Event(eventType, reason, message string) {
	t, kube, events := p.ns.t, p.ns.kube, p.ns.core("events")
	if e := p.events[reason+message]; e != nil {
		e.Count, e.LastTimestamp = e.Count+1, p.now()
		kube.Update(t, events, e)
		return
	}
	e := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", p.Name, time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: p.ns.Name, Name: p.Name, UID: p.object.UID, FieldPath: "spec.containers{" + ContainerName + "}",
		},
		Type: eventType, Reason: reason, Message: message, Count: 1, FirstTimestamp: p.now(), LastTimestamp: p.now(),
		Source: corev1.EventSource{Component: kubelet, Host: NodeName}, ReportingController: kubelet, ReportingInstance: NodeName,
	}
	kube.Create(t, events, e)
	p.events[reason+message] = e
}

func (p *Pod) now() metav1.Time { return metav1.NewTime(time.Now().Add(p.skew)) }

func (p *Pod) run() {
	p.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: p.now()}}
	p.status.ContainerID, p.status.Ready = p.RunID(p.RestartCount()), true
	p.logs.current = fmt.Sprintf("starting run %d\n", p.status.RestartCount)
}

func (p *Pod) restart() {
	p.retire()
	p.status.RestartCount++
	p.run()
}

// retire moves an end from state to lastState.
func (p *Pod) retire() {
	if p.status.State.Terminated != nil {
		p.status.LastTerminationState, p.status.State = p.status.State, corev1.ContainerState{}
		p.logs.previous = p.logs.current
	}
}

func (p *Pod) end(exit Exit) {
	if !p.Running() {
		p.restart()
	}
	p.status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: exit.Code, Reason: exit.Reason, ContainerID: p.status.ContainerID, StartedAt: p.status.State.Running.StartedAt, FinishedAt: p.now(),
	}}
	p.status.Ready = false
	p.logs.current += exit.Log + "\n"
}

func (p *Pod) write() {
	p.ns.t.Helper()
	p.ns.kube.logs.runs.Store(p.ns.Name+"/"+p.Name, p.logs)
	p.status.Started = new(p.Running())
	p.object.Status.ContainerStatuses = []corev1.ContainerStatus{p.status}
	p.object.Status.Conditions = p.conditions()
	// The answer is decoded over the object that is sent, which must not share the status's pointers.
	p.ns.kube.Update(p.ns.t, p.ns.core("pods"), p.object.DeepCopy(), "status")
}

func (p *Pod) conditions() []corev1.PodCondition {
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: p.now()}
	if !p.status.Ready {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "ContainersNotReady", "containers with unready status: ["+ContainerName+"]"
	}
	if ready.Status != p.ready.Status {
		p.ready = ready
	}
	containersReady := p.ready
	containersReady.Type = corev1.ContainersReady
	sinceStart := func(condition corev1.PodConditionType) corev1.PodCondition {
		return corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: *p.object.Status.StartTime}
	}
	return []corev1.PodCondition{
		sinceStart(corev1.PodReadyToStartContainers), sinceStart(corev1.PodInitialized), p.ready, containersReady, sinceStart(corev1.PodScheduled),
	}
}
