package engine

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func (e *Engine) observePod(src *state.Source, s *snapshot.Snapshot, fresh bool) {
	f := s.Pod
	p := e.mem.Pod(src.Cluster, f.UID)
	if p != nil && fresh && !s.Deleted && p.Outranks(f, src.Now) {
		p.Seen, fresh = s.Position, false
	}
	if p == nil || fresh {
		var w *state.Workload
		w, f = e.mem.WorkloadOf(src, p, f)
		p = e.mem.PodRecord(w, f.UID, f.Name, src.Now)
		if p.Workload != w {
			e.touch(p.Workload)
			p.Set(state.IsFailed, false)
			p.Join(w)
		}
		w.LearnFromPod(f)
	}
	if p.Updated.IsZero() {
		p.Introduce(src, f, s.Listed)
	}
	if !fresh {
		detect.CollectEnds(e.step.ForPod(p), p, f, false)
		if p.Snapshot == nil && p.HasPending() {
			e.reviewContainerEnds(p, f, true)
		}
		if p.AwaitsList() {
			e.mem.SavePod(p)
		} else {
			e.reviewPod(p)
		}
		return
	}

	known := !p.Updated.IsZero() && p.Own.Equal(f.Annotations.Where(state.OnPod))
	p.Update(f, s.Position, src.Now)
	defer p.DropInventory()
	in := e.step.ForPod(p)
	if p.Own != nil && !known {
		notePodAnnotations(e.mem, in, p)
	}
	detect.CollectEnds(in, p, f, true)
	wasReady := p.Is(state.IsReady)
	p.UpdateStatus(s.Deleted, src.Now)
	detect.FollowReadiness(in, p, wasReady)
	if s.Deleted {
		p.Deleted = true
		e.mem.Tombstone(p, e.step.Now)
	} else {
		e.mem.SaveInventory(src.Cluster, p.UID, s.Pod.Listing())
	}
	if p.Deferred = p.AwaitsList() || s.Listed && !p.Well(); p.Deferred {
		e.mem.SavePod(p)
		e.touch(p.Workload)
		return
	}
	e.reviewPod(p)
}

// reviewPod runs every rule on a pod. With nothing new and no timer due, it changes nothing.
func (e *Engine) reviewPod(p *state.Pod) {
	w := p.Workload
	w.Source.Schedule.CancelPod(p)
	e.mem.SavePod(p)
	e.touch(w)
	if p.Deferred = p.AwaitsList(); p.Deferred {
		return
	}
	if p.Snapshot != nil {
		e.reviewContainerEnds(p, p.Snapshot, false)
	}
	e.reviewPodEnd(p)
	if p.Present {
		e.reviewPodState(p)
	}
	p.FirstSight = p.FirstSight && p.Updated.IsZero()
	switch {
	case p.HasPending():
	case !p.Present && awaitPod(p, p.Expires):
		e.mem.DropPod(p)
	case !p.Present:
		p.Snapshot, p.Warnings = nil, nil
	case p.Well() && !p.Is(state.IsFailing), p.EndJudged && len(p.Timers) == 0:
		p.Snapshot = nil
	}
}

// reviewPodEnd raises the end of a whole pod, once.
func (e *Engine) reviewPodEnd(p *state.Pod) {
	ended, ok := detect.PodEnd(e.step.ForPod(p), p)
	if !ok || recheckPod(p, ended.WaitUntil) {
		return
	}
	fail := ended.Crash
	if ended.Termination != nil {
		fail = explain.Failure(ended.Termination)
	}
	if ended.Clean {
		p.Workload.LearnSuccess(p, ended.At)
	} else if fail != nil && e.raisePod(p, fail) {
		p.Workload.Open.Fatal = true
		p.Set(state.IsFailed, p.Present)
	}
	p.EndJudged = true
}

// reviewPodState runs the timers of the states that a present pod is in, raises those that have lasted, and sets the rest of its flags.
func (e *Engine) reviewPodState(p *state.Pod) {
	var failing, stuck, excused bool
	w := p.Workload
	suspect, open := p.HasPending(), w.Open
	if p.Snapshot != nil {
		in := e.step.ForPod(p)
		failing, excused = e.reviewCrashed(in, p)
		var timers []state.Timer
		found := detect.PodStates(in, p)
		for i := range found {
			s := &found[i]
			t, started := s.Timer(in)
			began, ignored := s.Began(t), in.Tuning.Ignores(s.Cause) != nil
			timers = append(timers, t)
			noteWait(e.mem, in, s, began, started)
			if !awaitPod(p, began.Add(s.After)) {
				// Even a usual state holds a recovery back when it is what the workload failed of.
				suspect = suspect || p.Ignored == "" && !ignored && (!s.Usual || open != nil && p.Is(state.IsLive) && slices.Contains(open.Causes, s.Cause))
				continue
			}
			s.At, s.Trigger = began, t.Trigger
			fail := explain.Failure(&s.Finding)
			if fail.Observed = began.Add(s.After); e.raisePod(p, fail) {
				failing, stuck = true, stuck || s.Cause == event.StuckTerminating
			} else if ignored {
				excused = true
			}
		}
		p.Timers = timers
	}
	if proven := detect.ProvenAt(p); !proven.IsZero() && !awaitPod(p, proven) {
		suspect = true
	}
	recheckPod(p, p.PruneWarnings(e.step.Now))
	p.Set(state.IsFailing, failing)
	p.Set(state.IsSuspect, suspect)
	p.Set(state.IsStuck, stuck)
	p.Set(state.IsExcused, excused && !failing && p.Is(state.IsLive) && !p.Is(state.IsReady))
	p.Set(state.IsUnrecovered, w.Open != nil && p.Incident == w.Open.ID && p.Is(state.IsLive) && !p.Is(state.IsReady|state.IsOnDownNode|state.IsExcused) && p.Ignored == "")
}
