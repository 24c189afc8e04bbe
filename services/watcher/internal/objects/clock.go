package objects

import (
	"time"

	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// reordering is how far a line may lie behind the last before the clock counts as set back. Watches that were merged differ by less.
const reordering = 30 * time.Second

// clock is a recording's time, which goes on when the recorder's is set back.
type clock struct {
	now time.Time
	// ahead is the sum of the steps back, and lastStep the last of them.
	ahead, lastStep time.Duration
}

func (c *clock) follow(at time.Time) {
	switch jump := at.Add(c.ahead).Sub(c.now); {
	case c.now.IsZero():
	case jump < -reordering:
		c.ahead, c.lastStep = c.ahead-jump, -jump
	case c.lastStep > 0 && jump >= c.lastStep:
		// The very next line is back where the clock was, so the one before had only a stray time.
		c.ahead, c.lastStep = c.ahead-c.lastStep, 0
	default:
		c.lastStep = 0
	}
	c.now = instant.Latest(c.now, at.Add(c.ahead))
}
