package engine

import (
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// observeEvent notes a Kubernetes Event on the pod or workload that it is about.
func (e *Engine) observeEvent(src *state.Source, s *snapshot.Snapshot, fresh bool) {
	ev := s.Event
	var p *state.Pod
	if ev.Object.Kind == state.KindPod {
		if p = e.mem.Pod(src.Cluster, ev.Object.UID); p == nil {
			return
		}
	}
	if fresh {
		e.matchRules(src, s, p)
	}
	switch {
	case p != nil && (fresh || ev.Reason == "Killing"):
		if !p.TakeEvent(s, src.Now) {
			return
		}
		// The list of a repeated snapshot may have ended already.
		if p.Deferred = p.AwaitsList() || s.Listed && fresh; p.Deferred {
			e.mem.SavePod(p)
		} else {
			e.reviewPod(p)
		}
	case p == nil && fresh && ev.Warning && state.IsController(ev.Object.Kind):
		w := e.mem.Workload(src, ev.Namespace, &ev.Chain)
		w.Warnings = state.AddWarning(w.Warnings, s, src.Now)
		e.touch(w)
	}
}

// matchRules holds an Event against the user's rules. The pod is nil unless the Event is about one.
func (e *Engine) matchRules(src *state.Source, s *snapshot.Snapshot, p *state.Pod) {
	ev := s.Event
	for i := range e.step.Rules {
		rule := &e.step.Rules[i]
		matches, ends := detect.MatchesRule(e.step, rule, s)
		if !matches {
			continue
		}
		var w *state.Workload
		var podName string
		if p != nil {
			w, podName = p.Workload, p.Name
		} else {
			w = e.mem.Workload(src, ev.Namespace, &ev.Chain)
		}
		if e.touch(w); ev.Ignored == "" {
			w.MatchRule(rule, ends, s, p, src.Now)
		} else {
			e.mem.AddVerdict(w, e.step.Now, record.Verdict{Pod: podName, Container: ev.Container, Seen: explain.MatchedRule(ev, rule.Cause), Rule: "ignored by " + ev.Ignored})
		}
	}
}
