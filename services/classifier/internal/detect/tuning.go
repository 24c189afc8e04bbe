package detect

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// For returns the input for the rules about a workload as a whole, as its annotations tune it.
func (in Input) For(w *state.Workload) Input { return in.tuned(w.Annotations()) }

// ForPod is For for the rules about one pod.
func (in Input) ForPod(p *state.Pod) Input { return in.tuned(p.Annotations()) }

func (in Input) tuned(annotations []snapshot.Annotation) Input {
	if in.Tuning = in.Policy.Tune(annotations); in.Tuning != nil {
		in.Limits = &in.Tuning.Thresholds
	} else {
		in.Limits = &in.Policy.Thresholds
	}
	return in
}

// IgnoredBy names the rule or annotation that hides a cause of the workload itself, if one does.
func IgnoredBy(in Input, w *state.Workload, cause event.Cause) string {
	if by := in.Tuning.Ignores(cause); by != nil && w.IgnoredBy() == "" {
		return by.String()
	}
	return w.IgnoredBy()
}

// allCausesIgnored reports whether annotations have come to cover all that the open incident is about.
// Those of the newest pod do not speak for others that may still be failing.
func allCausesIgnored(in Input, w *state.Workload) bool {
	return in.Tuning != nil && !slices.ContainsFunc(w.Open.Causes, func(cause event.Cause) bool {
		by := in.Tuning.Ignores(cause)
		return by == nil || by.On == state.KindPod && w.Count.Live > w.Count.Excused
	})
}

// ignoredEnd returns the cause of which a workload's newest pod died, if that is ignored.
func ignoredEnd(in Input, w *state.Workload) event.Cause {
	if in.Tuning == nil {
		return ""
	}
	var newest *state.Pod
	for p := range w.Pods {
		if p.NewerThan(newest) {
			newest = p
		}
	}
	var cause event.Cause
	switch {
	case newest == nil:
	case newest.Termination != nil:
		cause = newest.Termination.Cause
	case newest.LastCrash() != nil:
		cause = newest.LastCrash().Cause
	}
	if in.Tuning.Ignores(cause) == nil {
		return ""
	}
	return cause
}

// TunedBy returns the annotation that set how long the state must last, or nil, and how much longer than the policy it waits.
func (s *PodState) TunedBy(in Input) (by *policy.Reading, delay time.Duration) {
	var key string
	switch s.Cause {
	case event.ImagePullFailed, event.ConfigInvalid, event.MountFailed, event.SandboxFailed:
		key = "stuckAfter"
	case event.Unschedulable:
		key = "unschedulableAfter"
	case event.StartStuck:
		key = "startStuckAfter"
	case event.StuckTerminating:
		key = "terminatingAfter"
	case event.NodeLost:
		key = "strandedAfter"
	case event.ReadinessProbeFailed:
		if key = "unreadyAfter"; s.Usual {
			key = "neverReadyAfter"
		}
	}
	return in.Tuning.Sets(key), in.Tuning.Delay(key)
}
