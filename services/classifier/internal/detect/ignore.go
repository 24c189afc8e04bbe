package detect

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// Ignored names the setting that hides the pod's failures with that cause, if one does, and says until when if it runs out.
func Ignored(in Input, p *state.Pod, cause event.Cause) (why string, until time.Time) {
	switch until = graceUntil(in, p); {
	case p.Ignored != "":
		return "ignored by " + p.Ignored, time.Time{}
	case p.Workload.KeepsMetadata() && p.Workload.Ignored != "":
		return "ignored by " + p.Workload.Ignored, time.Time{}
	case in.Tuning.Ignores(cause) != nil:
		return "ignored by " + in.Tuning.Ignores(cause).String(), time.Time{}
	case !until.IsZero() && in.Tuning.Sets("startupGrace") != nil:
		return "the pod is younger than " + in.Tuning.Sets("startupGrace").String(), until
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
