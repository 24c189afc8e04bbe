package detect

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

const (
	// manySpells is how often something must have gone down before that is a pattern.
	manySpells = 3
	// podUpWorth is how many seconds of being ready make up for one of not being so. A pod flaps if it is unready
	// for more than a fifth of the time.
	podUpWorth = 4
	// backOffReset is the length of a run after which the kubelet no longer takes an end for part of a loop.
	backOffReset = 10 * time.Minute
)

// flappingAfter is how much unready time short spells must add up to.
func flappingAfter(in Input) time.Duration { return 2 * in.Limits.UnreadyAfter }

// FollowReadiness keeps the downtime of a pod that has been ready. It is called after each fresh snapshot, with whether
// the pod was ready before that.
func FollowReadiness(in Input, p *state.Pod, wasReady bool) {
	d, ready := p.Downtime, p.Is(state.IsReady)
	switch {
	case !p.Is(state.IsLive) || p.Is(state.IsStranded|state.IsOnDownNode) || !p.Workload.LongRunning() && p.Snapshot.RestartPolicy != "Always":
		p.Downtime = nil
	case ready && d != nil && d.Down:
		// A longer spell is a failure by itself, and may hold time in which nobody watched.
		spell := min(in.Now.Sub(d.Changed), in.Limits.UnreadyAfter)
		d.Sum, d.Changed, d.Down = min(d.Sum+spell, flappingAfter(in)+in.Limits.UnreadyAfter), in.Now, false
	case ready || !wasReady:
	case d == nil || in.Now.Sub(d.Changed) >= backOffReset:
		p.Downtime = &state.Downtime{Changed: in.Now, Down: true, Spells: 1}
	default:
		up := in.Now.Sub(d.Changed)
		p.Downtime = &state.Downtime{Sum: max(d.Sum-up/podUpWorth, 0), Changed: in.Now, Down: true, Spells: d.Spells + 1, LastUp: up, Reported: d.Reported}
	}
}

// flapsAfter is how long the pod's present spell of being unready may last, given those before it.
func flapsAfter(in Input, p *state.Pod) time.Duration {
	if d := p.Downtime; d != nil && d.Spells >= manySpells {
		return min(max(flappingAfter(in)-d.Sum, 0), in.Limits.UnreadyAfter)
	}
	return in.Limits.UnreadyAfter
}

// NoteRaised marks a pod whose failure is that it comes and goes.
func NoteRaised(p *state.Pod, f *incident.Failure) {
	if p.Downtime != nil && (f.Cause == event.ExitLoop || f.Facts.Symptom == incident.Flapping) {
		p.Downtime.Reported = true
	}
}

// ProvenAt is when such a pod, being ready, will have stayed so clearly longer than it last did. Until then its workload
// has not recovered. It is zero for any other pod.
func ProvenAt(p *state.Pod) time.Time {
	if d := p.Downtime; d != nil && d.Reported && !d.Down {
		return d.Changed.Add(d.LastUp * 3 / 2)
	}
	return time.Time{}
}
