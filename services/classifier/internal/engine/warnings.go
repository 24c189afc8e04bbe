package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	rememberedWarnings = 8
	// warningLife outlasts the longest back-off of a controller, 16m40s, so a Warning this old has stopped.
	warningLife = 20 * time.Minute
)

// ownedReasons are the Warnings that another rule answers for, or that also repeat on pods that start well.
var ownedReasons = []string{
	"Unhealthy", "BackOff", "Failed", "InspectFailed", "ErrImageNeverPull", "FailedScheduling", "FailedPostStartHook",
	"FailedPreStopHook", "FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox",
	"FailedCreatePodContainer", "NetworkNotReady", "FailedKillPod", "ExceededGracePeriod", "FailedCreate", "NodeNotReady",
	"Evicted", "DeadlineExceeded", "Preempting", "FailedDaemonPod", "RecreatingFailedPod", "FailedSync",
	"ProbeWarning", "DNSConfigForming", "MissingClusterDNS", "FailedToRetrieveImagePullSecret", "PolicyViolation",
}

// warning is the Warning Events of one reason on one object.
type warning struct {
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
}

// repeat takes in an Event, and reports whether it is a new occurrence rather than an old one sent again.
func (e *Engine) repeat(r *repetition, s *snapshot.Snapshot) bool {
	ev := s.Event
	if r.UID != "" && !ev.Last.After(r.At) && (ev.UID != r.UID || ev.Count <= r.Count) {
		if s.Listed && ev.UID != r.UID && r.First.Sub(ev.Last) < warningLife && ev.First.Before(r.First) {
			r.First = e.began(true, ev.First)
		}
		return false
	}
	last := e.began(s.Listed, ev.Last)
	if r.First.IsZero() || last.Sub(r.Last) > warningLife {
		r.First = e.began(s.Listed, ev.First)
	}
	r.UID, r.Count, r.At, r.Last = ev.UID, ev.Count, ev.Last, last
	return true
}

func (e *Engine) observeEvent(src *source, s *snapshot.Snapshot, fresh bool) {
	ev := s.Event
	var p *pod
	if ev.Object.Kind == kindPod {
		if p = e.pods[podKey{src.Cluster, ev.Object.UID}]; p == nil {
			return
		}
	}
	if fresh {
		e.applyRules(src, s, p)
	}
	switch {
	case p != nil && (fresh || ev.Reason == "Killing"):
		e.observePodEvent(p, s, fresh)
	case p == nil && fresh && ev.Warning && isController(ev.Object.Kind):
		w := e.workload(src, ev.Namespace, &ev.Chain)
		w.Warnings = e.addWarning(w.Warnings, s)
		e.touch(w)
	}
}

func (e *Engine) observePodEvent(p *pod, s *snapshot.Snapshot, fresh bool) {
	switch ev := s.Event; {
	case ev.Reason == "Killing" && ev.Container != "":
		p.container(ev.Container).observeKill(ev)
	case ev.Reason == "Pulling", ev.Reason == "Pulled", ev.Reason == "SuccessfulAttachVolume":
		p.Progress = latest(p.Progress, ev.Last)
	case !ev.Warning || ev.Reason == "BackOff":
		return
	case doomCause(ev.Reason) != "":
		if p.Doom == nil && !p.Mourned && p.Present && (p.Facts == nil || dismissal(p.Facts) == "") {
			p.Doom = &doom{Cause: doomCause(ev.Reason), Reason: ev.Reason, Message: ev.Message, At: ev.Last, Labels: p.workload.observed(ev.Labels)}
			p.set(isReady, false)
		}
	default:
		p.Warnings = e.addWarning(p.Warnings, s)
	}
	// The list of a repeated snapshot may have ended already.
	if p.Deferred = p.deferred() || s.Listed && fresh; p.Deferred {
		e.savePod(p)
		return
	}
	e.review(p)
}

func (e *Engine) addWarning(list []warning, s *snapshot.Snapshot) []warning {
	ev := s.Event
	next := warning{Reason: ev.Reason, Container: ev.Container}
	if ev.Reason == "Unhealthy" {
		next.Probe, _, _ = strings.Cut(ev.Message, " ")
	}
	i := slices.IndexFunc(list, func(w warning) bool {
		return w.Reason == next.Reason && w.Container == next.Container && w.Probe == next.Probe
	})
	if i < 0 {
		list = keepLast(list, next, rememberedWarnings)
		i = len(list) - 1
	}
	w := &list[i]
	if isNew := e.repeat(&w.repetition, s); vague(w.Message) || isNew && !vague(ev.Message) {
		w.Message = ev.Message
	}
	return list
}

// vague reports whether a message says less than others of its reason do.
func vague(message string) bool {
	return message == "" || message == "Error: ErrImagePull" || message == "Error: ImagePullBackOff" ||
		strings.HasPrefix(message, "Unable to attach or mount volumes")
}

// passing reports whether a Warning is one that a busy kubelet sends and then gets over, and has not kept coming.
// No Event says that a mount went through, and the next sign of progress can be a long way off on such a node.
func (e *Engine) passing(w *warning) bool {
	hiccup := strings.Contains(w.Message, "failed to sync") || strings.Contains(w.Message, "not registered") ||
		strings.Contains(w.Message, "failed to fetch token")
	return hiccup && w.Last.Sub(w.First) < e.limits().StuckAfter/2
}

// findWarning returns the latest Warning with one of the reasons.
func findWarning(list []warning, container string, reasons ...string) *warning {
	var found *warning
	for i := range list {
		w := &list[i]
		if slices.Contains(reasons, w.Reason) && (container == "" || w.Container == container) && (found == nil || w.At.After(found.At)) {
			found = w
		}
	}
	return found
}

func (p *pod) warningText(container string, reasons ...string) string {
	if w := findWarning(p.Warnings, container, reasons...); w != nil {
		return w.Message
	}
	return ""
}

// probeOutput returns what a container's probe last said when it failed.
func (p *pod) probeOutput(container, probe string) string {
	for _, w := range p.Warnings {
		if w.Probe == probe && w.Container == container {
			_, output, _ := strings.Cut(w.Message, ": ")
			return output
		}
	}
	return ""
}

// persistentWarning returns a Warning that no rule owns and that has kept repeating since the object was last ready.
func (e *Engine) persistentWarning(list []warning, unreadySince time.Time) *warning {
	for i := range list {
		w := &list[i]
		repeated := w.Last.Sub(latest(w.First, unreadySince))
		if repeated > 0 && repeated >= e.limits().WarningAfter && e.step.now.Sub(w.Last) < warningLife && !slices.Contains(ownedReasons, w.Reason) {
			return w
		}
	}
	return nil
}

// pruneWarnings forgets what a ready pod has outlived.
func (p *pod) pruneWarnings(now time.Time) {
	if !p.is(isReady) {
		return
	}
	if p.Warnings = slices.DeleteFunc(p.Warnings, func(w warning) bool { return now.Sub(w.Last) >= warningLife }); len(p.Warnings) == 0 {
		p.Warnings = nil
	}
	for _, w := range p.Warnings {
		p.workload.source.agenda.wakePod(p, w.Last.Add(warningLife))
	}
}

func (p *pod) evidence(container string) []event.KubeEvent {
	var events []event.KubeEvent
	for _, w := range p.Warnings {
		if container == "" || w.Container == "" || w.Container == container {
			events = append(events, w.kubeEvent())
		}
	}
	return events
}

func (w *warning) kubeEvent() event.KubeEvent {
	return event.KubeEvent{Reason: w.Reason, Message: w.Message, Count: w.Count, At: w.At}
}
