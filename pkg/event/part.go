package event

import (
	"cmp"
	"maps"
	"slices"
)

// Part is what one incident says of those of its pods that had the same labels when they failed.
// Its fields mean what the incident's do, and hold nothing that came from a pod with other labels.
type Part struct {
	Labels         map[string]string `json:"labels,omitempty"`
	Cause          Cause             `json:"cause"`
	Causes         []Cause           `json:"causes"`
	Latest         Latest            `json:"latest,omitzero"`
	Summary        string            `json:"summary"`
	CrashCount     int               `json:"crashCount"`
	MissedRestarts int               `json:"missedRestarts,omitempty"`
	Examples       []string          `json:"examples,omitempty"`
	Failures       []Failure         `json:"failures,omitempty"`
	Evidence       Evidence          `json:"evidence"`
	Diagnosis      *Diagnosis        `json:"diagnosis,omitempty"`
	Notes          []Note            `json:"notes,omitempty"`
}

// Where returns the event as someone may see it who sees only the pods whose labels satisfy selects.
// It is false if that leaves nothing. If it leaves everything, the event is returned as it is.
func (e Event) Where(selects func(labels map[string]string) bool) (Event, bool) {
	if e.Incident == nil {
		return e, selects(e.About().Labels)
	}
	var ok bool
	e.Incident, ok = e.Incident.Where(selects)
	return e, ok
}

// Where is [Event.Where] for an incident. It never changes the incident, and returns the same pointer if it hides nothing.
func (inc *Incident) Where(selects func(labels map[string]string) bool) (*Incident, bool) {
	if len(inc.Parts) == 0 {
		return inc, selects(inc.Labels)
	}
	parts := slices.DeleteFunc(slices.Clone(inc.Parts), func(p Part) bool { return !selects(p.Labels) })
	if len(parts) == 0 || len(parts) == len(inc.Parts) {
		return inc, len(parts) > 0
	}
	return inc.Of(parts), true
}

// The most that an incident lists.
const (
	maxExamples = 5
	maxNotes    = 20
)

// Of returns a copy of the incident that tells of those parts and no other. With none, it has no text from any pod.
// It is told by the part that failed last, and has the labels that all of them share.
func (inc *Incident) Of(parts []Part) *Incident {
	view := *inc
	view.Labels, view.Summary, view.Evidence, view.CrashCount = nil, "", Evidence{}, 0
	view.Pods.Examples, view.Failures, view.Notes, view.Parts, view.Diagnosis = nil, nil, nil, nil, nil
	view.Latest, view.MissedRestarts = Latest{}, 0
	if len(parts) == 0 {
		view.CausedBy = nil
		return &view
	}
	byCause := func(a, b Part) int { return slices.Index(inc.Causes, a.Cause) - slices.Index(inc.Causes, b.Cause) }
	lead := slices.MinFunc(parts, func(a, b Part) int { return cmp.Or(b.Latest.ObservedAt.Compare(a.Latest.ObservedAt), byCause(a, b)) })
	view.Labels, view.Cause = maps.Clone(lead.Labels), slices.MinFunc(parts, byCause).Cause
	view.Latest, view.Summary, view.Evidence, view.Diagnosis = lead.Latest, lead.Summary, lead.Evidence, lead.Diagnosis
	view.Causes = slices.DeleteFunc(slices.Clone(inc.Causes), func(c Cause) bool {
		return !slices.ContainsFunc(parts, func(p Part) bool { return slices.Contains(p.Causes, c) })
	})
	if !slices.Contains(view.Causes, NodeLost) {
		view.CausedBy = nil
	}
	for _, p := range parts {
		maps.DeleteFunc(view.Labels, func(key, value string) bool {
			other, has := p.Labels[key]
			return !has || other != value
		})
		view.CrashCount += p.CrashCount
		view.MissedRestarts += p.MissedRestarts
		for _, f := range p.Failures {
			// A failure of the workload itself is in several parts.
			same := func(old Failure) bool { return old.Pod == "" && old.Cause == f.Cause && old.Container == f.Container }
			if f.Pod != "" || !slices.ContainsFunc(view.Failures, same) {
				view.Failures = append(view.Failures, f)
			}
		}
		view.Pods.Examples = appendNew(view.Pods.Examples, p.Examples)
		view.Notes = appendNew(view.Notes, p.Notes)
	}
	if len(parts) > 1 {
		view.Parts = parts
		slices.SortStableFunc(view.Notes, func(a, b Note) int { return a.At.Compare(b.At) })
	}
	view.Notes = view.Notes[max(0, len(view.Notes)-maxNotes):]
	view.Pods.Examples = view.Pods.Examples[:min(len(view.Pods.Examples), maxExamples)]
	return &view
}

// appendNew appends the items that the list did not have before.
func appendNew[T comparable](list, more []T) []T {
	had := len(list)
	for _, item := range more {
		if !slices.Contains(list[:had], item) {
			list = append(list, item)
		}
	}
	return list
}
