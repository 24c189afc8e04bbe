package kubecache

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/crashfeed/crashfeed/services/internal/inventory/describe"
	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

func (c *Compactor) pod(p *corev1.Pod) Object {
	f := c.filterFor(p.Namespace, &p.Spec)
	p = FewerContainers(p)
	o := &podObject{meta: f.meta(KindPod, &p.ObjectMeta), nodeName: f.pool.str(short(p.Spec.NodeName))}
	mirror := short(p.Annotations[corev1.MirrorPodAnnotationKey])
	hash, _ := platform.RevisionOf(p.Labels)
	s := &snapshot.Pod{
		Namespace: o.key.Namespace, Name: o.key.Name, UID: o.uid,
		Created:       moment(p.CreationTimestamp),
		InstanceIndex: instanceIndex(p, o),
		Revision:      short(cmp.Or(hash, p.Labels[appsv1.ControllerRevisionHashLabelKey])),
		Static:        mirror != "" || o.parent != nil && o.parent.Kind == KindNode && builtinGroup(*o.parent),
		RestartPolicy: short(cmp.Or(p.Spec.RestartPolicy, corev1.RestartPolicyAlways)),
		Node:          snapshot.PodNode{Name: o.nodeName},
		Phase:         short(p.Status.Phase), Reason: f.reason(p.Status.Reason), Message: f.message(p.Status.Message),
		Containers: make([]snapshot.Container, 0, len(p.Spec.InitContainers)+len(p.Spec.Containers)),
	}
	s.NegativePriority = ptr.Deref(p.Spec.Priority, 0) < 0
	if s.UID == "" {
		s.UID = s.Namespace + "/" + s.Name
		if !s.Created.IsZero() {
			s.UID += "/" + strconv.FormatInt(s.Created.Unix(), 10)
		}
	}
	if s.Static {
		o.parent = nil
	}
	if p.DeletionTimestamp != nil {
		s.DeleteBy = moment(*p.DeletionTimestamp)
		for _, finalizer := range first(p.Finalizers, maxNames) {
			s.Finalizers = append(s.Finalizers, short(finalizer))
		}
		s.DeleteGrace = time.Duration(ptr.Deref(p.DeletionGracePeriodSeconds, 0)) * time.Second
	}
	f.podConditions(p, s)
	if p.Status.Phase == corev1.PodPending {
		o.demand = f.pending(p, s)
	}
	f.messageLimit = min(maxMessage, maxContainerMessages/max(1, len(p.Status.InitContainerStatuses)+len(p.Status.ContainerStatuses)))
	s.Containers = f.containers(s.Containers, p.Spec.InitContainers, p.Status.InitContainerStatuses, snapshot.Init)
	s.Containers = f.containers(s.Containers, p.Spec.Containers, p.Status.ContainerStatuses, snapshot.Regular)
	addClaimMounts(s.Containers, p)
	if !slices.ContainsFunc(p.Status.Conditions, func(cond corev1.PodCondition) bool { return cond.Type == corev1.PodReady }) {
		// As in a trimmed dump.
		s.ContainersReady = len(s.Containers) > 0 && !slices.ContainsFunc(s.Containers, func(c snapshot.Container) bool { return c.Role != snapshot.Init && !c.Ready })
		s.Ready.True = s.ContainersReady && len(s.ClosedGates) == 0
	}
	addResources(s.Containers, p)
	for i := range s.Containers {
		c := &s.Containers[i]
		c.Main = s.RestartPolicy != string(corev1.RestartPolicyAlways) && c.Role == snapshot.Regular && platform.IsMain(c.Name, p.Labels, p.Annotations)
	}
	for i := range p.Spec.Volumes {
		if image := p.Spec.Volumes[i].Image; image != nil && !s.Ready.True && len(s.VolumeImages) < maxNames {
			s.VolumeImages = append(s.VolumeImages, text.Cut(image.Reference, maxImage))
		}
	}
	if !f.Logs.Allowed(s.Namespace) {
		dropLastWords(s.Containers)
	}
	var claims packed[[]string]
	if c.inventory {
		s.Inventory, claims = f.inventoryOf(p), packedList(describe.Claims(p))
	}
	bare := packPod(s)
	o.snapshotUID, o.own = s.UID, bare.own
	o.traits = pooled(c.pool, &c.pool.traits, traits{bare.alike, o.marks, o.secrets, configUsesOf(&p.Spec), claims, mirror})
	// A list holds all its pods at once, and each pointer in them costs every collection a cache miss.
	o.marks, o.secrets = marks{}, ""
	if o.uid != "" {
		both := o.key.Name + o.uid
		o.key.Name, o.uid = both[:len(o.key.Name)], both[len(o.key.Name):]
		o.snapshotUID = o.uid
	}
	return o
}

