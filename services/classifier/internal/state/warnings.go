package state

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	rememberedWarnings = 8
	// WarningLife outlasts the longest back-off of a controller, 16m40s, so a Warning this old has stopped.
	WarningLife = 20 * time.Minute
	// SeriesSilence outlasts the 30 minutes between two writes of a series that goes on.
	SeriesSilence = 36 * time.Minute
	// seriesIdle is less than the 6 minutes without an occurrence after which a series is written for the last time.
	seriesIdle = 5 * time.Minute
)

// Warning is the Warning Events of one reason on one object.
type Warning struct {
	Reason    string `json:"reason"`
	Container string `json:"container,omitempty"`
	// Probe is "Liveness", "Readiness" or "Startup" for the reason Unhealthy.
	Probe      string `json:"probe,omitempty"`
	Message    string `json:"message,omitempty"`
	repetition `pack:"repetition"`
}

// repetition follows Events that say the same thing. First and Last are stream time, and At the Event's own.
type repetition struct {
	UID   string    `json:"uid,omitempty"`
	Count int       `json:"count,omitempty"`
	At    time.Time `json:"at,omitzero"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Series is true if further occurrences may go unwritten for SeriesSilence.
	Series bool `json:"series,omitempty"`
}

// Quiet returns how long a silence must be to count as one of the given length.
func (r *repetition) Quiet(length time.Duration) time.Duration {
	if r.Series {
		return max(length, SeriesSilence)
	}
	return length
}

// repeat takes in an Event, and reports whether it is a new occurrence rather than an old one sent again.
func (r *repetition) repeat(s *snapshot.Snapshot, now time.Time) bool {
	ev := s.Event
	if r.UID != "" && !ev.Last.After(r.At) && (ev.UID != r.UID || ev.Count <= r.Count) {
		if s.Listed && ev.UID != r.UID && r.First.Sub(ev.Last) < WarningLife && ev.First.Before(r.First) {
			r.First = Began(now, true, ev.First)
		}
		return false
	}
	last := Began(now, s.Listed, ev.Last)
	if r.First.IsZero() || last.Sub(r.Last) > r.Quiet(WarningLife) {
		r.First = Began(now, s.Listed, ev.First)
	}
	r.UID, r.Count, r.At, r.Last = ev.UID, ev.Count, ev.Last, last
	r.Series = ev.Series && (s.Listed || now.Sub(ev.Last) < seriesIdle)
	return true
}

// AddWarning enters a Warning Event in a list.
func AddWarning(list []Warning, s *snapshot.Snapshot, now time.Time) []Warning {
	ev := s.Event
	next := Warning{Reason: ev.Reason, Container: ev.Container}
	if ev.Reason == "Unhealthy" {
		next.Probe, _, _ = strings.Cut(ev.Message, " ")
	}
	i := slices.IndexFunc(list, func(w Warning) bool {
		return w.Reason == next.Reason && w.Container == next.Container && w.Probe == next.Probe
	})
	if i < 0 {
		list = incident.KeepLast(list, next, rememberedWarnings)
		i = len(list) - 1
	}
	w := &list[i]
	if isNew := w.repeat(s, now); Vague(w.Message) || isNew && !Vague(ev.Message) {
		w.Message = ev.Message
	}
	return list
}

// Vague reports whether a message says less than others of its reason do.
func Vague(message string) bool {
	return message == "" || message == "Error: ErrImagePull" || message == "Error: ImagePullBackOff" ||
		strings.HasPrefix(message, "Unable to attach or mount volumes")
}

// FindWarning returns the latest Warning with one of the reasons.
func FindWarning(list []Warning, container string, reasons ...string) *Warning {
	var found *Warning
	for i := range list {
		w := &list[i]
		if slices.Contains(reasons, w.Reason) && (container == "" || w.Container == container) && (found == nil || w.At.After(found.At)) {
			found = w
		}
	}
	return found
}

// WarningText returns the message of the latest Warning with one of the reasons, or nothing.
func (p *Pod) WarningText(container string, reasons ...string) string {
	if w := FindWarning(p.Warnings, container, reasons...); w != nil {
		return w.Message
	}
	return ""
}

// ProbeOutput returns what a container's probe last said when it failed.
func (p *Pod) ProbeOutput(container, probe string) string {
	for _, w := range p.Warnings {
		if w.Probe == probe && w.Container == container {
			_, output, _ := strings.Cut(w.Message, ": ")
			return output
		}
	}
	return ""
}

// PruneWarnings forgets what a ready pod has outlived, and returns when it will have outlived the next, if any is left.
func (p *Pod) PruneWarnings(now time.Time) (next time.Time) {
	if !p.Is(IsReady) {
		return next
	}
	if p.Warnings = slices.DeleteFunc(p.Warnings, func(w Warning) bool { return now.Sub(w.Last) >= WarningLife }); len(p.Warnings) == 0 {
		p.Warnings = nil
	}
	for _, w := range p.Warnings {
		if at := w.Last.Add(WarningLife); next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return next
}

// Evidence returns the Warnings that concern a container, or with no name all of the pod's.
func (p *Pod) Evidence(container string) []event.KubeEvent {
	var events []event.KubeEvent
	for _, w := range p.Warnings {
		if container == "" || w.Container == "" || w.Container == container {
			events = append(events, w.KubeEvent())
		}
	}
	return events
}

// KubeEvent returns the Warning as evidence.
func (w *Warning) KubeEvent() event.KubeEvent {
	return event.KubeEvent{Reason: w.Reason, Message: w.Message, Count: w.Count, At: w.At}
}

// ruleMatch is one of the user's rules at work on one object.
type ruleMatch struct {
	Warning `pack:"warning"`
	Cause   event.Cause `json:"cause"`
	Object  event.Ref   `json:"object"`
	Ended   bool        `json:"ended,omitempty"`
	// Labels are those that came with its last Event, if that was on a pod.
	Labels map[string]string `json:"labels,omitempty"`
}

// TakeEvent notes an Event on the pod, and reports whether a rule could care.
func (p *Pod) TakeEvent(s *snapshot.Snapshot, now time.Time) bool {

	switch ev := s.Event; {
	case ev.Reason == "Killing" && ev.Container != "":
		p.Container(ev.Container).observeKill(ev)
	case ev.Reason == "Pulling", ev.Reason == "Pulled", ev.Reason == "SuccessfulAttachVolume":
		p.Progress = instant.Latest(p.Progress, ev.Last)
	case !ev.Warning || ev.Reason == "BackOff":
		return false
	case terminationCause(ev.Reason) != "":
		if p.Termination == nil && !p.EndJudged && p.Present && (p.Snapshot == nil || StopRequest(p.Snapshot) == "") {
			p.Termination = &Termination{Cause: terminationCause(ev.Reason), Reason: ev.Reason, Message: ev.Message, At: ev.Last,
				Node: ev.Node, Labels: p.Workload.Observed(ev.Labels)}
			p.Set(IsReady, false)
		}
	default:
		p.Warnings = AddWarning(p.Warnings, s, now)
	}
	return true
}

const maxRuleMatches = 64

// MatchRule notes an Event that starts or ends the cause of a user's rule. The pod is nil unless the Event is about one.
func (w *Workload) MatchRule(rule *policy.Rule, ends bool, s *snapshot.Snapshot, p *Pod, now time.Time) {
	ev := s.Event

	at := slices.IndexFunc(w.RuleMatches, func(a ruleMatch) bool { return a.Cause == rule.Cause && a.Object == ev.Object })
	if at < 0 {
		// A list comes in any order, so there the end may precede what it ends.
		if ends && !s.Listed {
			return
		}
		w.RuleMatches = incident.KeepLast(w.RuleMatches, ruleMatch{Cause: rule.Cause, Object: ev.Object}, maxRuleMatches)
		at = len(w.RuleMatches) - 1
	}
	a := &w.RuleMatches[at]
	if a.Ended != ends && !s.Listed && !ev.Last.Before(a.At) {
		a.UID = "" // Within one second, watch order decides.
	}
	if !a.repeat(s, now) {
		return
	}
	if a.Ended {
		a.First = Began(now, s.Listed, ev.First)
	}
	a.Ended, a.Reason, a.Message, a.Container = ends, ev.Reason, ev.Message, ev.Container
	if p != nil {
		a.Labels = w.Observed(ev.Labels)
	}
}
