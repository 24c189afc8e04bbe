// Package timeline says when ticks are due, and walks a recording in its own time.
package timeline

import (
	"slices"
	"time"
)

// The pace of ticks, and how long a pod waits for an owner that it overtook.
const (
	TickEvery    = 5 * time.Second
	TickAfterEnd = 3 * time.Second
	OwnerWait    = 3 * time.Second

	// endGrain lets the ends of a storm share their ticks.
	endGrain = 100 * time.Millisecond
)

// Every stands for all partitions.
const Every = -1

// Tick is one that is due.
type Tick struct {
	At        time.Time
	Partition int
}

// Ticks schedules the ticks of one source.
type Ticks struct {
	periodic time.Time
	// afterEnds is in order of time.
	afterEnds []Tick
}

// NewTicks counts from start.
func NewTicks(start time.Time) *Ticks { return &Ticks{periodic: start.Add(TickEvery)} }

// Ended asks for a tick on the partition once an end at that time has waited long enough. Times must not decrease.
func (t *Ticks) Ended(partition int, at time.Time) {
	tick := Tick{at.Add(TickAfterEnd + endGrain - 1).Truncate(endGrain), partition}
	for _, queued := range slices.Backward(t.afterEnds) {
		if queued.At.Before(tick.At) {
			break
		}
		if queued.Partition == partition {
			return
		}
	}
	t.afterEnds = append(t.afterEnds, tick)
}

// Next returns the earliest tick that is still to come.
func (t *Ticks) Next() Tick {
	if len(t.afterEnds) > 0 && t.afterEnds[0].At.Before(t.periodic) {
		return t.afterEnds[0]
	}
	return Tick{t.periodic, Every}
}

// Done drops the tick that Next returned. If that was for every partition, the next such is due at following.
func (t *Ticks) Done(following time.Time) {
	if t.Next().Partition == Every {
		t.periodic = following
	} else {
		t.afterEnds = t.afterEnds[1:]
	}
}

// Hasten returns to the usual pace, if the next periodic tick is farther off than that.
func (t *Ticks) Hasten(now time.Time) {
	if usual := now.Add(TickEvery); usual.Before(t.periodic) {
		t.periodic = usual
	}
}
