package explain

import (
	"cmp"
	"fmt"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// RunningAgain is the note on a container that is ready after a crash.
func RunningAgain(pod, container string) string {
	return "Container " + container + " of " + pod + " is running again."
}

// FailingAgain is the note on a failure that ends a recovery.
func FailingAgain(f *incident.Failure) string { return "Failing again: " + f.Summary }

// GaveUp is the note on a Job that has failed for good. The controller's message can quote one of its pods,
// so it is left out of an incident that has several parts.
func GaveUp(f *incident.Failure, parts int) string {
	if parts > 1 {
		return "Job " + f.Facts.Name + " failed."
	}
	return f.Summary
}

// End says what was seen of a container's end, for "crashfeed why".
func End(x *state.End) string {
	if x.Unrecorded {
		return fmt.Sprintf("run %d ended with no record", x.Run)
	}
	return fmt.Sprintf("run %d ended with exit code %d (%s)", x.Run, x.ExitCode, cmp.Or(x.Reason, "no reason"))
}

// IfItLasts says what a pod's state will become, for "crashfeed why". By is the annotation that set the wait, or nil.
func IfItLasts(s *detect.PodState, by *policy.Reading) string {
	if by != nil {
		return fmt.Sprintf("%s if it lasts %s, by %s", s.Cause, s.After, by)
	}
	return fmt.Sprintf("%s if it lasts %s", s.Cause, s.After)
}

// MatchedRule says that an Event matched one of the user's rules, for "crashfeed why".
func MatchedRule(ev *snapshot.Event, cause event.Cause) string {
	return ev.Reason + " Event matches the rule " + string(cause)
}

// Recurring is the note with which a recurring incident opens.
func Recurring(returns int) string {
	return fmt.Sprintf("It has come back %d times, so this incident stays open until that has stopped.", returns)
}

// Outlasts is the note on a recurring incident that fails for longer than it used to.
const Outlasts = "This time it has been failing for longer than before."
