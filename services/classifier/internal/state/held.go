package state

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// maxHeldCrashes bounds a workload's record, which is written again at each change. Past it the oldest goes without its log.
const maxHeldCrashes = 32

// HeldCrashes is a workload's crash events that have yet to go out, oldest first. The first waits for its log,
// and the others wait behind it so that none overtakes another.
type HeldCrashes struct {
	// Until is one deadline for all. The incident's events wait too, and a deadline for each would let a storm hold those for ever.
	Until   time.Time   `json:"until,omitzero"`
	Crashes []HeldCrash `json:"crashes,omitempty"`
}

// HeldCrash is a crash event that lacks only its line of the log.
type HeldCrash struct {
	Event event.Event `json:"event"`
	// Log is what is known so far, which may be from the termination message.
	Log        crashlog.RootError `json:"log,omitzero"`
	LogPending bool               `json:"logPending,omitempty"`
}

// Add puts a crash last. The deadline counts only if none waits yet.
func (h *HeldCrashes) Add(crash HeldCrash, deadline time.Time) {
	if len(h.Crashes) == 0 {
		h.Until = deadline
	}
	h.Crashes = append(h.Crashes, crash)
}

// Release returns the events that wait no longer, in order.
func (h *HeldCrashes) Release(now time.Time) (released []event.Event) {
	for len(h.Crashes) > 0 && (!h.Crashes[0].LogPending || !now.Before(h.Until) || len(h.Crashes) > maxHeldCrashes) {
		e, crash := h.Crashes[0].Event, *h.Crashes[0].Event.Crash
		crash.LogLine, e.Crash = h.Crashes[0].Log.Line, &crash
		released, h.Crashes = append(released, e), h.Crashes[1:]
	}
	if len(h.Crashes) == 0 {
		*h = HeldCrashes{}
	}
	return released
}

// Drop forgets a crash whose event has been published.
func (h *HeldCrashes) Drop(eventID string) {
	h.Crashes = slices.DeleteFunc(h.Crashes, func(c HeldCrash) bool { return c.Event.ID == eventID })
}

// TakeCrashLog gives a log to the crash event that waits for it, and returns its workload. That is nil if none waits.
func (mem *Memory) TakeCrashLog(cluster string, log *snapshot.Log) *Workload {
	p := mem.Pod(cluster, log.PodUID)
	if p == nil || log.Running {
		return nil
	}
	for i := range p.Workload.Held.Crashes {
		held := &p.Workload.Held.Crashes[i]
		if c := held.Event.Crash; held.LogPending && c.PodUID == log.PodUID && c.Container == log.Container && c.ContainerID == log.ContainerID {
			held.Log, held.LogPending = moreTelling(held.Log, log.Text), false
			return p.Workload
		}
	}
	return nil
}
