package detect

import (
	"time"

	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// Ignored names the setting that hides the pod's failures, if one does, and says until when if it runs out.
func Ignored(in Input, p *state.Pod) (why string, until time.Time) {
	switch until = graceUntil(in, p); {
	case p.Ignored != "":
		return "ignored by " + p.Ignored, time.Time{}
	case p.Workload.KeepsMetadata() && p.Workload.Ignored != "":
		return "ignored by " + p.Workload.Ignored, time.Time{}
	case !until.IsZero():
		return "the pod is younger than startupGrace", until
	}
	return "", time.Time{}
}

// graceUntil is zero once the pod is old enough to count.
func graceUntil(in Input, p *state.Pod) time.Time {
	if grace := in.Limits.StartupGrace; grace != 0 && in.Now.Before(p.Created.Add(grace)) {
		return p.Created.Add(grace)
	}
	return time.Time{}
}
