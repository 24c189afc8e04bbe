package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// The most that one part lists. Past maxFailures, only a new cause or container adds a failure.
const (
	maxFailures   = 20
	maxContainers = 64
	maxExamples   = 5
	maxNotes      = 20
)

const (
	// maxParts is how many sets of labels an incident holds at once, and maxDropped how many more it can report in turn.
	maxParts   = 100
	maxDropped = 10_000
	// Once published, only the newest fullParts keep all their evidence. The others keep briefLog bytes of their log.
	fullParts = 8
	briefLog  = 512
)

// part is all that an incident knows of the pods that failed under one set of labels.
type part struct {
	event.Part `pack:"Part"`
	// News is the incident's when this part last added to it.
	News int `json:"news,omitempty"`
	// AwaitedLog is the container whose log has been promised.
	AwaitedLog string `json:"awaitedLog,omitempty"`
	// LogIsMessage is true while a termination message stands in for a log that was empty, late or not fetched.
	LogIsMessage bool `json:"logIsMessage,omitempty"`
	// Blamed is true if its pods failed while the incident knew of one revision only: the one that a change would name.
	Blamed bool `json:"blamed,omitempty"`
}

// partWith is nil if the incident has no part with exactly those labels.
func (inc *incident) partWith(labels map[string]string) *part {
	for i := range inc.ByLabels {
		if maps.Equal(inc.ByLabels[i].Labels, labels) {
			return &inc.ByLabels[i]
		}
	}
	return nil
}

// leadingPart is the index of the part that the incident is told by.
func (inc *incident) leadingPart() int {
	return max(slices.IndexFunc(inc.ByLabels, func(pt part) bool { return pt.Cause == inc.Cause }), 0)
}

// partsFor returns the parts that a failure belongs to, and adds one if need be. A pod's has one at most.
// A failure of the workload itself concerns every pod that has the workload's labels.
func (e *Engine) partsFor(w *workload, f *failure) (parts []*part) {
	inc, labels := w.Open, f.Labels
	if f.Pod == "" {
		labels = w.Labels
		for i := range inc.ByLabels {
			if hasLabels(inc.ByLabels[i].Labels, labels) {
				parts = append(parts, &inc.ByLabels[i])
			}
		}
	} else if pt := inc.partWith(labels); pt != nil {
		parts = append(parts, pt)
	}
	if len(parts) > 0 || len(inc.ByLabels) >= maxParts && !e.makeRoom(w, labels, f) {
		return parts
	}
	if len(labels) == 0 {
		labels = nil
	}
	inc.ByLabels = append(inc.ByLabels, part{Part: event.Part{Labels: labels}})
	return []*part{&inc.ByLabels[len(inc.ByLabels)-1]}
}

// makeRoom drops the oldest part, after it has been published. It refuses a failure that was dropped so before,
// or the pods of a large workload would push each other out for ever.
func (e *Engine) makeRoom(w *workload, labels map[string]string, f *failure) bool {
	inc := w.Open
	known := slices.Contains(inc.Dropped, failureHash(labels, f.Cause, f.Container))
	if known || len(inc.Dropped) >= maxDropped && slices.Contains(inc.Causes, f.Cause) {
		return false
	}
	oldest := 0
	if inc.leadingPart() == 0 {
		oldest = 1
	}
	if inc.ByLabels[oldest].News > inc.Told.News {
		e.grade(w)
		e.announce(w)
	}
	pt := &inc.ByLabels[oldest]
	for _, old := range pt.Failures {
		if sum := failureHash(pt.Labels, old.Cause, old.Container); !slices.Contains(inc.Dropped, sum) {
			inc.Dropped = append(inc.Dropped, sum)
		}
	}
	inc.ByLabels = slices.Delete(inc.ByLabels, oldest, oldest+1)
	return true
}

func failureHash(labels map[string]string, cause event.Cause, container string) uint64 {
	words := []string{string(cause), "/", container}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		words = append(words, "\x00", key, "=", labels[key])
	}
	return hash(words...)
}

func addCause(causes []event.Cause, cause event.Cause) []event.Cause {
	if slices.Contains(causes, cause) {
		return causes
	}
	causes = append(causes, cause)
	slices.SortStableFunc(causes, func(a, b event.Cause) int { return cmp.Compare(causeRank(a), causeRank(b)) })
	return causes
}