// dropLastWords removes the termination messages that a process wrote, since those may be its log.
func dropLastWords(containers []snapshot.Container) {
	for i := range containers {
		for _, end := range []*snapshot.End{containers[i].Ended, containers[i].Previous} {
			if end != nil && !end.NeverRan() {
				end.Message = ""
			}
		}
	}
}

func instanceIndex(p *corev1.Pod, o *podObject) *int {
	text := cmp.Or(p.Annotations[batchv1.JobCompletionIndexAnnotation], p.Labels[appsv1.PodIndexLabel])
	if text == "" && o.parent != nil && o.parent.Kind == KindStatefulSet {
		text = p.Name[strings.LastIndexByte(p.Name, '-')+1:]
	}
	if text == "" {
		return nil
	}
	index, err := strconv.Atoi(text)
	if err != nil || index < 0 {
		return nil
	}
	return &index
}

func (f *filter) podConditions(p *corev1.Pod, s *snapshot.Pod) {
	for _, cond := range p.Status.Conditions {
		holds := cond.Status == corev1.ConditionTrue
		switch {
		case cond.Type == corev1.PodReady:
			s.Ready = f.condition(cond.Status, cond.Reason, cond.Message, cond.LastTransitionTime)
		case cond.Type == corev1.ContainersReady:
			s.ContainersReady = holds
		case cond.Type == corev1.PodReadyToStartContainers:
			s.SandboxReady = holds
		case cond.Type == corev1.PodScheduled && cond.Status == corev1.ConditionFalse:
			s.Unscheduled = new(f.condition(cond.Status, cond.Reason, cond.Message, cond.LastTransitionTime))
		case cond.Type == corev1.PodScheduled && p.Status.Phase == corev1.PodPending:
			s.Scheduled = moment(cond.LastTransitionTime)
		case cond.Type == corev1.DisruptionTarget && holds:
			s.Disruption = new(f.condition(cond.Status, cond.Reason, cond.Message, cond.LastTransitionTime))
		}
	}
	if len(p.Spec.ReadinessGates) == 0 {
		return
	}
	open := map[corev1.PodConditionType]bool{}
	for _, cond := range p.Status.Conditions {
		open[cond.Type] = open[cond.Type] || cond.Status == corev1.ConditionTrue
	}
	for _, gate := range p.Spec.ReadinessGates {
		if !open[gate.ConditionType] && len(s.ClosedGates) < maxNames {
			s.ClosedGates = append(s.ClosedGates, short(gate.ConditionType))
		}
	}
}

// containers appends those of the spec, then any that only the status names, as in a trimmed dump.
func (f *filter) containers(all []snapshot.Container, specs []corev1.Container, statuses []corev1.ContainerStatus, role snapshot.Role) []snapshot.Container {
	start := len(all)
	for i := range specs {
		all = append(all, f.containerSpec(&specs[i], role))
	}
	for i := range statuses {
		status := &statuses[i]
		at := slices.IndexFunc(all[start:], func(s snapshot.Container) bool { return s.Name == short(status.Name) })
		if at < 0 {
			at = len(all) - start
			all = append(all, snapshot.Container{Name: short(status.Name), Role: role, Image: text.Cut(status.Image, maxImage)})
		}
		f.containerStatus(&all[start+at], status)
	}
	return all
}

func (f *filter) containerSpec(spec *corev1.Container, role snapshot.Role) snapshot.Container {
	s := snapshot.Container{
		Name: short(spec.Name), Role: role, Image: text.Cut(spec.Image, maxImage),
		Liveness: f.probeTarget(spec.LivenessProbe), Readiness: f.probeTarget(spec.ReadinessProbe), Startup: f.probeTarget(spec.StartupProbe),
		LivenessSettings: probeSettings(spec.LivenessProbe), ReadinessSettings: probeSettings(spec.ReadinessProbe),
		StartupSettings: probeSettings(spec.StartupProbe), Ports: declaredPorts(spec),
		ProbeDelay: probeDelay(spec), PostStart: spec.Lifecycle != nil && spec.Lifecycle.PostStart != nil,
	}
	switch restart := ptr.Deref(spec.RestartPolicy, ""); {
	case role == snapshot.Regular:
		s.RestartPolicy = short(restart)
	case restart == corev1.ContainerRestartPolicyAlways:
		s.Role = snapshot.Sidecar
	}
	s.RestartsAll = slices.ContainsFunc(spec.RestartPolicyRules, func(r corev1.ContainerRestartRule) bool {
		return r.Action == corev1.ContainerRestartRuleActionRestartAllContainers
	})
	return s
}

