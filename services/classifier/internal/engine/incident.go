package engine

import (
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

// raisePod puts a pod's failure into its workload's incident, and reports whether it counts.
func (e *Engine) raisePod(p *state.Pod, f *incident.Failure) bool {
	w := p.Workload
	if why, until := detect.Ignored(e.step.ForPod(p), p, f.Cause); why != "" {
		recheckPod(p, until)
		e.mem.AddVerdict(w, e.step.Now, record.Verdict{Pod: p.Name, Container: f.Container, Seen: f.Summary, Rule: why})
		return false
	}
	f.Pod, f.PodUID, f.InstanceIndex = p.Name, p.UID, p.Index
	f.Revision, f.PodCreated = p.Revision, p.Created
	f.Events = p.Evidence(f.Container)
	f.Labels, f.FirstSight = p.LabelsFor(f), p.FirstSight
	if !e.raise(w, f) {
		return false
	}
	detect.NoteRaised(p, f)
	if p.Labels = f.Labels; p.Incident != w.Open.ID {
		p.Incident, p.Crashes = w.Open.ID, nil
	}
	return true
}

// raise enters a failure in the workload's incident, opening one if need be, and reports whether it counts.
// Raising the same failure again changes nothing.
func (e *Engine) raise(w *state.Workload, f *incident.Failure) bool {
	in := e.step.For(w)
	e.touch(w)
	switch by := detect.IgnoredBy(in, w, f.Cause); {
	case by != "" && f.Pod == "":
		e.mem.AddVerdict(w, e.step.Now, record.Verdict{Seen: f.Summary, Rule: "ignored by " + by})
		return false
	case w.ScaledAway() && f.Cause != event.StuckTerminating && w.Ref.Kind != state.KindNode:
		return false
	case f.Pod == "":
		f.Labels = w.Labels
	}
	opens := w.Open == nil
	if opens {
		w.OpenIncident(f, e.step.Now, in.Limits)
		w.Open.Preexisting = e.step.FirstList
	}
	if w.Open.MustPublishBefore(f) {
		grade(in, w)
		e.announce(w)
	}
	relapsed := w.Open.Phase() == incident.Recovering
	parts, listed := w.Open.Fail(f, e.step.Now, func() []string { return explain.Commands(w, f) })
	diagnoseFailure(in, w, f, parts)
	failRevision(in, w, f, parts)
	for _, pt := range parts {
		if relapsed {
			pt.Note(e.step.Now, explain.FailingAgain(f))
		} else if opens && w.Open.Recurring {
			pt.Note(e.step.Now, explain.Recurring(w.Open.Rhythm.Returns))
		}
	}
	if listed && !f.Crashed {
		e.mem.AddVerdict(w, e.step.Now, record.Verdict{Pod: f.Pod, Container: f.Container, Seen: f.Summary, Rule: "it has lasted long enough", Cause: f.Cause})
	}
	return true
}

// advanceIncident brings the open incident up to date with its workload, emits what it has to say, and resolves it if it is over.
func (e *Engine) advanceIncident(w *state.Workload) {
	in := e.step.For(w)
	inc := w.Open
	grade(in, w)
	listAnnotationProblems(in, w)
	inc.KeepTime(e.step.Now, in.Limits)
	if at := inc.OutlastsAt(); !at.IsZero() && awaitWorkload(w, at) {
		inc.Outlast(detect.Impact(w))
		for i := range inc.ByLabels {
			inc.ByLabels[i].Note(e.step.Now, explain.Outlasts)
		}
	}
	if held := recheckWorkload(w, inc.Release(e.step.Now)); !held && len(w.Held.Crashes) == 0 {
		reviewRollout(in, w) // Not before, since the log may point elsewhere.
		e.announce(w)
	}

	h := detect.Recovery(in, w)
	recheckWorkload(w, h.Recheck)
	if h.Unwell {
		inc.Relapse()
	} else if h.Well && awaitWorkload(w, inc.Recover(e.step.Now, in.Limits)) && w.Count.Suspect == 0 {
		if h.Ended = event.Recovered; h.Excused {
			h.Ended = event.Ignored
		}
	}
	inc.KeepTime(e.step.Now, in.Limits)
	if h.Ended != "" && e.options.Lookback == nil {
		e.resolve(w, h.Ended)
		return
	}
	recheckWorkload(w, inc.OutlastsAt())
	if due, at := inc.Relist(e.step.Now); !recheckWorkload(w, at) && due {
		e.relisted = append(e.relisted, w)
	}
}

// grade brings the incident's counts and severity up to date.
func grade(in detect.Input, w *state.Workload) {
	w.Open.Workload, w.Open.Owners = w.Ref, w.Owners
	w.Open.Grade(detect.Impact(w), in.Now, in.Limits)
}

// announce emits opened, or updated if there is news.
func (e *Engine) announce(w *state.Workload) {
	if kind, due := w.Open.DueEvent(); due {
		flushCrashes(e, w)
		e.emit(incidentEvent(w, w.Open.Publish(e.step.Now), kind, e.step.Now))
	}
}

// resolve ends the open incident. One that was still held is announced first.
func (e *Engine) resolve(w *state.Workload, how event.Resolution) {
	inc := w.Open
	flushCrashes(e, w)
	if inc.Version == 0 {
		grade(e.step.For(w), w)
		e.announce(w)
	}
	inc.Resolve(how, e.step.Now)
	e.emit(incidentEvent(w, inc.Publish(e.step.Now), event.TypeResolved, inc.ResolvedAt))
	e.mem.Resolved(w)
}

// incidentEvent makes an event of parts of the workload's incident, with each command in the source's context.
func incidentEvent(w *state.Workload, parts []event.Part, kind event.Type, at time.Time) event.Event {
	for i := range parts {
		parts[i].Evidence = explain.Published(parts[i].Evidence, w.Source.Context)
	}
	return event.Event{ID: w.Open.ID + "-" + strconv.Itoa(w.Open.Version), Type: kind, Time: at, Incident: w.Open.Of(parts)}
}

// currentEvent is the open incident as it stands, under the version that was last published.
func currentEvent(w *state.Workload, kind event.Type, at time.Time) event.Event {
	return incidentEvent(w, w.Open.CurrentParts(), kind, at)
}
