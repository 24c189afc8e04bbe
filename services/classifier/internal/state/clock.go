package state

import (
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// clockSlack is how far a snapshot may lie behind the stream's time before its clock counts as set back.
const clockSlack = 5 * time.Second

// clockStep is a correction of a source's clock, which reads now after it.
type clockStep struct {
	by  time.Duration
	now time.Time
	// announced is true if the watcher reported it. Otherwise only a time in the future is known to be by the old clock:
	// the others may be from before the clock went wrong.
	announced bool
}

// timers moves the starts and ends of waits, so that each has as long to go as it had.
func (c clockStep) timers(times ...*time.Time) {
	for _, t := range times {
		if !t.IsZero() && (c.announced || t.After(c.now)) {
			*t = t.Add(c.by)
		}
	}
}

// dates moves the times that people are shown, if they lie in the future.
func (c clockStep) dates(times ...*time.Time) {
	for _, t := range times {
		if t.After(c.now) {
			if *t = t.Add(c.by); t.After(c.now) {
				*t = c.now
			}
		}
	}
}

// followClock keeps the source's time that of its watcher's clock when that is corrected.
func (mem *Memory) followClock(src *Source, s *snapshot.Snapshot) {
	if src.Now.IsZero() {
		return
	}
	// A step that came before our last snapshot does not show in the time since that.
	if jump := s.At.Sub(src.Now); s.Tick != nil && (jump-s.Tick.Stepped).Abs() < jump.Abs() {
		mem.stepClock(src, clockStep{by: s.Tick.Stepped, now: s.At.UTC(), announced: true})
	}
	if jump := s.At.Sub(src.Now); jump < -clockSlack {
		mem.stepClock(src, clockStep{by: jump, now: s.At.UTC()})
	}
}

func (mem *Memory) stepClock(src *Source, c clockStep) {
	c.timers(&src.Now, &src.Alive, &src.Listening, &src.Blind.From, &src.Blind.Until)
	c.dates(&src.FirstSeen, &src.Began)
	for i := range src.Unlisted {
		c.timers(&src.Unlisted[i].Since)
	}
	for _, w := range mem.WorkloadsOf(src) {
		mem.moveWorkload(w, c)
	}
	for _, n := range mem.Nodes {
		if n.Source == src {
			c.timers(&n.LostSince, &n.PlannedUntil)
			mem.SaveNode(n)
		}
	}
	mem.Hasten(src)
}

// Redate brings back a workload whose incident lies in the future, as one does that was adopted from events
// published under a clock that was ahead. It reports whether it had to.
func (mem *Memory) Redate(w *Workload, now time.Time) bool {
	var newest time.Time
	if w.Open != nil {
		newest = w.Open.OpenedAt
	} else if w.Last != nil {
		newest = w.Last.At
	}
	ahead := newest.After(now.Add(clockSlack))
	if ahead {
		mem.moveWorkload(w, clockStep{by: now.Sub(newest), now: now})
	}
	return ahead
}

func (mem *Memory) moveWorkload(w *Workload, c clockStep) {
	since := &w.Since
	c.timers(&w.Held.Until, &w.HandoverAt, &w.ShownAgain, &since.Unready, &since.Stranded, &since.Uncreated, &since.RunFailed, &since.Unattended)
	c.timers(&since.AtZero, &since.Lacking)
	if w.Downtime != nil {
		c.timers(&w.Downtime.Changed)
	}
	if runs := w.Runs; runs != nil {
		if runs.Missed.Before(runs.From) {
			runs.From = c.now // A schedule goes by the true time, and what was due in between was not watched.
		}
		if runs.UID != "" {
			runs.Skipped = max(runs.Skipped+c.by, 0)
			c.timers(&runs.Late)
		}
	}
	c.lists(w.Handover, w.Warnings)
	for i := range w.RuleMatches {
		c.timers(&w.RuleMatches[i].First, &w.RuleMatches[i].Last)
	}
	for i := range w.Verdicts {
		c.dates(&w.Verdicts[i].At)
		mem.saveVerdicts(w)
	}
	for i := range w.Trials {
		c.dates(&w.Trials[i].FirstSeen, &w.Trials[i].ReadySince)
	}
	if w.Last != nil {
		c.dates(&w.Last.At)
	}
	if w.Open != nil {
		w.Open.FollowClock(c.timers, c.dates)
	}
	for p := range w.Pods {
		c.timers(&p.Updated, &p.Expires, &p.Rebooted)
		c.lists(p.Timers, p.Warnings)
		if p.Downtime != nil {
			c.timers(&p.Downtime.Changed)
		}
		for _, m := range p.Containers {
			for i := 0; m.History != nil && i < len(m.History.Pending); i++ {
				c.timers(&m.History.Pending[i].Seen)
			}
			if m.History != nil && m.History.LastCrash != nil {
				c.dates(&m.History.LastCrash.Observed)
			}
		}
		mem.SavePod(p)
	}
	w.wakePods() // What they fail of is dated anew.
	mem.SaveWorkload(w)
}

func (c clockStep) lists(timers []Timer, warnings []Warning) {
	for i := range timers {
		c.timers(&timers[i].Since)
	}
	for i := range warnings {
		c.timers(&warnings[i].First, &warnings[i].Last)
	}
}
