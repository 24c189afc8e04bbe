package detect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// ownedReasons are the Warnings that another rule answers for, or that also repeat on pods that start well.
var ownedReasons = []string{
	"Unhealthy", "BackOff", "Failed", "InspectFailed", "ErrImageNeverPull", "FailedScheduling", "FailedPostStartHook",
	"FailedPreStopHook", "FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox",
	"FailedCreatePodContainer", "NetworkNotReady", "FailedKillPod", "ExceededGracePeriod", "FailedCreate", "NodeNotReady",
	"Evicted", "DeadlineExceeded", "Preempting", "FailedDaemonPod", "RecreatingFailedPod", "FailedSync",
	"ProbeWarning", "DNSConfigForming", "MissingClusterDNS", "FailedToRetrieveImagePullSecret", "PolicyViolation",
}

// transient reports whether a Warning is one that a busy kubelet sends and then gets over, and has not kept coming.
// No Event says that a mount went through, and the next sign of progress can be a long way off on such a node.
func transient(in Input, w *state.Warning) bool {
	hiccup := strings.Contains(w.Message, "failed to sync") || strings.Contains(w.Message, "not registered") ||
		strings.Contains(w.Message, "failed to fetch token")
	return hiccup && w.Last.Sub(w.First) < in.Limits.StuckAfter/2
}

// persistentWarning returns a Warning that no rule owns and that has kept repeating since the object was last ready.
func persistentWarning(in Input, list []state.Warning, unreadySince time.Time) *state.Warning {
	for i := range list {
		w := &list[i]
		repeated := w.Last.Sub(instant.Latest(w.First, unreadySince))
		if repeated > 0 && repeated >= in.Limits.WarningAfter && in.Now.Sub(w.Last) < w.Quiet(state.WarningLife) && !slices.Contains(ownedReasons, w.Reason) {
			return w
		}
	}
	return nil
}

// workloadWarnings finds a controller that is short of ready pods and keeps reporting a Warning, while no pod says why.
func workloadWarnings(in Input, w *state.Workload) (r Result) {
	unready := w.Spec != nil && w.LongRunning() && w.Count.Ready < w.Wanted()
	if !in.lasting(&w.Since.Unready, unready && len(w.Warnings) > 0, w.NewestPod) || w.Count.Failing > 0 {
		return r
	}
	warned := persistentWarning(in, w.Warnings, w.Since.Unready)
	if warned == nil {
		return r
	}
	return r.with(Finding{
		Cause: event.WarningPersisted, At: warned.First, Facts: workloadFacts(w, warned.Reason, warned.Message),
		Trigger: fmt.Sprint(warned.UID, "/", warned.Count), Events: []event.KubeEvent{warned.KubeEvent()},
	})
}
