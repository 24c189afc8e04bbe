package policy

import "time"

// MaxRuntimeAnnotation, on a CronJob or a Job, says how long a run may last before it is overdue.
const MaxRuntimeAnnotation = "crashfeed.io/max-runtime"

// UnreadableRuntime stands for a value of MaxRuntimeAnnotation that is no positive duration. It sets no limit.
const UnreadableRuntime time.Duration = -1

// MaxRuntime reads a value of MaxRuntimeAnnotation. It is zero if there is none.
func MaxRuntime(value string) time.Duration {
	if value == "" {
		return 0
	}
	limit, err := time.ParseDuration(value)
	if err != nil || limit <= 0 {
		return UnreadableRuntime
	}
	return limit
}
