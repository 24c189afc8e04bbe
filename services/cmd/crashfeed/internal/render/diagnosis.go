package render

import (
	"fmt"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Headline is such as "MemoryLimitTooLow (OOMKilled)", or the cause alone if the reason is not known.
func Headline(cause event.Cause, d *event.Diagnosis) string {
	if d == nil {
		return string(cause)
	}
	return fmt.Sprintf("%s (%s)", d.Reason, cause)
}

// Explanation says why it fails if that is known, and else what happened.
func Explanation(summary string, d *event.Diagnosis) string {
	if d == nil || d.Summary == "" {
		return summary
	}
	return d.Summary
}
