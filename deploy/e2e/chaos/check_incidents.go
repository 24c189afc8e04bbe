package chaos

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func (v *verdict) checkIncidents() {
	workloads := map[string]*workloadRecord{}
	for _, w := range v.did.workloads {
		workloads[w.uid] = w
	}
	openByPath := map[string]string{}
	for _, message := range v.got.stream {
		incident := message.Event.Incident
		if !v.checkOrder(message) || incident == nil {
			continue
		}
		v.history(incident.ID).latest = incident
		switch path := incident.Path(); message.Event.Type {
		case event.TypeOpened:
			if other := openByPath[path]; other != "" {
				v.violate(openedOnce, "message %d: %s opens %s while %s is open", message.Sequence, path, incident.ID, other)
			}
			openByPath[path] = incident.ID
		case event.TypeResolved:
			delete(openByPath, path)
			v.checkResolution(message, workloads[incident.Workload.UID])
		}
	}
	for id, h := range v.incidents {
		switch {
		case h.latest == nil:
			v.pending(openedOnce, "%s has crashes in %s, which never opened", h.crashes[0].Path(), id)
			continue
		case h.latest.Cause == event.MonitorBlind:
			v.counts.blind++
		case len(h.crashes) == 0:
			v.pending(openedOnce, "%s opened %s with no crash: %s", h.latest.Path(), id, h.latest.Summary)
		}
		if h.latest.State != event.Resolved {
			v.pending(noneLeftOpen, "%s %s", h.latest.Path(), id)
		}
	}
}

// checkOrder reports whether the message may follow those before it in its incident.
func (v *verdict) checkOrder(message harness.Published) bool {
	e := message.Event
	var latest *event.Incident
	if h := v.incidents[e.IncidentID()]; h != nil {
		latest = h.latest
	}
	switch {
	case e.Type == event.TypeOpened && latest != nil:
		v.violate(openedOnce, "message %d: %s opens %s again", message.Sequence, latest.Path(), latest.ID)
	case latest != nil && latest.State == event.Resolved:
		v.violate(inOrder, "message %d: %s of %s follows its end", message.Sequence, e.Type.Kind(), latest.ID)
	case e.Incident == nil:
		return true
	case latest == nil && (e.Type != event.TypeOpened || e.Incident.Version != 1):
		v.violate(inOrder, "message %d: %s begins with %s, version %d", message.Sequence, e.Incident.ID, e.Type.Kind(), e.Incident.Version)
		return true
	case latest != nil && e.Incident.Version != latest.Version+1:
		v.violate(inOrder, "message %d: version %d of %s follows %d", message.Sequence, e.Incident.Version, latest.ID, latest.Version)
		return true
	default:
		return true
	}
	return false
}

// leastWell is how long a workload must truly have been well. It is less than recoverAfter by what a watch may lag.
const leastWell = recoverAfter / 2

func (v *verdict) checkResolution(message harness.Published, w *workloadRecord) {
	incident, at := message.Event.Incident, message.At
	lastEnd := v.history(incident.ID).lastEnd
	if w == nil || lastEnd == nil {
		return // MonitorBlind, or one that is reported for having no crash.
	}
	var earned bool
	switch incident.Resolution {
	case event.Deleted:
		v.counts.deleted++
		earned = !w.deletedAt.IsZero() && w.deletedAt.Before(at)
	case event.Recovered:
		v.counts.recovered++
		earned = slices.ContainsFunc(w.well, func(s span) bool { return !s.from.Before(lastEnd.write.from) && s.lengthBy(at) >= leastWell })
	}
	if !earned {
		v.violate(resolvedTruly, "message %d: %s is %s at %s; last crash %s, well %s",
			message.Sequence, incident.Path(), incident.Resolution, at.Format(clock), lastEnd.write.to.Format(clock), w.well)
	}
}

func (s span) lengthBy(at time.Time) time.Duration {
	if !s.to.IsZero() && s.to.Before(at) {
		at = s.to
	}
	return at.Sub(s.from)
}
