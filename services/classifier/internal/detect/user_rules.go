package detect

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// endedMatchLife outlasts the API server's Events, so that a full list cannot bring an ended match back.
const endedMatchLife = 2 * time.Hour

// MatchesRule reports whether an Event bears on one of the user's rules, and if so whether it ends the rule's cause.
func MatchesRule(in Input, rule *policy.Rule, s *snapshot.Snapshot) (matches, ends bool) {
	ev := s.Event
	ends = rule.Until != nil && rule.Until.Matches(ev.Object.Kind, ev.Reason, ev.Message)
	stale := s.Listed && in.Now.Sub(ev.Last) >= rule.QuietFor && (!ev.Series || in.Now.Sub(ev.Last) >= state.SeriesSilence)
	return !stale && (ends || rule.Match.Matches(ev.Object.Kind, ev.Reason, ev.Message)), ends
}

// userRules finds the causes of the user's rules, and drops the matches that are over.
func userRules(in Input, w *state.Workload) (r Result) {
	kept := w.RuleMatches[:0]
	for _, a := range w.RuleMatches {
		i := slices.IndexFunc(in.Rules, func(r policy.Rule) bool { return r.Cause == a.Cause })
		if i < 0 {
			continue
		}
		rule := &in.Rules[i]
		var p *state.Pod
		unwell := w.Spec != nil && w.LongRunning() && w.Count.Ready < w.Wanted()
		if a.Object.Kind == state.KindPod {
			if p = in.Pod(w.Cluster, a.Object.UID); p == nil || !p.Is(state.IsLive) {
				continue
			}
			unwell = !p.Is(state.IsReady)
		}
		a.Ended = a.Ended || !unwell && r.passed(w, a.Last.Add(a.Quiet(rule.QuietFor)))
		if a.Ended && r.passed(w, a.Last.Add(endedMatchLife)) {
			continue
		}
		kept = append(kept, a)
		// Silence proves nothing while the object is unwell, or while the Event that ends the cause has not come.
		lasted := a.Last.Sub(a.First) >= rule.For || (unwell || rule.Until != nil) && r.passed(w, a.First.Add(rule.For))
		if !a.Ended && lasted {
			r = r.with(Finding{
				Cause: a.Cause, Pod: p, Container: a.Container, At: a.First, Severity: rule.Severity, Labels: a.Labels,
				Facts:   incident.Facts{Symptom: incident.RuleMatched, Kind: a.Object.Kind, Name: a.Object.Name, Reason: a.Reason, Message: a.Message},
				Trigger: fmt.Sprint(a.Cause, "/", a.UID, "/", a.Count), Events: []event.KubeEvent{a.KubeEvent()},
			})
		}
	}
	if w.RuleMatches = kept; len(kept) == 0 {
		w.RuleMatches = nil
	}
	return r
}
