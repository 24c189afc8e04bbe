package incident

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// The most that one part lists. Past maxFailures, only a new cause or container adds a failure.
const (
	maxFailures   = 20
	maxContainers = 64
	MaxExamples   = 5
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

// Part is all that an incident knows of the pods that failed under one set of labels.
type Part struct {
	event.Part `pack:"Part"`
	// News is the incident's when this part last added to it.
	News int `json:"news,omitempty"`
	// Shown is the rest of what is known of the failure that Latest names.
	Shown shown `json:"shown,omitzero"`
	// AwaitedLog and NewestLog are the first and the last run whose logs have been promised and have not come.
	AwaitedLog string `json:"awaitedLog,omitempty"`
	NewestLog  string `json:"newestLog,omitempty"`
	// LogIsMessage is true while a termination message stands in for a log that was empty, late or not fetched.
	LogIsMessage bool `json:"logIsMessage,omitempty"`
	// LogOwed is true from when a crash is news until a log has come for it.
	LogOwed bool `json:"logOwed,omitempty"`
	// Fingerprints are those that have been news.
	Fingerprints []string `json:"fingerprints,omitempty"`
	// Blamed is true if its pods have failed in the revision that the incident's change names.
	Blamed bool `json:"blamed,omitempty"`
	// Unstick is the command that replaces a pod which its StatefulSet will not.
	Unstick string `json:"unstick,omitempty"`
	// AnnotationNews counts the annotations whose problems have been news.
	AnnotationNews int `json:"annotationNews,omitempty"`
	// Diagnosed is where the part's diagnosis came from.
	Diagnosed diagnosed `json:"diagnosed,omitzero"`
}

// PartWith is nil if the incident has no part with exactly those labels.
func (inc *Incident) PartWith(labels map[string]string) *Part {
	for i := range inc.ByLabels {
		if maps.Equal(inc.ByLabels[i].Labels, labels) {
			return &inc.ByLabels[i]
		}
	}
	return nil
}

// causePart is the index of the first part that has the incident's cause.
func (inc *Incident) causePart() int {
	return max(slices.IndexFunc(inc.ByLabels, func(pt Part) bool { return pt.Cause == inc.Cause }), 0)
}

// leadingPart is the index of the part that the incident is told by, as event.Incident.Of picks it.
func (inc *Incident) leadingPart() (lead int) {
	for i := range inc.ByLabels {
		a, b := &inc.ByLabels[i], &inc.ByLabels[lead]
		if cmp.Or(a.Latest.ObservedAt.Compare(b.Latest.ObservedAt), causeRank(b.Cause)-causeRank(a.Cause)) > 0 {
			lead = i
		}
	}
	return lead
}

// matching returns the parts that a failure belongs to. A pod's has one at most.
// A failure of the workload itself concerns every pod that has the workload's labels.
func (inc *Incident) matching(f *Failure) (parts []*Part) {
	for i := range inc.ByLabels {
		if pt := &inc.ByLabels[i]; f.Pod == "" && hasLabels(pt.Labels, f.Labels) || maps.Equal(pt.Labels, f.Labels) {
			parts = append(parts, pt)
		}
	}
	return parts
}

// partsFor returns the matching parts, and adds one if there is none and room can be made.
func (inc *Incident) partsFor(f *Failure) []*Part {
	if parts := inc.matching(f); len(parts) > 0 {
		return parts
	}
	if len(inc.ByLabels) >= maxParts {
		oldest, ok := inc.displacedBy(f)
		if !ok {
			return nil
		}
		inc.dropPart(oldest)
	}
	var pt Part
	if len(f.Labels) > 0 {
		pt.Labels = f.Labels
	}
	inc.ByLabels = append(inc.ByLabels, pt)
	return []*Part{&inc.ByLabels[len(inc.ByLabels)-1]}
}

// displacedBy returns the part that gives way to a failure in a full incident. None does for a failure that was dropped
// before, or the pods of a large workload would push each other out for ever.
func (inc *Incident) displacedBy(f *Failure) (oldest int, ok bool) {
	dropped := slices.Contains(inc.Dropped, failureHash(f.Labels, f.Cause, f.Container))
	if inc.causePart() == 0 {
		oldest = 1
	}
	return oldest, !dropped && (len(inc.Dropped) < maxDropped || !slices.Contains(inc.Causes, f.Cause))
}

// MustPublishBefore reports whether the failure would displace a part whose news has not gone out.
func (inc *Incident) MustPublishBefore(f *Failure) bool {
	if len(inc.ByLabels) < maxParts || len(inc.matching(f)) > 0 {
		return false
	}
	oldest, ok := inc.displacedBy(f)
	return ok && inc.ByLabels[oldest].News > inc.Published.News
}

func (inc *Incident) dropPart(i int) {
	pt := &inc.ByLabels[i]
	for _, old := range pt.Failures {
		if sum := failureHash(pt.Labels, old.Cause, old.Container); !slices.Contains(inc.Dropped, sum) {
			inc.Dropped = append(inc.Dropped, sum)
		}
	}
	inc.ByLabels = slices.Delete(inc.ByLabels, i, i+1)
}

func failureHash(labels map[string]string, cause event.Cause, container string) uint64 {
	sum := fnv.New64a()
	_, _ = fmt.Fprint(sum, string(cause), "/", container)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		_, _ = fmt.Fprint(sum, "\x00", key, "=", labels[key])
	}
	return sum.Sum64()
}

