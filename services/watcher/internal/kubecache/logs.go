package kubecache

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// LogRequest names one run of one container.
type LogRequest struct {
	Namespace, Pod, PodUID, Container, ContainerID, Node string
	// Previous is the log request's parameter that reaches that run, going by the status last seen.
	Previous bool
	// Secrets holds the pod's own credentials, which are to be masked in the log.
	Secrets redact.Secrets
}

// noteEnds asks for the logs of the ends that the old snapshot lacked, and reports whether there was one.
func (b *Builder) noteEnds(p *pod, packed packedPod, s *snapshot.Pod, deleted bool) (ended bool) {
	if b.out == nil {
		return false
	}
	old := &snapshot.Pod{}
	if packed != nil {
		old = packed.unpack()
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
	if _, pending := b.pendingLogs[end.ID]; pending || b.options.FetchLog == nil || !worthLog(s, c, end) || !b.reachable(n) {
		return
	}
	request := LogRequest{
		Namespace: s.Namespace, Pod: s.Name, PodUID: s.UID, Container: c.Name, ContainerID: end.ID, Node: s.Node.Name,
		Previous: end != c.Ended, Secrets: b.spaces[s.Namespace].pods[s.Name].secrets,
	}
	if b.options.FetchLog(request) {
		b.pendingLogs[end.ID] = struct{}{}
	}
}

func worthLog(p *snapshot.Pod, c *snapshot.Container, end *snapshot.End) bool {
	if end.ID == "" || end.NeverRan() || p.Ignored != "" || !p.DeleteBy.IsZero() {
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
	}})
}

// Locate says how the run of a request is reached by now. It is false once the pod's status no longer shows that run.
func (b *Builder) Locate(request LogRequest) (previous, ok bool) {
	s := b.spaces[request.Namespace]
	if s == nil || s.pods[request.Pod] == nil {
		return false, false
	}
	for _, c := range s.pods[request.Pod].snapshot().Containers {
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
