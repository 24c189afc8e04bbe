package engine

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
func (e *Engine) followClock(src *source, s *snapshot.Snapshot) {
	if src.Now.IsZero() {
		return
	}
	// A step that came before our last snapshot does not show in the time since that.
	if jump := s.At.Sub(src.Now); s.Tick != nil && (jump-s.Tick.Stepped).Abs() < jump.Abs() {
		e.stepClock(src, clockStep{by: s.Tick.Stepped, now: s.At.UTC(), announced: true})
	}
	if jump := s.At.Sub(src.Now); jump < -clockSlack {
		e.stepClock(src, clockStep{by: jump, now: s.At.UTC()})
	}
}

func (e *Engine) stepClock(src *source, c clockStep) {
	c.timers(&src.Now, &src.Alive, &src.Listening)
	c.dates(&src.FirstSeen, &src.Began)
	for i := range src.Unlisted {
		c.timers(&src.Unlisted[i].Since)
	}
	for _, w := range e.workloads {
		if w.source == src {
			e.moveWorkload(w, c)
		}
	}
	for _, n := range e.nodes {
		if n.source == src {
			c.timers(&n.LostSince, &n.PlannedUntil)
			e.saveNode(n)
		}
	}
	src.agenda.hasten()
}

// redate brings back a workload whose incident lies in the future, as one does that was adopted from events
// published under a clock that was ahead. It reports whether it had to.
func (e *Engine) redate(w *workload) bool {
	var newest time.Time
	if w.Open != nil {
		newest = w.Open.OpenedAt
	} else if w.Last != nil {
		newest = w.Last.At
	}
	ahead := newest.After(e.step.now.Add(clockSlack))
	if ahead {
		e.moveWorkload(w, clockStep{by: e.step.now.Sub(newest), now: e.step.now})
	}
	return ahead
}

func (e *Engine) moveWorkload(w *workload, c clockStep) {
	since := &w.Since
	c.timers(&w.HandoverAt, &w.ShownAgain, &since.Unready, &since.Stranded, &since.Uncreated, &since.RunFailed, &since.Unattended)
	c.lists(w.Handover, w.Warnings)
	for i := range w.Alarms {
		c.timers(&w.Alarms[i].First, &w.Alarms[i].Last)
	}
	for i := range w.Verdicts {
		c.dates(&w.Verdicts[i].At)
		e.saveVerdicts(w)
	}
	if w.Last != nil {
		c.dates(&w.Last.At)
	}
	if w.Open != nil {
		c.incident(w.Open)
	}
	for p := range w.pods {
		c.timers(&p.Updated, &p.Expires, &p.Rebooted)
		c.lists(p.Timers, p.Warnings)
		for _, m := range p.Containers {
			for i := 0; m.Past != nil && i < len(m.Past.Pending); i++ {
				c.timers(&m.Past.Pending[i].Seen)
			}
		}
		e.savePod(p)
	}
	e.saveWorkload(w)
}

func (c clockStep) lists(timers []timer, warnings []warning) {
	for i := range timers {
		c.timers(&timers[i].Since)
	}
	for i := range warnings {
		c.timers(&warnings[i].First, &warnings[i].Last)
	}
}

func (c clockStep) incident(inc *incident) {
	c.timers(&inc.HoldUntil, &inc.WellSince, &inc.LastFailure, &inc.UpSince)
	c.dates(&inc.OpenedAt)
	for _, pt := range inc.ByLabels {
		for i := range pt.Notes {
			c.dates(&pt.Notes[i].At)
		}
		for i := range pt.Failures {
			if !pt.Failures[i].Crashed { // A crash is dated by its node.
				c.dates(&pt.Failures[i].At)
			}
		}
	}
}
