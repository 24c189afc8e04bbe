package engine

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// Finding is what a survey says of one workload or node.
type Finding struct {
	Namespace string      `json:"namespace"`
	Workload  event.Ref   `json:"workload"`
	Pod       string      `json:"pod"`
	Container string      `json:"container"`
	Cause     event.Cause `json:"cause"`
	// Active is false for a workload that failed lately and is well now.
	Active   bool           `json:"active"`
	Summary  string         `json:"summary"`
	Severity event.Severity `json:"severity"`
	Hint     string         `json:"hint,omitempty"`
	// LogLine is the line of the container's log that says most.
	LogLine string `json:"logLine,omitempty"`
	// Log is its tail, for those who ask for that.
	Log string `json:"-"`
	// Diagnosis is absent when the reason is not known.
	Diagnosis *event.Diagnosis `json:"diagnosis,omitempty"`
	Change    *event.Change    `json:"change,omitempty"`
	Commands  []string         `json:"commands,omitempty"`
	// AnnotationProblems says which of its annotations have no effect, and why.
	AnnotationProblems []string `json:"annotationProblems,omitempty"`
	// Outage is absent for a finding that stands alone.
	Outage *client.OutageLink `json:"outage,omitempty"`

	// Grouping needs when it failed, and how many of its pods are ready.
	since time.Time
	ready int
	// backing is true if a Service offers the workload on the port of a database or the like.
	backing bool
}

// Findings reports the open incidents. A lost node stands in place of the workloads that it took down.
func (e *Engine) Findings() []Finding {
	findings := []Finding{}
	for _, w := range e.mem.Workloads() {
		if f, is := unreachable(e.step, w); is {
			findings = append(findings, f)
		}
		if w.Open == nil {
			continue
		}
		inc := currentEvent(w, event.TypeUpdated, time.Time{}).Incident
		causes, hint := inc.Causes, inc.Evidence.Hint
		if inc.CausedBy != nil && inc.Cause == event.NodeLost {
			if node := e.mem.WorkloadAt(state.WorkloadKey(w.Cluster, "", *inc.CausedBy)); node != nil && node.Open != nil {
				causes, hint = causes[1:], ""
				if inc.Diagnosis != nil && inc.Diagnosis.Reason == event.NodeDown {
					inc.Diagnosis = nil
				}
			}
		}
		if len(causes) == 0 {
			continue
		}
		f := inc.Failures[slices.IndexFunc(inc.Failures, func(f event.Failure) bool { return f.Cause == causes[0] })]
		if len(causes) == len(inc.Causes) {
			f.Pod, f.Container, f.Summary = inc.Latest.Pod, inc.Latest.Container, inc.Summary // The hint and the commands are that failure's.
		}
		findings = append(findings, Finding{
			Namespace: w.Namespace, Workload: w.Ref, Pod: f.Pod, Container: f.Container, Cause: f.Cause, Active: detect.Active(w),
			Summary: f.Summary, Severity: inc.Severity, Hint: hint, LogLine: inc.Evidence.LogLine, Log: inc.Evidence.Log,
			Diagnosis: inc.Diagnosis, Change: inc.Evidence.Change, Commands: inc.Evidence.Commands,
			AnnotationProblems: inc.Evidence.AnnotationProblems,

			since: f.At, ready: inc.Pods.Ready, backing: isBacking(w.Spec),
		})
	}
	return findings
}

// Unproven returns the last thing seen of each workload whose trouble has not lasted long enough to be a finding.
func (e *Engine) Unproven() (seen []Finding) {
	for _, w := range e.mem.Workloads() {
		if w.Open == nil && w.Count.Suspect > 0 && len(w.Verdicts) > 0 {
			v := w.Verdicts[len(w.Verdicts)-1]
			seen = append(seen, Finding{Namespace: w.Namespace, Workload: w.Ref, Summary: v.Seen, Hint: v.Rule})
		}
	}
	return seen
}
