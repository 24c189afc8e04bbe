package bus

import "time"

// lull is how long there must have been no work for the next to give way.
const lull = 30 * time.Millisecond

// How long work gives way to a notification.
const (
	// ReaderWait is for a reader of events that notifies nobody.
	ReaderWait = 10 * time.Millisecond
	// ClassifierWait is shorter, since the next snapshot waits too.
	ClassifierWait = 2 * time.Millisecond
)

// GiveWay is for work that an event sets off and that notifies nobody. On few cores it would delay the reader that sends
// the event to a sink. The zero value is ready for one goroutine to use.
type GiveWay struct{ last time.Time }

// Pause comes before each piece of work. Only the first after a lull waits, so whoever is behind loses no time.
func (g *GiveWay) Pause(wait time.Duration) {
	if time.Since(g.last) > lull {
		time.Sleep(wait)
	}
	g.last = time.Now()
}
