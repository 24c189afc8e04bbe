package detect

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// PodOutcome is what became of a pod that has ended, or that the kubelet is ending.
type PodOutcome struct {
	At time.Time
	// Termination is set if the kubelet failed the pod, and else crash if a container's crash did. With neither, nothing counts.
	Termination *Finding
	Crash       *incident.Failure
	// Clean is true if nothing failed at all.
	Clean bool
	// WaitUntil is set, and nothing else, while the pod is too young to count.
	WaitUntil time.Time
}

// PodEnd is false for a pod that has not ended, and for one whose end has been judged: a failed pod may lie
// for weeks, and must not reopen anything.
func PodEnd(in Input, p *state.Pod) (PodOutcome, bool) {
	f := p.Snapshot
	d, terminal := p.TerminationIn(f), f != nil && f.Terminal()
	if p.EndJudged || d == nil && !terminal || terminal && p.HasPending() {
		return PodOutcome{}, false
	}
	ended, crash := PodOutcome{At: endedAt(p, d)}, p.LastCrash()
	switch grace := graceUntil(in, p); {
	case d == nil && crash == nil:
		ended.Clean = true
	case p.FirstSight && !podEndMatters(in, p, ended.At):
	case d == nil && (f.Phase == "Succeeded" && crash.Cause != event.OOMKilled || state.StopRequest(f) != ""):
	case d != nil && d.Cause == event.Rejected && (state.StopRequest(f) != "" || f.Node.Leaving && f.Node.Down):
	case Tolerated(p, f):
	case p.Present && !grace.IsZero():
		return PodOutcome{WaitUntil: grace}, true
	case d == nil:
		ended.Crash = crash
	default:
		ended.Termination = &Finding{
			Cause: d.Cause, Pod: p, At: ended.At, Trigger: p.UID + "/" + string(d.Cause), Labels: d.Labels,
			Facts: incident.Facts{Symptom: incident.PodTerminated, Reason: d.Reason, Message: d.Message},
		}
		if f != nil {
			ended.Termination.Facts.Node = f.Node.Name
		}
	}
	return ended, true
}

func endedAt(p *state.Pod, d *state.Termination) time.Time {
	at := p.Created
	if d != nil {
		at = instant.Latest(at, d.At)
	}
	if f := p.Snapshot; f != nil {
		at = instant.Latest(at, f.Ready.Since)
		for i := range f.Containers {
			if x := f.Containers[i].Ended; x != nil {
				at = instant.Latest(at, x.FinishedAt)
			}
		}
	}
	return at
}

// podEndMatters reports whether a pod that ended before we first looked is part of what is wrong now.
func podEndMatters(in Input, p *state.Pod, at time.Time) bool {
	w := p.Workload
	switch {
	case at.IsZero(), in.Lookback != nil && in.recent(at):
		return true
	case in.Now.Sub(at) >= in.Limits.ExpireAfter, w.Last != nil && !at.After(w.Last.At):
		return false
	case w.IsBatch():
		return !w.SucceededSince(p.Created)
	case !w.LongRunning():
		return true
	}
	return in.recent(at) || w.Count.Ready < w.Wanted()
}