// Kubernetes' defaults, for files that never passed an API server.
const (
	defaultProbePeriod   = 10
	defaultProbeFailures = 3
)

func probeSettings(p *corev1.Probe) snapshot.ProbeSettings {
	if p == nil {
		return snapshot.ProbeSettings{}
	}
	return snapshot.ProbeSettings{
		HTTPS: p.HTTPGet != nil && p.HTTPGet.Scheme == corev1.URISchemeHTTPS, InitialDelay: p.InitialDelaySeconds, Timeout: max(p.TimeoutSeconds, 1),
		Period: cmp.Or(p.PeriodSeconds, defaultProbePeriod), FailureThreshold: cmp.Or(p.FailureThreshold, defaultProbeFailures),
	}
}

const maxPorts = 32

func declaredPorts(spec *corev1.Container) (ports []snapshot.Port) {
	for _, p := range first(spec.Ports, maxPorts) {
		port := snapshot.Port{Name: short(p.Name), Number: p.ContainerPort}
		if p.Protocol != corev1.ProtocolTCP {
			port.Protocol = short(p.Protocol)
		}
		ports = append(ports, port)
	}
	return ports
}

func probeDelay(spec *corev1.Container) time.Duration {
	var seconds int64
	if p := spec.StartupProbe; p != nil {
		seconds = int64(p.InitialDelaySeconds) +
			int64(cmp.Or(p.PeriodSeconds, defaultProbePeriod))*int64(cmp.Or(p.FailureThreshold, defaultProbeFailures))
	}
	if p := spec.ReadinessProbe; p != nil {
		seconds += int64(p.InitialDelaySeconds)
	}
	const year = 365 * 24 * 60 * 60
	return time.Duration(min(seconds, year)) * time.Second
}

// probeTarget leaves out the command, the query and the headers.
func (f *filter) probeTarget(p *corev1.Probe) string {
	switch {
	case p == nil:
		return ""
	case p.HTTPGet != nil:
		path, _, _ := strings.Cut(strings.TrimPrefix(p.HTTPGet.Path, "/"), "?")
		return f.field("GET " + p.HTTPGet.Host + ":" + p.HTTPGet.Port.String() + "/" + path)
	case p.TCPSocket != nil:
		return f.field("tcp " + p.TCPSocket.Host + ":" + p.TCPSocket.Port.String())
	case p.GRPC != nil:
		return f.field(strings.TrimSpace(fmt.Sprintf("grpc :%d %s", p.GRPC.Port, ptr.Deref(p.GRPC.Service, ""))))
	case p.Exec != nil:
		return "exec"
	}
	return "probe"
}

func (f *filter) containerStatus(s *snapshot.Container, status *corev1.ContainerStatus) {
	s.ID, s.Ready, s.RestartCount = short(status.ContainerID), status.Ready, int(status.RestartCount)
	s.Previous = f.end(status.LastTerminationState.Terminated)
	switch state := &status.State; {
	case state.Terminated != nil:
		s.Ended = f.end(state.Terminated)
	case state.Running != nil:
		s.Running, s.StartedAt = true, moment(state.Running.StartedAt)
	case state.Waiting != nil:
		s.Waiting = &snapshot.Waiting{Reason: f.reason(state.Waiting.Reason), Message: f.message(state.Waiting.Message)}
	}
}

func (f *filter) end(t *corev1.ContainerStateTerminated) *snapshot.End {
	if t == nil {
		return nil
	}
	return &snapshot.End{
		ID: short(t.ContainerID), ExitCode: int(t.ExitCode), Signal: int(t.Signal), Reason: f.reason(t.Reason),
		Message: f.lastWords(t.Message), StartedAt: moment(t.StartedAt), FinishedAt: moment(t.FinishedAt),
	}
}