// addNews has the next announcement go out for the part's sake.
func (inc *Incident) addNews(pt *Part) {
	inc.News++
	pt.News = inc.News
}

// Note adds a line to the part's timeline.
func (pt *Part) Note(at time.Time, text string) {
	pt.Notes = KeepLast(pt.Notes, event.Note{At: at, Text: text}, maxNotes)
}

// shortenOldParts keeps the record and the events of a workload with many tenants small.
func (inc *Incident) shortenOldParts() {
	lead := inc.leadingPart()
	for i := range inc.ByLabels[:max(len(inc.ByLabels)-fullParts, 0)] {
		if pt := &inc.ByLabels[i]; i != lead && pt.News <= inc.Published.News {
			pt.Evidence.Log, pt.Evidence.Events = text.Tail(pt.Evidence.Log, briefLog, briefLog), nil
			pt.Notes = pt.Notes[max(len(pt.Notes)-1, 0):]
		}
	}
}

// PartsOf returns the parts of a published incident. One that lists none is its own only part.
func PartsOf(inc *event.Incident) []event.Part {
	if len(inc.Parts) > 0 {
		return inc.Parts
	}
	return []event.Part{{
		Labels: inc.Labels, Cause: inc.Cause, Causes: inc.Causes, Latest: inc.Latest, Summary: inc.Summary, CrashCount: inc.CrashCount,
		MissedRestarts: inc.MissedRestarts, Examples: inc.Pods.Examples, Failures: inc.Failures, Evidence: inc.Evidence, Diagnosis: inc.Diagnosis, Notes: inc.Notes,
	}}
}

// clonePart copies the lists that a part changes in place.
func clonePart(pt event.Part) event.Part {
	pt.Causes, pt.Examples, pt.Failures, pt.Notes = slices.Clone(pt.Causes), slices.Clone(pt.Examples), slices.Clone(pt.Failures), slices.Clone(pt.Notes)
	return pt
}

// CurrentParts copies the parts as they stand, each with what the rollout means for its pods.
func (inc *Incident) CurrentParts() []event.Part {
	parts := make([]event.Part, len(inc.ByLabels))
	for i := range inc.ByLabels {
		pt := &inc.ByLabels[i]
		parts[i] = clonePart(pt.Part)
		parts[i].Evidence.LogPending = pt.AwaitedLog != "" && !pt.hasLog()
		parts[i].Evidence.Commands = pt.commands()
		if pt.Unstick != "" {
			parts[i].Evidence.Commands = slices.Concat([]string{pt.Unstick}, parts[i].Evidence.Commands)
		}
		if pt.Blamed {
			parts[i].Evidence.Change = inc.Evidence.Change
		}
	}
	return parts
}

// versionLabels change with every release, and say nothing about whose a pod is.
var versionLabels = []string{"app.kubernetes.io/version", "version", "helm.sh/chart"}

// hasLabels reports whether a set has all the wanted labels, whatever their versions.
func hasLabels(set, wanted map[string]string) bool {
	for key, value := range wanted {
		if have, ok := set[key]; (!ok || have != value) && !slices.Contains(versionLabels, key) {
			return false
		}
	}
	return true
}

// SameButVersion reports whether two sets of labels differ at most in their versions.
func SameButVersion(a, b map[string]string) bool { return hasLabels(a, b) && hasLabels(b, a) }
