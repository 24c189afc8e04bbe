package bus

import "time"

const (
	wayFor   = 10 * time.Millisecond
	wayEvery = 3 * wayFor
)

// GiveWay is for a reader of events that notifies nobody. An event wakes all readers at once, and on few cores
// they would delay the one that sends it to a sink. The zero value is ready for one goroutine to use.
type GiveWay struct{ last time.Time }

// Pause comes before the work on each message. It waits briefly, and only for the first after a lull,
// so a reader that is behind loses no time.
func (g *GiveWay) Pause() {
	if time.Since(g.last) > wayEvery {
		time.Sleep(wayFor)
	}
	g.last = time.Now()
}
