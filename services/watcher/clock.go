package watcher

import (
	"sync"
	"time"
)

// steadyClock follows the wall clock forward. When that is set back it goes on at its own pace, or no tick
// would come due until the wall clock had caught up.
type steadyClock struct {
	mu sync.Mutex
	// told is the last answer, and asked when it was given.
	told, asked time.Time
}

func (c *steadyClock) read(now time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	elapsed := max(now.Sub(c.asked), 0)
	wall := now.Round(0)
	if ahead := c.told.Add(elapsed); !c.asked.IsZero() && ahead.Sub(wall) > time.Second {
		wall = ahead
	}
	c.told, c.asked = wall, now
	return wall
}
