// Package probe runs a pod's own startup, liveness and readiness probes from outside its node, by the kubelet's rules.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

const (
	// maxTries bounds the tries of a probe that cannot be run. A Failure is an answer, and is not tried again.
	maxTries  = 3
	maxOutput = 10 << 10
	// connectTimeout bounds reaching the pod through the API server, which a probe's own timeout does not cover.
	connectTimeout = 30 * time.Second
)

// Options changes how probes are run. The zero value probes every container through the API server.
type Options struct {
	// Container restricts the probes to one container or sidecar.
	Container string
	// Direct dials the pod's IP, or the probe's own host, from this machine. Exec probes still use the API server.
	// Without it a probe that names a host is Unknown, so that a pod's author cannot choose what this machine dials.
	Direct bool
}

// Prober runs probes with one user's credentials. It is safe for concurrent use.
type Prober struct {
	config *rest.Config
	core   *rest.RESTClient
}

// New returns a Prober for the cluster that config reaches. It makes no request.
func New(config *rest.Config) (*Prober, error) {
	core, err := coreClient(config)
	if err != nil {
		return nil, fmt.Errorf("make a Kubernetes client: %w", err)
	}
	return &Prober{config: config, core: core}, nil
}

// Run returns the startup, liveness and readiness results of each sidecar and container of pod, in that order.
func (p *Prober) Run(ctx context.Context, pod *corev1.Pod, options Options) ([]Result, error) {
	containers, err := probedContainers(pod, options.Container)
	if err != nil {
		return nil, err
	}
	userAgent := p.userAgent(ctx)
	var results []Result
	for _, container := range containers {
		t := target{Prober: p, pod: pod, container: container, direct: options.Direct, agent: userAgent}
		results = append(results, t.probeAll(ctx)...)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return results, nil
}

func probedContainers(pod *corev1.Pod, only string) ([]corev1.Container, error) {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	containers := slices.Concat(sidecars, pod.Spec.Containers)
	if only == "" {
		return containers, nil
	}
	var names []string
	for _, container := range containers {
		if container.Name == only {
			return []corev1.Container{container}, nil
		}
		names = append(names, container.Name)
	}
	return nil, fmt.Errorf("pod %s/%s has no container or sidecar %q, only %q", pod.Namespace, pod.Name, only, names)
}

// target is one container, and the way to reach it.
type target struct {
	*Prober
	pod       *corev1.Pod
	container corev1.Container
	direct    bool
	agent     string
}

func (t target) status() corev1.ContainerStatus {
	for _, status := range slices.Concat(t.pod.Status.InitContainerStatuses, t.pod.Status.ContainerStatuses) {
		if status.Name == t.container.Name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func (t target) probeAll(ctx context.Context) []Result {
	startup := t.probe(ctx, Startup, t.container.StartupProbe, true)
	// The kubelet never asks again once a container has started, so its word outlasts a failure now.
	status := t.status()
	started := startup.Verdict == Success || status.Started != nil && *status.Started
	return []Result{
		startup,
		t.probe(ctx, Liveness, t.container.LivenessProbe, started),
		t.probe(ctx, Readiness, t.container.ReadinessProbe, started),
	}
}

func (t target) probe(ctx context.Context, kind Kind, spec *corev1.Probe, started bool) Result {
	result := Result{Container: t.container.Name, Kind: kind}
	if spec == nil {
		result.Verdict, result.Output = Success, "no probe is set"
		return result
	}
	result.Action = describe(spec.ProbeHandler)
	result.Timeout = time.Duration(cmp.Or(spec.TimeoutSeconds, 1)) * time.Second

	last, settled := t.withoutRunning(kind, spec, started)
	if !settled {
		try, err := t.prepare(spec.ProbeHandler, result.Timeout)
		if err != nil {
			result.Verdict, result.Output = Unknown, err.Error()
			return result
		}
		for result.Tries == 0 || last.verdict == Unknown && result.Tries < maxTries && ctx.Err() == nil {
			last = try(ctx)
			result.Tries++
		}
	}
	result.Verdict, result.Output, result.Latency = last.verdict, last.output, last.latency
	return result
}

// withoutRunning gives the verdict in the states where the kubelet runs no probe.
func (t target) withoutRunning(kind Kind, spec *corev1.Probe, started bool) (result outcome, settled bool) {
	state := t.status().State
	switch {
	case state.Waiting != nil:
		return failed("the container is not running: %s", cmp.Or(state.Waiting.Reason, "waiting")), true
	case state.Running == nil:
		return failed("the container is not running"), true
	case !started:
		return outcome{verdict: initialVerdict(kind), output: "not run until the startup probe has passed"}, true
	}
	delay := time.Duration(spec.InitialDelaySeconds) * time.Second
	// A node whose clock is ahead of ours must not put a probe with no delay inside one.
	if left := delay - time.Since(state.Running.StartedAt.Time); delay > 0 && left > 0 {
		output := fmt.Sprintf("inside the initial delay of %s, with %s left", delay, left.Round(time.Second))
		return outcome{verdict: initialVerdict(kind), output: output}, true
	}
	return outcome{}, false
}

// initialVerdict is what the kubelet assumes until it has run a probe.
func initialVerdict(kind Kind) Verdict {
	switch kind {
	case Liveness:
		return Success
	case Readiness:
		return Failure
	default:
		return Unknown
	}
}

// attempt runs a probe once.
type attempt func(context.Context) outcome

// prepare fails for what no second try would mend.
func (t target) prepare(handler corev1.ProbeHandler, timeout time.Duration) (attempt, error) {
	switch {
	case handler.Exec != nil:
		return func(ctx context.Context) outcome { return t.exec(ctx, handler.Exec.Command, timeout) }, nil
	case handler.HTTPGet != nil:
		return t.prepareHTTP(handler.HTTPGet, timeout)
	case handler.TCPSocket != nil:
		return t.prepareTCP(handler.TCPSocket, timeout)
	case handler.GRPC != nil:
		return t.prepareGRPC(handler.GRPC, timeout)
	}
	return nil, errors.New("the probe is of a type that this version does not know")
}
