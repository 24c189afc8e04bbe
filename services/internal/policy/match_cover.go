package policy

import (
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// failure is the smallest thing that a mute can name: one cause, in one container or none, in pods with the same labels.
type failure struct {
	labels    map[string]string
	cause     event.Cause
	container string
	// reason is that of its pods' diagnosis, and explained says that the diagnosis is sure to be about this failure.
	reason    event.Reason
	explained bool
}

// failuresOf returns at least one.
func failuresOf(e event.Event) []failure {
	switch in := e.Incident; {
	case e.Crash != nil:
		return []failure{{labels: e.Crash.Labels, cause: e.Crash.Cause, container: e.Crash.Container}}
	case in == nil:
		return []failure{{}}
	case len(in.Parts) == 0:
		return failuresIn(event.Part{Labels: in.Labels, Cause: in.Cause, Causes: in.Causes, Failures: in.Failures, Diagnosis: in.Diagnosis})
	}
	var all []failure
	for _, part := range e.Incident.Parts {
		all = append(all, failuresIn(part)...)
	}
	return all
}

func failuresIn(part event.Part) (all []failure) {
	for _, f := range part.Failures {
		if f.Cause == "" {
			f.Cause = part.Cause
		}
		if !slices.ContainsFunc(all, func(old failure) bool { return old.cause == f.Cause && old.container == f.Container }) {
			all = append(all, failure{labels: part.Labels, cause: f.Cause, container: f.Container})
		}
	}
	for _, cause := range append([]event.Cause{part.Cause}, part.Causes...) {
		if !slices.ContainsFunc(all, func(old failure) bool { return old.cause == cause }) {
			all = append(all, failure{labels: part.Labels, cause: cause})
		}
	}
	if part.Diagnosis != nil {
		// Pods have one diagnosis, which does not say of which container.
		oneContainer := len(containersOf(all)) <= 1
		for i := range all {
			all[i].reason, all[i].explained = part.Diagnosis.Reason, oneContainer && diagnosable(all[i].cause)
		}
	}
	return all
}

// diagnosable is false for the causes that no diagnosis is about, and that leave an earlier one standing.
func diagnosable(cause event.Cause) bool {
	return cause != event.StuckTerminating && cause != event.WarningPersisted && slices.Contains(event.Causes(), cause)
}

// Concerns reports whether the event's workload and severity are selected, whatever failed in it.
func (m *Matcher) Concerns(e event.Event) bool {
	about := e.About()
	return m.Reaches(about.Cluster, about.Namespace) && m.isWorkload(about) && m.isSevere(e)
}

func (m *Matcher) covers(f failure) bool {
	return m.isCause(f.cause) && m.anyName(m.Containers, f.container) && m.selects(f.labels) &&
		(len(m.Reasons) == 0 || f.explained && m.isReason(f.reason))
}

// Covering says whether silences and excludes mute an event. They do only if each cause, in each container and in each
// of an incident's parts, is covered by one of them. It returns the indexes of those that are the first to cover something.
func Covering(mutes []*Matcher, e event.Event) (used []int, muted bool) {
	var left []failure
	for i, m := range mutes {
		if !m.Concerns(e) {
			continue
		}
		if left == nil {
			left = failuresOf(e)
		}
		before := len(left)
		if left = slices.DeleteFunc(left, m.covers); len(left) < before {
			used = append(used, i)
		}
		if len(left) == 0 {
			return used, true
		}
	}
	return used, false
}

// Route says which events a sink gets.
type Route struct {
	Match   Match  `json:"match"`
	Exclude *Match `json:"exclude,omitempty"`
}

// Filter is a Route that is ready for many events.
type Filter struct {
	// Exclude is nil when nothing is excluded.
	Match, Exclude *Matcher
}

// Compile prepares the route.
func (r Route) Compile() Filter {
	f := Filter{Match: r.Match.Compile()}
	if r.Exclude != nil {
		f.Exclude = r.Exclude.Compile()
	}
	return f
}

// Select returns as much of the event as the sink may see, and why it does not get it, if it does not.
func (f Filter) Select(e event.Event) (view event.Event, why string) {
	view, why = f.Match.Select(e)
	excluded := false
	if f.Exclude != nil {
		_, excluded = Covering([]*Matcher{f.Exclude}, view)
	}
	// An exclude that names labels keeps those pods' evidence from the sink, as a match does that leaves them out.
	if f.Exclude != nil && f.Exclude.Labels != "" && f.Exclude.Concerns(e) {
		if excluded {
			view = WithoutPods(e)
		} else if rest, hid := f.withoutExcludedParts(e); hid {
			view, why = f.Match.Select(rest)
		}
	}
	switch {
	case why != "":
		return view, "match: " + why
	case excluded:
		return view, "exclude: " + f.Exclude.String()
	}
	return view, ""
}

func (f Filter) withoutExcludedParts(e event.Event) (rest event.Event, hid bool) {
	if e.Incident == nil {
		return e, false
	}
	kept := slices.DeleteFunc(slices.Clone(e.Incident.Parts), func(part event.Part) bool {
		return !slices.ContainsFunc(failuresIn(part), func(one failure) bool { return !f.Exclude.covers(one) })
	})
	if hid = len(kept) < len(e.Incident.Parts); hid {
		e.Incident = e.Incident.Of(kept)
	}
	return e, hid
}
