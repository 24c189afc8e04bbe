package gate

import (
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// askEvery is how often the engine is asked again about something that has not changed, since time alone can change its answer.
const askEvery = 5 * time.Second

// explainer asks the engine about one pod at a time, as scan asks it about a cluster. An incident would mix the failures of all of
// a workload's pods, old ones too, and keeps its diagnosis after the fault is mended.
type explainer struct {
	policy  *policy.Policy
	context string
	now     time.Time
}

// trouble is what the engine last said is wrong with a pod or a workload at present.
type trouble struct {
	// found is nil if nothing is.
	found *classifier.Finding
	// since is when it first gave that cause and reason.
	since, asked time.Time
	// fresh is false once there is news that it has not been asked about.
	fresh bool
}

func (t *trouble) update(now time.Time, ask func() *classifier.Finding) {
	if t.fresh && now.Sub(t.asked) < askEvery {
		return
	}
	found := ask()
	if found == nil || t.found == nil || found.Cause != t.found.Cause || reasonOf(found) != reasonOf(t.found) {
		t.since = now
	}
	t.found, t.asked, t.fresh = found, now, true
}

func reasonOf(f *classifier.Finding) event.Reason {
	if f == nil || f.Diagnosis == nil {
		return ""
	}
	return f.Diagnosis.Reason
}

// ofPod says what keeps a pod from being ready, with no threshold to wait for.
func (x explainer) ofPod(w *workload, p *pod) *classifier.Finding {
	if !p.live() || p.Ready.True {
		return nil
	}
	found := x.survey(w, classifier.SurveyOptions{All: true}, p.events, withoutPromises(p.Pod), nil)
	if found == nil || !found.Active || found.Pod != p.Name {
		return nil
	}
	return found
}

// ofCreation says why the controller cannot create its pods.
func (x explainer) ofCreation(w *workload) *classifier.Finding {
	// With no threshold, the engine would also report the moment that any controller takes to act.
	refused := slices.ContainsFunc(w.events, func(e *snapshot.Event) bool { return e.Reason == "FailedCreate" })
	if w.spec == nil || !w.spec.Lacking || !refused && w.spec.CreateFailure == nil {
		return nil
	}
	if found := x.survey(w, classifier.SurveyOptions{All: true}, w.events, nil, nil); found != nil && found.Cause == event.CreateFailed {
		return found
	}
	return nil
}

// ofCrash says why a container crashed.
func (x explainer) ofCrash(w *workload, c *crash) Result {
	if c.log() == nil && c.before != nil && c.before.log() != nil && c.before.Cause == c.Cause {
		c = c.before
	}
	// Only that run's end is left, so that the answer is about no other.
	shown := withoutPromises(c.shown)
	for i := range shown.Containers {
		switch container := &shown.Containers[i]; {
		case container.Name != c.Container:
			container.Ended, container.Previous, container.Waiting = nil, nil, nil
		case container.Ended != nil && container.Ended.ID == c.ContainerID:
			container.Previous = nil
			if shown.RestartPolicy != "Never" && !shown.Terminal() {
				// This is how it will stand in a moment, when the report is read.
				container.Previous, container.Ended, container.Waiting = container.Ended, nil, &snapshot.Waiting{Reason: backOff}
			}
		}
	}
	const anyAge = 365 * 24 * time.Hour
	r := resultOf(x.survey(w, classifier.SurveyOptions{Since: anyAge}, c.pod.events, shown, c.log()))
	r.Cause, r.Summary, r.Pod, r.Container = c.Cause, c.Summary, c.Pod, c.Container
	if log := c.log(); log != nil {
		r.Log = log.Text
	}
	return r
}

// survey shows the engine the workload with at most one pod of its current revision.
func (x explainer) survey(w *workload, options classifier.SurveyOptions, list events, p *snapshot.Pod, log *snapshot.Log) *classifier.Finding {
	var all []*snapshot.Snapshot
	if w.spec != nil {
		spec := *w.spec
		// What the controller says is judged by its status, and must not displace what the pod says.
		spec.FailedRun, spec.PastDeadline = nil, nil
		if p != nil {
			spec.Lacking, spec.CreateFailure, spec.Admission = false, nil, nil
		}
		all = append(all, &snapshot.Snapshot{Listed: true, Workload: &spec})
	}
	for _, revision := range slices.Sorted(maps.Keys(w.witnesses)) {
		if other := w.witnesses[revision]; !w.isCurrent(other) {
			all = append(all, &snapshot.Snapshot{Listed: true, Pod: other})
		}
	}
	if p != nil {
		all = append(all, &snapshot.Snapshot{Listed: true, Pod: p})
	}
	for _, e := range list {
		all = append(all, &snapshot.Snapshot{Listed: true, Event: e})
	}
	if log != nil {
		all = append(all, &snapshot.Snapshot{Log: log})
	}
	all = append(all, &snapshot.Snapshot{Synced: &snapshot.Synced{From: 1, Context: x.context}})

	findings, _, _ := classifier.Survey(x.policy, options, func(step func(*snapshot.Snapshot) error) error { // Only a feed can fail.
		position := snapshot.Position{Epoch: 1}
		for _, s := range all {
			position.N++
			s.Cluster, s.Source, s.At, s.Position = "default", "all", x.now, position
			_ = step(s)
		}
		return nil
	})
	if i := slices.IndexFunc(findings, func(f classifier.Finding) bool { return f.Namespace == w.status.Namespace }); i >= 0 {
		return &findings[i]
	}
	return nil
}

// withoutPromises returns a copy whose containers may be changed, and for whose logs the engine will not wait.
func withoutPromises(p *snapshot.Pod) *snapshot.Pod {
	p = new(*p)
	p.Containers = slices.Clone(p.Containers)
	for i := range p.Containers {
		for _, end := range []**snapshot.End{&p.Containers[i].Previous, &p.Containers[i].Ended} {
			if *end != nil {
				*end = new(**end)
				(*end).LogPending = false
			}
		}
	}
	return p
}

func resultOf(f *classifier.Finding) Result {
	if f == nil {
		return Result{}
	}
	return Result{
		Cause: f.Cause, Summary: f.Summary, Pod: f.Pod, Container: f.Container,
		Diagnosis: f.Diagnosis, Hint: f.Hint, LogLine: f.LogLine, Change: f.Change, Commands: f.Commands,
	}
}
