package engine

import (
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// forget resolves and drops everything of a cluster, or of one of its sources.
func (e *Engine) forget(s *snapshot.Snapshot) {
	how := event.Deleted
	if s.Source != "" {
		how = event.Unwatched
	}
	for _, src := range inOrder(e.sources) {
		if src.Cluster != s.Cluster || s.Source != "" && src.Name != s.Source {
			continue
		}
		if e.step.now = s.At.UTC(); s.At.IsZero() {
			e.step.now = src.Now
		}
		for _, n := range e.nodes {
			if n.source == src {
				e.dropNode(n)
			}
		}
		for _, w := range inOrder(e.workloads) {
			switch {
			case w.source != src:
			case len(w.nodes) > 0: // Another source still sees this node.
				w.moveTo(w.nodes[0].source)
				e.touch(w)
			default:
				if !s.At.IsZero() {
					e.redate(w)
				}
				e.abandon(w, how)
			}
		}
		delete(e.sources, src.key())
		e.saveSource(src)
	}
}

// abandon ends a workload's incident and keeps nothing of it, so that it is judged afresh if it is ever seen again.
func (e *Engine) abandon(w *workload, how event.Resolution) {
	if w.Open != nil {
		e.resolve(w, how)
	}
	for p := range w.pods {
		e.dropPod(p)
	}
	e.dropWorkload(w)
}
