package detect

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// The rules here say only that a workload gets nowhere. They keep quiet while another cause says why.

// lastResort answers for a rule whose cause holds. If the open incident has that cause, or a better one, it only keeps
// the incident open. Otherwise it makes the finding.
func lastResort(in Input, w *state.Workload, r Result, cause event.Cause, find func() Finding) Result {
	if inc, count := w.Open, w.Count; inc != nil && IgnoredBy(in, w, cause) == "" && !allCausesIgnored(in, w) {
		explained := w.Failing || count.Failing+count.Unrecovered > 0 || w.LongRunning() && inc.Phase() != incident.Recovering
		if explained || slices.Contains(inc.Causes, cause) {
			r.Failing = true
			return r
		}
	}
	found := find()
	found.Cause = cause
	return r.with(found)
}

// rolloutStuck finds a Deployment whose controller says that its progress deadline has passed.
func rolloutStuck(in Input, w *state.Workload) (r Result) {
	if w.Spec == nil || w.Spec.PastDeadline == nil || w.Spec.Paused || w.ScaledAway() {
		return r
	}
	said := w.Spec.PastDeadline
	return lastResort(in, w, r, event.RolloutStuck, func() Finding {
		return Finding{
			Pod: oldestUnready(w), At: state.Began(in.Now, true, said.Since), Facts: workloadFacts(w, said.Reason, said.Message),
			Trigger: fmt.Sprint("deadline/", w.CurrentRevision(), "/", said.Since.Unix()),
		}
	})
}

// oldestUnready returns the pod of the current revision that has waited longest, or nil.
func oldestUnready(w *state.Workload) (oldest *state.Pod) {
	revision := w.CurrentRevision()
	for p := range w.Pods {
		if !p.Is(state.IsLive) || p.Is(state.IsReady) || p.Ignored != "" || revision != "" && p.Revision != revision {
			continue
		}
		if oldest == nil || p.Created.Before(oldest.Created) || p.Created.Equal(oldest.Created) && p.Name < oldest.Name {
			oldest = p
		}
	}
	return oldest
}

// staysDown finds a workload that has had no ready pod for most of a long time, while its pods come and go too fast
// for any of them to fail.
func staysDown(in Input, w *state.Workload) (r Result) {
	down := w.LongRunning() && w.Count.Ready == 0 && !w.ScaledAway() && w.Ref.Kind != state.KindNode && w.Count.Stranded == 0 &&
		w.Wanted() > 0 && (w.Spec != nil || w.Count.Live > 0)
	d := followDowntime(in, w, down)
	if !down || d.Spells < manySpells || !r.passed(w, d.Changed.Add(in.Limits.StartStuckAfter-d.Sum)) {
		return r
	}
	return lastResort(in, w, r, event.StartStuck, func() Finding {
		return Finding{At: d.Changed, Facts: workloadFacts(w, "", ""), Trigger: fmt.Sprint("down/", w.NewestPod.Unix())}
	})
}

// followDowntime keeps the workload's downtime, whose spells are the pods that are deleted while it runs.
func followDowntime(in Input, w *state.Workload, down bool) *state.Downtime {
	d := w.Downtime
	if d != nil {
		// Time in which nobody watched counts for neither side.
		if blind := w.Source.Blind; blind.Until.After(d.Changed) {
			before := max(blind.From.Sub(d.Changed), 0)
			if !d.Down {
				before = -before
			}
			d.Sum, d.Changed = d.Sum+before, blind.Until
		}
		watched := in.Now.Sub(d.Changed)
		switch {
		case !d.Down && watched >= d.Sum:
			d = nil
		case d.Down && !down:
			d.Sum, d.Changed, d.Down = min(d.Sum+watched, in.Limits.StartStuckAfter), in.Now, false
		case !d.Down && down:
			d.Sum, d.Changed, d.Down = d.Sum-watched, in.Now, true
		}
	}
	if d == nil && down {
		d = &state.Downtime{Began: in.Now, Changed: in.Now, Down: true}
	}
	w.Downtime = d
	return d
}

// neverCreated finds a controller that lacks pods and does not say why, as when it is not running or its Events cannot be seen.
func neverCreated(in Input, w *state.Workload) (r Result) {
	spec, count := w.Spec, w.Count
	holds := spec != nil && spec.Lacking && !spec.Paused && !spec.Created.IsZero() && !w.ScaledAway() && w.Since.Uncreated.IsZero()
	after, since := in.Limits.NeverReadyAfter, w.NewestPod
	switch {
	case !holds:
	case w.IsBatch() && spec.Running != nil && spec.Running.Created.After(w.NewestPod) && count.Live == 0:
		since = spec.Running.Created
	case !w.IsBatch() && count.Present == 0:
		since = instant.Latest(since, spec.Created)
	default:
		// A controller may pause between two pods, so this takes longer, and one look cannot tell.
		after, holds = in.Limits.StartStuckAfter, count.Live < w.Wanted() && in.Lookback == nil
	}
	switch clock := &w.Since.Lacking; {
	case !holds:
		*clock = time.Time{}
		return r
	case in.Lookback != nil:
		*clock = state.Began(in.Now, true, since)
	case clock.IsZero() || w.NewestPod.After(w.Since.LackingPod):
		*clock, w.Since.LackingPod = in.Now, w.NewestPod
	}
	if !r.passed(w, w.Since.Lacking.Add(after)) {
		return r
	}
	return lastResort(in, w, r, event.CreateFailed, func() Finding {
		return Finding{At: w.Since.Lacking, Facts: workloadFacts(w, "", ""), Trigger: fmt.Sprint("lacking/", since.Unix())}
	})
}
