package engine

import (
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

// noteWait keeps for "crashfeed why" that a pod is in a state which has not lasted long enough. What every pod passes through
// is worth that only once it would have counted, but for an annotation.
func noteWait(mem *state.Memory, in detect.Input, s *detect.PodState, began time.Time, started bool) {
	p, rule := s.Pod, ""
	switch by, delay := s.TunedBy(in); {
	case in.Tuning.Ignores(s.Cause) != nil:
		if started && !s.Usual {
			rule, _ = detect.Ignored(in, p, s.Cause)
		}
	case started && !s.Usual, delay > 0 && awaitPod(p, began.Add(s.After-delay)) && !p.Workload.WatchedUntil(began.Add(s.After)):
		rule = explain.IfItLasts(s, by)
	}
	if rule != "" {
		mem.AddVerdict(p.Workload, in.Now, record.Verdict{Pod: p.Name, Container: s.Container, Seen: explain.Failure(&s.Finding).Summary, Rule: rule})
	}
}

// notePodAnnotations keeps for "crashfeed why" what is wrong with those of a pod that its workload's do not show.
func notePodAnnotations(mem *state.Memory, in detect.Input, p *state.Pod) {
	if p.Own.Equal(p.Workload.Tuning.OfPods) {
		return
	}
	for _, r := range in.Policy.Tune(p.Own.All()).Readings {
		if r.Problem != "" {
			mem.AddVerdict(p.Workload, in.Now, record.Verdict{Pod: p.Name, Seen: "the annotation " + r.String(), Rule: r.Problem})
		}
	}
}

// listAnnotationProblems gives each part of the open incident those of the pod that it tells of, since other pods may have other readers.
func listAnnotationProblems(in detect.Input, w *state.Workload) {
	for i := range w.Open.ByLabels {
		pt, tuning := &w.Open.ByLabels[i], in.Tuning
		if p := in.Pod(w.Cluster, pt.Shown.PodUID); p != nil {
			tuning = in.ForPod(p).Tuning
		} else if w.Tuning != nil && len(w.Open.ByLabels) > 1 {
			tuning = in.Policy.Tune(w.Tuning.Own.All())
		}
		w.Open.ListAnnotationProblems(pt, tuning.Complaints(), in.Now)
	}
}

func annotationsView(p *policy.Policy, w *state.Workload) (view []record.Annotation) {
	tuning := p.Tune(w.Annotations())
	if tuning == nil {
		return nil
	}
	for _, r := range tuning.Readings {
		a := record.Annotation{Key: r.Key, Value: r.Value, On: r.On}
		if r.Problem != "" {
			a.Problem = r.Complaint()
		}
		view = append(view, a)
	}
	return view
}

// AnnotationProblem is an annotation that has no effect, or only in part.
type AnnotationProblem struct {
	// Workload is empty for the namespace's own.
	Namespace, Workload string
	Sentence            string
}

// AnnotationProblems returns each once, whether or not anything fails.
func (e *Engine) AnnotationProblems() (problems []AnnotationProblem) {
	seen := map[AnnotationProblem]bool{}
	for _, w := range e.mem.Workloads() {
		for _, a := range annotationsView(e.policy, w) {
			problem := AnnotationProblem{Namespace: w.Namespace, Workload: w.Ref.Name, Sentence: a.Problem}
			if a.On == "Namespace" {
				problem.Workload = ""
			}
			if a.Problem != "" && !seen[problem] {
				seen[problem], problems = true, append(problems, problem)
			}
		}
	}
	return problems
}
