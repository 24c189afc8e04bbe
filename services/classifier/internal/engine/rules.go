package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	rememberedAlarms = 64
	// endedAlarmLife outlasts the API server's Events, so that a full list cannot bring an ended alarm back.
	endedAlarmLife = 2 * time.Hour
)

// alarm is one of the user's rules at work on one object.
type alarm struct {
	warning `pack:"warning"`
	Cause   event.Cause `json:"cause"`
	Object  event.Ref   `json:"object"`
	Ended   bool        `json:"ended,omitempty"`
	// Labels are those that came with its last Event, if that was on a pod.
	Labels map[string]string `json:"labels,omitempty"`
}

func (e *Engine) applyRules(src *source, s *snapshot.Snapshot, p *pod) {
	ev := s.Event
	for i := range e.policy.Rules {
		rule := &e.policy.Rules[i]
		ends := rule.Until != nil && rule.Until.Matches(ev.Object.Kind, ev.Reason, ev.Message)
		if !ends && !rule.Match.Matches(ev.Object.Kind, ev.Reason, ev.Message) || s.Listed && e.step.now.Sub(ev.Last) >= rule.QuietFor {
			continue
		}
		var w *workload
		if p != nil {
			w = p.workload
		} else {
			w = e.workload(src, ev.Namespace, &ev.Chain)
		}
		e.touch(w)
		if ev.Ignored != "" {
			e.note(w, p, ev.Container, ev.Reason+" Event matches the rule "+string(rule.Cause), "ignored by "+ev.Ignored, "")
			continue
		}
		at := slices.IndexFunc(w.Alarms, func(a alarm) bool { return a.Cause == rule.Cause && a.Object == ev.Object })
		if at < 0 {
			// A list comes in any order, so there the end may precede what it ends.
			if ends && !s.Listed {
				continue
			}
			w.Alarms = keepLast(w.Alarms, alarm{Cause: rule.Cause, Object: ev.Object}, rememberedAlarms)
			at = len(w.Alarms) - 1
		}
		a := &w.Alarms[at]
		if a.Ended != ends && !s.Listed && !ev.Last.Before(a.At) {
			a.UID = "" // Within one second, watch order decides.
		}
		if !e.repeat(&a.repetition, s) {
			continue
		}
		if a.Ended {
			a.First = e.began(s.Listed, ev.First)
		}
		a.Ended, a.Reason, a.Message, a.Container = ends, ev.Reason, ev.Message, ev.Container
		if p != nil {
			a.Labels = w.observed(ev.Labels)
		}
	}
}

// judgeAlarms raises the user's causes, and reports whether any is in force.
func (e *Engine) judgeAlarms(w *workload) (failing bool) {
	kept := w.Alarms[:0]
	for _, a := range w.Alarms {
		i := slices.IndexFunc(e.policy.Rules, func(r policy.Rule) bool { return r.Cause == a.Cause })
		if i < 0 {
			continue
		}
		rule := &e.policy.Rules[i]
		var p *pod
		unwell := w.Spec != nil && w.longRunning() && w.count.ready < w.wanted()
		if a.Object.Kind == kindPod {
			if p = e.pods[podKey{w.Cluster, a.Object.UID}]; p == nil || !p.is(isLive) {
				continue
			}
			unwell = !p.is(isReady)
		}
		a.Ended = a.Ended || !unwell && workloadDue(w, a.Last.Add(rule.QuietFor))
		if a.Ended && workloadDue(w, a.Last.Add(endedAlarmLife)) {
			continue
		}
		kept = append(kept, a)
		// Silence proves nothing while the object is unwell, or while the Event that ends the cause has not come.
		lasted := a.Last.Sub(a.First) >= rule.For || (unwell || rule.Until != nil) && workloadDue(w, a.First.Add(rule.For))
		if !a.Ended && lasted && e.raiseAlarm(w, p, &a, rule) {
			failing = true
		}
	}
	if w.Alarms = kept; len(kept) == 0 {
		w.Alarms = nil
	}
	return failing
}

func (e *Engine) raiseAlarm(w *workload, p *pod, a *alarm, rule *policy.Rule) bool {
	fail := &failure{
		Failure: event.Failure{
			Cause: a.Cause, Container: a.Container, At: a.First,
			Summary: sentence(fmt.Sprintf("%s %s reports %s", a.Object.Kind, a.Object.Name, a.Reason), a.Message),
		},
		Trigger: fmt.Sprint(a.Cause, "/", a.UID, "/", a.Count), Severity: rule.Severity, Labels: a.Labels,
		Events: []event.KubeEvent{a.kubeEvent()},
	}
	if p == nil {
		return e.raise(w, fail)
	}
	e.savePod(p)
	return e.raisePod(p, fail)
}
