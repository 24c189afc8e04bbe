package policy

import "time"

// MaxRuntimeAnnotation, on a CronJob or a Job, says how long a run may last before it is overdue.
const MaxRuntimeAnnotation = "crashfeed.io/max-runtime"

// MaxRuntime reads a value of MaxRuntimeAnnotation. It is zero, which sets no limit, for one that is no positive duration.
func MaxRuntime(value string) time.Duration {
	if value == "" {
		return 0
	}
	limit, err := time.ParseDuration(value)
	if err != nil {
		return 0
	}
	return max(limit, 0)
}
