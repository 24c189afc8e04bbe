package kubecache

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// LogRequest names one run of one container.
type LogRequest struct {
	Namespace, Pod, PodUID, Container, ContainerID, Node string
	// Workload is the pod's, in that namespace.
	Workload event.Ref
	// Running is set if the run has not ended. Only a scan asks for such a log.
	Running bool
	// Previous is the log request's parameter that reaches that run, going by the status last seen.
	Previous bool
	// Secrets holds the pod's own credentials, which are to be masked in the log.
	Secrets redact.Secrets
}

// noteEnds asks for the logs of the ends that the old snapshot lacked, and reports whether there was one.
func (b *Builder) noteEnds(p *pod, bare packedPod, s *snapshot.Pod, deleted bool) (ended bool) {
	if b.out == nil {
		return false
	}
	old := &snapshot.Pod{}
	if bare.own != "" {
		old = bare.unpack()
	}
	for i := range s.Containers {
		c := &s.Containers[i]
		before := &snapshot.Container{}
		if at := slices.IndexFunc(old.Containers, func(old snapshot.Container) bool { return old.Name == c.Name }); at >= 0 {
			before = &old.Containers[at]
		}
		ended = ended || c.RestartCount > before.RestartCount
		for _, end := range []*snapshot.End{c.Previous, c.Ended} {
			if end == nil || sameEnd(end, before.Ended) || sameEnd(end, before.Previous) {
				continue
			}
			ended = true
			if !deleted {
				end.Dependency = b.dependency(s.Namespace, end.Message)
				b.fetchLog(p.node, s, c, end)
			}
		}
	}
	return ended
}

func sameEnd(a, b *snapshot.End) bool {
	return b != nil && a.ID == b.ID && (a.ID != "" || a.FinishedAt.Equal(b.FinishedAt))
}

// fetchLogsOfDown is for a pod that nobody has watched so far.
func (b *Builder) fetchLogsOfDown(n *node, s *snapshot.Pod) {
	for i := range s.Containers {
		c := &s.Containers[i]
		if end := cmp.Or(c.Ended, c.Previous); end != nil && !c.Running {
			b.fetchLog(n, s, c, end)
		}
	}
}

func (b *Builder) fetchLog(n *node, s *snapshot.Pod, c *snapshot.Container, end *snapshot.End) {
	if _, pending := b.pendingLogs[end.ID]; pending || end.ID == "" || b.options.FetchLog == nil || !worthLog(s, c, end) || !b.reachable(n) {
		return
	}
	if b.options.FetchLog(b.logRequest(s, c, end)) {
		b.pendingLogs[end.ID] = struct{}{}
	}
}

// logRequest is for the run that is under way if end is nil.
func (b *Builder) logRequest(s *snapshot.Pod, c *snapshot.Container, end *snapshot.End) LogRequest {
	request := LogRequest{
		Namespace: s.Namespace, Pod: s.Name, PodUID: s.UID, Container: c.Name, ContainerID: c.ID, Node: s.Node.Name,
		Workload: s.Workload, Running: end == nil, Secrets: b.spaces[s.Namespace].pods[s.Name].secrets,
	}
	if end != nil {
		request.ContainerID, request.Previous = end.ID, end != c.Ended
	}
	return request
}

// Run is a run of a container whose log may say what is wrong.
type Run struct {
	LogRequest
	StartedAt, FinishedAt time.Time
	// Newest is set if none has started since, so that a request without Previous reaches it as well.
	Newest bool
	// Reachable is false if a request could not get to its node.
	Reachable bool
}

// TellingRuns returns, for a scan, the last end of each of a pod's containers, and the runs that are under way but not ready.
// It is false for a pod that is not known.
func (b *Builder) TellingRuns(namespace, name string) (runs []Run, known bool) {
	if b.spaces[namespace] == nil || b.spaces[namespace].pods[name] == nil {
		return nil, false
	}
	p := b.spaces[namespace].pods[name]
	s, reachable := p.snapshot(), b.reachable(p.node)
	for i := range s.Containers {
		c := &s.Containers[i]
		if end := cmp.Or(c.Ended, c.Previous); end != nil && worthLog(s, c, end) {
			runs = append(runs, Run{b.logRequest(s, c, end), end.StartedAt, end.FinishedAt, !c.Running, reachable})
		}
		if c.Running && !c.Ready && s.Ignored == "" && s.DeleteBy.IsZero() {
			runs = append(runs, Run{LogRequest: b.logRequest(s, c, nil), StartedAt: c.StartedAt, Newest: true, Reachable: reachable})
		}
	}
	return runs, true
}

func worthLog(p *snapshot.Pod, c *snapshot.Container, end *snapshot.End) bool {
	if end.NeverRan() || p.Ignored != "" || !p.DeleteBy.IsZero() {
		return false
	}
	restarts := c.Role == snapshot.Sidecar ||
		c.Role == snapshot.Regular && cmp.Or(c.RestartPolicy, p.RestartPolicy) == string(corev1.RestartPolicyAlways)
	return end.ExitCode != 0 || end.Reason == "OOMKilled" || restarts && !p.Terminal()
}

// reachable reports whether a log request could get to the node.
func (b *Builder) reachable(n *node) bool {
	switch {
	case n == nil:
		return false
	case n.object == nil:
		return !b.watched[KindNode]
	}
	return n.object.addressed && !n.facts().Down
}

// Log keeps the promise of Options.FetchLog. The text must be redacted.
func (b *Builder) Log(now time.Time, request LogRequest, text string) {
	b.advance(now)
	delete(b.pendingLogs, request.ContainerID)
	b.send(&snapshot.Snapshot{Log: &snapshot.Log{
		Namespace: request.Namespace, PodUID: request.PodUID, Container: request.Container, ContainerID: request.ContainerID, Text: text,
		Dependency: b.dependency(request.Namespace, text),
		Running:    request.Running,
	}})
}

// Locate says how the run of a request is reached by now. It is false once the pod's status no longer shows that run.
func (b *Builder) Locate(request LogRequest) (previous, ok bool) {
	s := b.spaces[request.Namespace]
	if s == nil || s.pods[request.Pod] == nil {
		return false, false
	}
	for _, c := range s.pods[request.Pod].own.unpack().States {
		for _, end := range []*snapshot.End{c.Ended, c.Previous} {
			if end != nil && end.ID == request.ContainerID {
				return end != c.Ended, true
			}
		}
	}
	return false, false
}

// markPromises marks the ends whose log is on its way.
func (b *Builder) markPromises(p *snapshot.Pod) {
	for i := range p.Containers {
		for _, end := range []*snapshot.End{p.Containers[i].Ended, p.Containers[i].Previous} {
			if end != nil {
				_, end.LogPending = b.pendingLogs[end.ID]
			}
		}
	}
}
