package engine

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// doom is a fault for which the kubelet ends, or never starts, a whole pod.
type doom struct {
	Cause   event.Cause `json:"cause"`
	Reason  string      `json:"reason,omitempty"`
	Message string      `json:"message,omitempty"`
	At      time.Time   `json:"at,omitzero"`
	// Labels are the pod's, if an Event told of it. A pod that was well has no other record of them.
	Labels map[string]string `json:"labels,omitempty"`
}

func endsWholePod(cause event.Cause) bool {
	return cause == event.Evicted || cause == event.DeadlineExceeded || cause == event.Rejected
}

// doomCause reads a pod's status reason, or the reason of a Warning Event on it.
func doomCause(reason string) event.Cause {
	switch reason {
	case "Evicted":
		return event.Evicted
	case "DeadlineExceeded":
		return event.DeadlineExceeded
	}
	return ""
}

func doomOf(f *snapshot.Pod) *doom {
	if f.Phase != "Failed" {
		return nil
	}
	switch f.Reason {
	case "", "NodeLost", "Shutdown", "NodeShutdown", "Terminated", "Preempting":
		return nil
	}
	cause := doomCause(f.Reason)
	if cause == "" {
		// The kubelet names every other failed pod after the admission check that refused it.
		cause = event.Rejected
	}
	return &doom{Cause: cause, Reason: f.Reason, Message: f.Message}
}

// doom prefers the Event, which comes seconds before the status, and for a pod that exits 0 is the only sign.
func (p *pod) doom(f *snapshot.Pod) *doom {
	if p.Doom != nil || f == nil {
		return p.Doom
	}
	return doomOf(f)
}

func diedAt(p *pod, d *doom) time.Time {
	at := p.Created
	if d != nil {
		at = latest(at, d.At)
	}
	if f := p.Facts; f != nil {
		at = latest(at, f.Ready.Since)
		for i := range f.Containers {
			if x := f.Containers[i].Ended; x != nil {
				at = latest(at, x.FinishedAt)
			}
		}
	}
	return at
}

// judgeDeath raises a pod's end once. Its remains may lie for weeks, and must not reopen anything.
func (e *Engine) judgeDeath(p *pod) {
	if p.Mourned {
		return
	}
	d := p.doom(p.Facts)
	ended := p.Facts != nil && p.Facts.Terminal()
	if d == nil && !ended || ended && p.hasPending() {
		return
	}
	at := diedAt(p, d)
	fail := p.lastCrash()
	if d != nil {
		fail = describeDoom(d)
		fail.At, fail.Trigger = at, p.UID+"/"+string(d.Cause)
	}
	switch {
	case fail == nil:
		p.workload.learnSuccess(p, at)
	case p.FirstSight && !e.deathMatters(p, at):
	case d == nil && (p.Facts.Phase == "Succeeded" && fail.Cause != event.OOMKilled || dismissal(p.Facts) != ""):
	case fail.Cause == event.Rejected && dismissal(p.Facts) != "":
	case p.Present && e.inGrace(p):
		return
	case e.raisePod(p, fail):
		p.workload.Open.Fatal = true
		p.set(isDead, p.Present)
	}
	p.Mourned = true
}

// lastCrash returns a copy of the crash from which one of the pod's containers has not come back.
func (p *pod) lastCrash() *failure {
	for _, m := range p.Containers {
		if m.Past != nil && m.Past.Down != nil {
			return new(*m.Past.Down)
		}
	}
	return nil
}

// deathMatters reports whether a pod that died before we first looked is part of what is wrong now.
func (e *Engine) deathMatters(p *pod, at time.Time) bool {
	w := p.workload
	switch {
	case at.IsZero(), e.options.Lookback != nil && e.recent(at):
		return true
	case e.step.now.Sub(at) >= e.limits().ExpireAfter, w.Last != nil && !at.After(w.Last.At):
		return false
	case w.isBatch():
		return !w.succeededSince(p.Created)
	case !w.longRunning():
		return true
	}
	return e.recent(at) || w.count.ready < w.wanted()
}
