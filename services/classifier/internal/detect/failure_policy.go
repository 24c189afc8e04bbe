package detect

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Tolerated reports whether the podFailurePolicy of the pod's Job ignores the way in which the pod has failed so far.
// The snapshot may be nil.
func Tolerated(p *state.Pod, f *snapshot.Pod) bool {
	spec := p.Workload.Spec
	if spec == nil || len(spec.FailureRules) == 0 {
		return false
	}
	// The Event of an eviction comes before the condition.
	ended := p.TerminationIn(f)
	disrupted := f != nil && f.Disruption != nil || ended != nil && ended.Cause == event.Evicted && platform.NodePressure.In(ended.Message)
	for _, rule := range spec.FailureRules {
		matches := func(c snapshot.Container) bool {
			return c.Ended != nil && c.Ended.ExitCode != 0 && (rule.Container == "" || rule.Container == c.Name) &&
				slices.Contains(rule.ExitCodes, c.Ended.ExitCode) != rule.NotIn
		}
		if rule.OnDisruption && disrupted || len(rule.ExitCodes) > 0 && f != nil && slices.ContainsFunc(f.Containers, matches) {
			return rule.Ignore
		}
	}
	return false
}
