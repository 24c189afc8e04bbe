package rollout

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

func ofArgo(r *kube.Rollout) *Status {
	s, status := newStatus(kube.RolloutKind, &r.ObjectMeta), &r.Status
	s.Observed = status.ObservedGeneration == strconv.FormatInt(r.Generation, 10)
	s.Revision, s.Unstarted, s.Wanted = status.CurrentPodHash, status.CurrentPodHash == "", int(ptr.Deref(r.Spec.Replicas, 1))
	switch {
	case status.Phase == "Healthy":
		s.Done = true
	case status.Phase == "Degraded":
		s.Failure = sentence("Argo Rollouts calls it degraded", status.Message)
	case awaitsPromotion(r):
		s.Paused = sentence("It is paused until somebody promotes it", status.Message)
	default:
		s.Waiting = status.Message
	}
	return s
}

// awaitsPromotion is false for a pause that ends by itself.
func awaitsPromotion(r *kube.Rollout) bool {
	steps, step := r.Spec.Strategy.Canary.Steps, r.Status.CurrentStepIndex
	for _, pause := range r.Status.PauseConditions {
		switch pause.Reason {
		case "CanaryPauseStep":
			if step >= 0 && step < len(steps) && steps[step].Pause != nil && len(steps[step].Pause.Duration) == 0 {
				return true
			}
		case "BlueGreenPause":
			if !ptr.Deref(r.Spec.Strategy.BlueGreen.AutoPromotionEnabled, true) {
				return true
			}
		default:
			return true // An analysis or experiment was inconclusive.
		}
	}
	return r.Spec.Paused
}

// sentence joins the parts that are not empty.
func sentence(parts ...string) string {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	return strings.TrimSuffix(strings.Join(parts, ": "), ".") + "."
}
