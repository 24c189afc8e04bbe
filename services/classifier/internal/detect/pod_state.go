package detect

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// PodState is a state of a pod that becomes a finding if it lasts.
type PodState struct {
	Finding
	After time.Duration
	// Usual is true for what every pod passes through as it starts or stops.
	Usual bool
	// episode restarts the timer when it changes.
	episode string
	// since is the object's own word for when it began, which only a first sight relies on.
	since time.Time
}

// newPodState makes a state of one container, or with none of the pod as a whole.
func newPodState(cause event.Cause, p *state.Pod, c *snapshot.Container, since time.Time, after time.Duration, message string) PodState {
	s := PodState{Finding: Finding{Cause: cause, Pod: p, Facts: containerFacts(incident.PodStuck, p.Snapshot, c)}, since: since, After: after}
	if s.Facts.Message = message; c != nil {
		s.Container = c.Name
	}
	return s
}

// Timer returns the pod's timer for the state, and whether that starts only now.
func (s *PodState) Timer(in Input) (t state.Timer, started bool) {
	p, w := s.Pod, s.Pod.Workload
	key := string(s.Cause) + "/" + s.Container + "/" + s.episode
	same := func(t state.Timer) bool { return t.Key == key }
	if i := slices.IndexFunc(p.Timers, same); i >= 0 {
		return p.Timers[i], false
	}
	since := instant.Latest(s.since, p.Created)
	t = state.Timer{
		Key: key, Since: state.Began(in.Now, p.FirstSight && !w.Source.Rebuilt, since),
		Trigger: p.UID + "/" + key + "/" + strconv.FormatUint(p.Snapshot.ResourceVersion, 10) + "/" + strconv.FormatInt(s.since.Unix(), 10),
	}
	if since.IsZero() && in.Lookback != nil && !s.Usual {
		t.Since = in.Now.Add(-s.After) // A dump with no times gets no second look.
	}
	return t, true
}

// Began is when the state began for the workload, which counts the pods that were deleted in it. Any pod may be replaced
// once while it starts, so a usual state counts them only when that keeps happening.
func (s *PodState) Began(t state.Timer) time.Time {
	p, w := s.Pod, s.Pod.Workload
	if p.WasReady || !p.Is(state.IsLive) || s.Usual && w.HandoverRounds < 2 {
		return t.Since
	}
	if t.Since.Sub(w.HandoverAt) >= state.HandoverGap {
		// The obstacle may have gone in so long a pause, so the pod must show it for a part of the wait itself.
		return instant.Latest(w.Inherited(t), t.Since.Add(-s.After*2/3))
	}
	return w.Inherited(t)
}

// PodStates returns the states that a pod is in, by the snapshot that its record holds.
func PodStates(in Input, p *state.Pod) []PodState {
	f := p.Snapshot
	switch {
	case p.Is(state.IsStranded | state.IsOnDownNode), f.Node.Down:
		return nil // The node's incident covers it, and timers start afresh when the node returns.
	case !f.DeleteBy.IsZero():
		s := newPodState(event.StuckTerminating, p, nil, f.DeleteBy.Add(-f.DeleteGrace), f.DeleteGrace+in.Limits.TerminatingAfter, p.WarningText("", "FailedKillPod"))
		s.Usual, s.Facts.WaitsFor = true, f.Finalizers
		return []PodState{s}
	case f.Terminal() || p.Termination != nil:
		return nil
	case f.Unscheduled != nil && f.Unscheduled.Reason == "SchedulingGated":
		return nil
	case f.Unscheduled != nil && f.Node.Name == "":
		return []PodState{newPodState(event.Unschedulable, p, nil, f.Unscheduled.Since, in.Limits.UnschedulableAfter, f.Unscheduled.Message)}
	case f.Node.Name == "" && f.Phase == "Pending" && !slices.ContainsFunc(f.Containers, hasStatus):
		return unanswered(in, p)
	}
	found := append(waitingContainers(in, p), blockedSandbox(in, p)...)
	if len(found) == 0 {
		found = notBackAfterRestart(in, p)
	}
	if len(found) > 0 || p.Is(state.IsReady) {
		return found
	}
	found = slices.Concat(unready(in, p), notStarted(in, p), notRestarted(in, p))
	if warned := persistentWarning(in, p.Warnings, f.Ready.Since); warned != nil && p.LastCrash() == nil {
		s := newPodState(event.WarningPersisted, p, nil, warned.First, 0, warned.Message)
		s.episode, s.Facts.Reason = warned.Reason, warned.Reason
		found = append(found, s)
	}
	return found
}

// unready suspects a pod whose containers all run while it is not ready.
func unready(in Input, p *state.Pod) []PodState {
	f := p.Snapshot
	if len(f.Containers) == 0 {
		return nil
	}
	var first *snapshot.Container
	since, wasReady, delay, runs := f.Ready.Since, true, time.Duration(0), uint64(0)
	for i := range f.Containers {
		c := &f.Containers[i]
		if c.Role == snapshot.Init {
			continue
		}
		if !c.Running {
			return nil
		}
		m := p.Container(c.Name)
		runs, since = runs^state.Hash(m.Run.ID), instant.Latest(since, c.StartedAt)
		if !c.Ready {
			first, wasReady, delay = cmp.Or(first, c), wasReady && m.Run.WasReady, max(delay, c.ProbeDelay)
		}
	}
	s := newPodState(event.ReadinessProbeFailed, p, first, since, in.Limits.UnreadyAfter, "")
	if s.episode = strconv.FormatUint(runs, 16); first != nil {
		s.Facts.Probe, s.Facts.Message = first.Readiness, p.ProbeOutput(first.Name, "Readiness")
	} else {
		wasReady, s.Facts.WaitsFor = p.WasReady, f.ClosedGates
	}
	if !wasReady {
		s.After, s.Usual = delay+in.Limits.NeverReadyAfter, true
	} else if after := flapsAfter(in, p); after < s.After {
		s.After, s.Facts.Symptom = after, incident.Flapping
	}
	return []PodState{s}
}
