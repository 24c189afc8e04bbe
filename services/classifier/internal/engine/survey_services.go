package engine

import (
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/diagnose"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// serviceUnreachable is a cause of findings only. No incident has it, since no pod fails.
const serviceUnreachable event.Cause = "ServiceUnreachable"

// unreachable returns the finding for a workload that a Service is meant for and cannot reach.
func unreachable(step detect.Input, w *state.Workload) (Finding, bool) {
	if !step.NoWaiting || w.Spec == nil || w.IgnoredBy() != "" {
		return Finding{}, false
	}
	spec := *w.Spec
	spec.Workload = w.Ref // The record keeps the chain apart.
	why := diagnose.Unreachable(&spec)
	if why == nil {
		return Finding{}, false
	}
	f := Finding{
		Namespace: w.Namespace, Workload: w.Ref, Cause: serviceUnreachable, Active: true, Severity: event.Critical,
		Summary: "Its pods are ready, but its Service does not lead to them.", Diagnosis: &why.Diagnosis,
		Commands: explain.Published(event.Evidence{Commands: why.Commands}, w.Source.Context).Commands, backing: isBacking(w.Spec),
	}
	// Someone may have meant these two.
	if why.Reason == event.ScaledToZero {
		f.Severity, f.Summary = event.Warning, "It has a Service, and no pods."
	} else if w.Spec.NoService != nil {
		f.Severity, f.Summary = event.Warning, "Its pods are ready and declare a port, but it has no Service."
	}
	return f, true
}
