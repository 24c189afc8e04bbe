package incident

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Restored completes a record that was read from the store.
func (inc *Incident) Restored() {
	inc.Inherited = len(inc.ByLabels) == 0
	inc.split()
	inc.recallShown()
}

// recallShown completes the parts that come from an event, or from a record that does not say which failure they tell of.
func (inc *Incident) recallShown() {
	for i := range inc.ByLabels {
		pt := &inc.ByLabels[i]
		if pt.Shown != (shown{}) {
			continue
		}
		at := slices.IndexFunc(pt.Failures, func(f event.Failure) bool { return f.Summary == pt.Summary })
		if at < 0 {
			continue
		}
		f := pt.Failures[at]
		pt.Latest = cmp.Or(pt.Latest, event.Latest{Cause: f.Cause, Pod: f.Pod, Container: f.Container, ObservedAt: inc.OpenedAt})
		pt.Shown = shown{At: f.At, Crashed: f.Crashed}
		if f.Pod == pt.Latest.Pod {
			pt.Shown.PodUID = f.PodUID
		}
		if pt.Evidence.Fingerprint != "" {
			pt.Fingerprints = []string{pt.Evidence.Fingerprint}
		}
	}
}

// Reopen gives the incident a new id, under which it is announced afresh.
func (inc *Incident) Reopen(id string) { inc.ID, inc.Version, inc.Published = id, 0, published{} }

// FromPublished makes the record of an incident that is known only from its last event.
func FromPublished(published *event.Incident) *Incident {
	inc := &Incident{Incident: *published, Needed: published.Pods.Total, PodCreated: published.OpenedAt, Explained: true}
	inc.AsOf = time.Time{}
	inc.split()
	inc.recallShown()
	inc.Published = inc.headline()
	return inc
}

// Reconcile brings an incident that a silent replay has made into step with its last event. It is false, and changes nothing,
// if the replay missed some of what that event says, or has a crash under other labels than it was published with.
func (inc *Incident) Reconcile(published *event.Incident) bool {
	missed := func(c event.Cause) bool { return !slices.Contains(inc.Causes, c) }
	extra := places(inc.CurrentParts()) - places(PartsOf(published))
	if inc.ID != published.ID || inc.Version < published.Version || extra < 0 || slices.ContainsFunc(published.Causes, missed) ||
		slices.ContainsFunc(PartsOf(published), inc.misplaces) {
		return false
	}
	inc.OpenedAt, inc.Preexisting, inc.DownAgain = published.OpenedAt, published.Preexisting, max(inc.DownAgain, published.DownAgain)
	if inc.Severity = higher(inc.Severity, published.Severity); inc.Version == published.Version {
		inc.Published.Severity, inc.Published.DownAgain = published.Severity, published.DownAgain
		return true
	}
	// A replay of part of the snapshots found news that nobody was told.
	inc.Version, inc.Published = published.Version, (&Incident{Incident: *published, News: inc.News}).headline()
	if extra > 0 || inc.diagnosedOtherwise(published) {
		inc.News++
	}
	return true
}

// misplaces reports whether a crash of a published part is in a part with other labels, and not in its own.
func (inc *Incident) misplaces(published event.Part) bool {
	return slices.ContainsFunc(published.Failures, func(crash event.Failure) bool {
		holds := func(pt Part) bool {
			return slices.ContainsFunc(pt.Failures, func(f event.Failure) bool {
				return f.Crashed && f.PodUID == crash.PodUID && f.Container == crash.Container && f.At.Equal(crash.At)
			})
		}
		own := inc.PartWith(published.Labels)
		return crash.Crashed && (own == nil || !holds(*own)) && slices.ContainsFunc(inc.ByLabels, holds)
	})
}

// places counts the pairs of cause and container in each part, a rise in which is news.
func places(parts []event.Part) (count int) {
	for _, pt := range parts {
		seen := map[string]bool{}
		for _, f := range pt.Failures {
			seen[string(f.Cause)+"/"+f.Container] = true
		}
		count += len(seen)
	}
	return count
}

// split moves into ByLabels what a published incident says of its pods, or a record that has no parts.
func (inc *Incident) split() {
	if len(inc.ByLabels) > 0 {
		return
	}
	parts := PartsOf(&inc.Incident)
	var change *event.Change
	for _, published := range parts {
		pt := Part{Part: clonePart(published), AwaitedLog: inc.AwaitedLog, LogIsMessage: inc.LogIsMessage}
		pt.Evidence = scrubbedEvidence(pt.Evidence)
		if commands := pt.Evidence.Commands; len(commands) > 0 && strings.Contains(commands[0], " delete pod ") {
			pt.Unstick, pt.Evidence.Commands = commands[0], commands[1:]
		}
		pt.Blamed, change = pt.Evidence.Change != nil || len(parts) == 1, cmp.Or(change, pt.Evidence.Change)
		pt.Evidence.Change = nil
		pt.recallDiagnosis()
		inc.ByLabels = append(inc.ByLabels, pt)
	}
	inc.Causes, inc.Evidence = slices.Clone(inc.Causes), event.Evidence{Change: change}
	inc.Labels, inc.Summary, inc.Pods.Examples, inc.Failures, inc.Notes, inc.Parts = nil, "", nil, nil, nil, nil
	inc.AwaitedLog, inc.LogIsMessage, inc.Diagnosis, inc.Latest = "", false, nil, event.Latest{}
}