// enter takes a failure into the part. It reports whether that added it to the list, and whether it is news:
// a mute may name causes and containers, so it must be looked at again for each new pair of them.
func (pt *part) enter(w *workload, f *failure) (listed, news bool) {
	if f.Pod != "" && len(pt.Examples) < maxExamples && !slices.Contains(pt.Examples, f.Pod) {
		pt.Examples = append(pt.Examples, f.Pod)
	}
	entry := f.Failure
	var samePod, sameContainer, wholePod bool
	for _, old := range pt.Failures {
		if old.Cause == f.Cause {
			samePod, sameContainer = samePod || old.PodUID == f.PodUID, sameContainer || old.Container == f.Container
			wholePod = wholePod || old.Container == ""
		}
	}
	newCause, newContainer := !slices.Contains(pt.Causes, f.Cause), f.Container != "" && !sameContainer
	if newContainer && len(pt.Failures) >= maxFailures+maxContainers {
		// One failure that names no container stands for the rest.
		entry.Container, newContainer = "", !wholePod
	}
	if listed = newCause || newContainer || !samePod && len(pt.Failures) < maxFailures; listed {
		pt.Failures = append(pt.Failures, entry)
	}
	if pt.Causes = addCause(pt.Causes, f.Cause); newCause && pt.Causes[0] == f.Cause {
		pt.Cause, pt.Summary, pt.AwaitedLog = f.Cause, f.Summary, ""
		pt.Evidence = scrubbedEvidence(event.Evidence{Hint: f.Hint, Events: f.Events, Commands: commands(w, f)})
	}
	// An eviction that was reported of the whole pod is no news when it reaches each container.
	return listed, newCause || newContainer && !(wholePod && endsWholePod(f.Cause))
}

// addNews has the next announcement go out for the part's sake.
func (inc *incident) addNews(pt *part) {
	inc.News++
	pt.News = inc.News
}

func (pt *part) setLog(log string) {
	if log != "" {
		pt.Evidence.Log, pt.LogIsMessage = log, false
		root := crashlog.Read(log)
		pt.Evidence.LogLine, pt.Evidence.Fingerprint = root.Line, root.Fingerprint
	}
}

func (pt *part) note(at time.Time, text string) {
	pt.Notes = keepLast(pt.Notes, event.Note{At: at, Text: text}, maxNotes)
}

// stopHolding lets the announcement go once no log is awaited.
func (inc *incident) stopHolding() {
	if !slices.ContainsFunc(inc.ByLabels, func(pt part) bool { return pt.AwaitedLog != "" }) {
		inc.HoldUntil = time.Time{}
	}
}

// shortenOldParts keeps the record and the events of a workload with many tenants small.
func (inc *incident) shortenOldParts() {
	lead := inc.leadingPart()
	for i := range inc.ByLabels[:max(len(inc.ByLabels)-fullParts, 0)] {
		if pt := &inc.ByLabels[i]; i != lead {
			pt.Evidence.Log, pt.Evidence.Events = text.Tail(pt.Evidence.Log, briefLog, briefLog), nil
			pt.Notes = pt.Notes[max(len(pt.Notes)-1, 0):]
		}
	}
}

// partsOf returns the parts of a published incident. One that lists none is its own only part.
func partsOf(inc *event.Incident) []event.Part {
	if len(inc.Parts) > 0 {
		return inc.Parts
	}
	return []event.Part{{
		Labels: inc.Labels, Cause: inc.Cause, Causes: inc.Causes, Summary: inc.Summary, CrashCount: inc.CrashCount,
		Examples: inc.Pods.Examples, Failures: inc.Failures, Evidence: inc.Evidence, Notes: inc.Notes,
	}}
}

// split moves into ByLabels what a published incident says of its pods, or a record that has no parts.
func (inc *incident) split() {
	if len(inc.ByLabels) > 0 {
		return
	}
	parts := partsOf(&inc.Incident)
	var change *event.Change
	for _, published := range parts {
		pt := part{Part: clonePart(published), AwaitedLog: inc.AwaitedLog, LogIsMessage: inc.LogIsMessage}
		pt.Evidence = scrubbedEvidence(pt.Evidence)
		pt.Blamed, change = pt.Evidence.Change != nil || len(parts) == 1, cmp.Or(change, pt.Evidence.Change)
		pt.Evidence.Change = nil
		inc.ByLabels = append(inc.ByLabels, pt)
	}
	inc.Causes, inc.Evidence = slices.Clone(inc.Causes), event.Evidence{Change: change}
	inc.Labels, inc.Summary, inc.Pods.Examples, inc.Failures, inc.Notes, inc.Parts = nil, "", nil, nil, nil, nil
	inc.AwaitedLog, inc.LogIsMessage = "", false
}

// clonePart copies the lists that a part changes in place.
func clonePart(pt event.Part) event.Part {
	pt.Causes, pt.Examples, pt.Failures, pt.Notes = slices.Clone(pt.Causes), slices.Clone(pt.Examples), slices.Clone(pt.Failures), slices.Clone(pt.Notes)
	return pt
}

// view copies the open incident as it is published.
func (w *workload) view() *event.Incident {
	inc := w.Open
	parts := make([]event.Part, len(inc.ByLabels))
	for i := range inc.ByLabels {
		pt := &inc.ByLabels[i]
		parts[i] = clonePart(pt.Part)
		if pt.Blamed {
			parts[i].Evidence.Change = inc.Evidence.Change
		}
		parts[i].Evidence = advised(parts[i].Evidence, w.source.Context)
	}
	return inc.Of(parts)
}
