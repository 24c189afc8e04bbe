package detect

import (
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// BetweenCrashes reports whether a container that is ready is most likely in a crash loop all the same: it has ended more
// than once, and this run has not yet clearly outlasted the last. Only a survey that waits for nothing asks, since anything
// that goes on watching will see the next crash for itself.
func BetweenCrashes(in Input, c *snapshot.Container) bool {
	if !in.NoWaiting || c.RestartCount < 2 || c.Previous == nil || c.StartedAt.IsZero() {
		return false
	}
	var lastRun time.Duration
	if c.Previous.StartedAt.Unix() > 0 {
		lastRun = c.Previous.FinishedAt.Sub(c.Previous.StartedAt)
	}
	return lastRun < backOffReset && in.Now.Sub(c.StartedAt) < max(2*lastRun, in.Limits.RecoverAfter)
}
