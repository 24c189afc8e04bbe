package incident

import (
	"cmp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// maxVariants is how many ways to crash are news, for each cause and container and for fingerprints.
// A program may end with another code, or die of another bug, each time.
const maxVariants = 8

// shown is what the engine knows of the failure that a part's summary and evidence tell of.
type shown struct {
	PodUID   string    `json:"podUID,omitempty"`
	Revision string    `json:"revision,omitempty"`
	At       time.Time `json:"at,omitzero"`
	Crashed  bool      `json:"crashed,omitempty"`
	// Trigger tells a crash from the others of its container.
	Trigger string `json:"trigger,omitempty"`
	// Past is true once its pod is gone or its state has ended. Any failure that still holds then takes its place.
	Past bool `json:"past,omitempty"`
}

// list enters a failure in the part's lists. It reports whether that added it, and whether it is news.
// A mute may name causes and containers, so it must be looked at again for each new pair of them.
// A crash's summary holds its exit code and limit, so one with a new summary is a different failure.
func (pt *Part) list(f *Failure) (listed, news bool) {
	if f.Pod != "" && len(pt.Examples) < MaxExamples && !slices.Contains(pt.Examples, f.Pod) {
		pt.Examples = append(pt.Examples, f.Pod)
	}
	entry := f.Failure
	var samePod, sameContainer, wholePod bool
	var variants []string
	for _, old := range pt.Failures {
		if old.Cause != f.Cause {
			continue
		}
		samePod, wholePod = samePod || old.PodUID == f.PodUID, wholePod || old.Container == ""
		if old.Container == f.Container {
			if sameContainer = true; old.Crashed && !slices.Contains(variants, old.Summary) {
				variants = append(variants, old.Summary)
			}
		}
	}
	full := len(pt.Failures) >= maxFailures+maxContainers
	newCause, newContainer := !slices.Contains(pt.Causes, f.Cause), f.Container != "" && !sameContainer
	newVariant := f.Crashed && !full && len(variants) > 0 && len(variants) < maxVariants && !slices.Contains(variants, f.Summary)
	if newContainer && full {
		// One failure that names no container stands for the rest.
		entry.Container, newContainer = "", !wholePod
	}
	if listed = newCause || newContainer || newVariant || !samePod && len(pt.Failures) < maxFailures; listed {
		pt.Failures = append(pt.Failures, entry)
	}
	pt.Causes = addCause(pt.Causes, f.Cause)
	pt.Cause = pt.Causes[0]
	// An eviction that was reported of the whole pod is no news when it reaches each container.
	return listed, newCause || newVariant || newContainer && (!wholePod || !EndsWholePod(f.Cause))
}

// follow has the summary and evidence tell of the failure, if it was observed after the one that they tell of.
// A failure is raised again for as long as it holds, which changes only the words of one that is already shown.
func (pt *Part) follow(f *Failure, news bool, now time.Time, commands func() []string) {
	observed := cmp.Or(f.Observed, f.At)
	if news && !f.Crashed || observed.After(now) {
		observed = now
	}
	samePlace := f.Cause == pt.Latest.Cause && f.Container == pt.Latest.Container && f.PodUID == pt.Shown.PodUID
	switch {
	case pt.Latest.Cause == "", pt.Shown.Past:
	case samePlace && !f.Crashed && !pt.Shown.Crashed && !observed.After(pt.Latest.ObservedAt):
		pt.Summary = f.Summary
		if f.Hint != "" && f.Hint != pt.Evidence.Hint {
			fresh := scrubbedEvidence(event.Evidence{Hint: f.Hint, Events: f.Events})
			pt.Evidence.Hint, pt.Evidence.Events = fresh.Hint, fresh.Events
		}
		return
	case saysLittle(f.Cause) && !saysLittle(pt.Latest.Cause), !pt.yieldsTo(f, observed):
		return
	}

	old := pt.Evidence
	pt.Evidence = scrubbedEvidence(event.Evidence{Hint: f.Hint, Events: f.Events, Commands: commands(), AnnotationProblems: old.AnnotationProblems})
	if f.Summary == pt.Summary && (f.Revision == pt.Shown.Revision || pt.Shown.Revision == "") {
		// It is the same failure again, so the last log stands until this one's comes.
		pt.Evidence.Log, pt.Evidence.LogLine, pt.Evidence.Fingerprint = old.Log, old.LogLine, old.Fingerprint
	} else {
		pt.AwaitedLog, pt.NewestLog, pt.LogIsMessage = "", "", false
	}
	pt.Summary, pt.LogOwed = f.Summary, pt.LogOwed || news && f.Crashed && !pt.hasLog()
	pt.Latest = event.Latest{Cause: f.Cause, Pod: f.Pod, Container: f.Container, ObservedAt: instant.Latest(pt.Latest.ObservedAt, observed)}
	pt.Shown = shown{PodUID: f.PodUID, Revision: f.Revision, At: f.At, Crashed: f.Crashed}
	if f.Crashed {
		pt.Shown.Trigger = f.Trigger
	}
}

// yieldsTo reports whether a failure comes after the one that is shown. Of two that were observed together,
// that is a container's later end, and else the one whose cause explains more.
func (pt *Part) yieldsTo(f *Failure, observed time.Time) bool {
	byTime, byCause := f.At.Compare(pt.Shown.At), causeRank(pt.Latest.Cause)-causeRank(f.Cause)
	switch {
	case !observed.Equal(pt.Latest.ObservedAt):
		return observed.After(pt.Latest.ObservedAt)
	case f.Crashed && f.PodUID == pt.Shown.PodUID && f.Container == pt.Latest.Container:
		return byTime > 0 || byTime == 0 && f.Trigger != pt.Shown.Trigger
	}
	return cmp.Or(byCause, byTime) > 0
}

// saysLittle is true for the causes that only show that something is wrong. They hide no failure that says what.
func saysLittle(cause event.Cause) bool {
	return cause == event.WarningPersisted || cause == event.RolloutStuck
}

// CountCrash counts a crash that has been entered. If its part tells of it, it takes the run's log, or else the termination
// message. With no log to show, it holds the next event until the deadline for one that is promised.
func (inc *Incident) CountCrash(f *Failure, ended *snapshot.End, log string, deadline time.Time) {
	inc.CrashCount++
	pt := inc.PartWith(f.Labels)
	if pt == nil {
		return
	}
	if pt.CrashCount++; f.Summary != pt.Summary {
		return
	}
	if f.Cause == event.AbnormalExit && !pt.hasLog() && ended.Message != "" {
		inc.setLog(pt, ended.Message, true)
	}
	inc.setLog(pt, log, false)
	if ended.LogPending {
		if pt.AwaitedLog, pt.NewestLog = cmp.Or(pt.AwaitedLog, ended.ID), ended.ID; !pt.hasLog() {
			inc.hold(deadline)
		}
	}
}

// CountMissed counts the restarts that nobody saw before a crash of a pod with those labels.
func (inc *Incident) CountMissed(labels map[string]string, restarts int) {
	inc.MissedRestarts += restarts
	if pt := inc.PartWith(labels); pt != nil {
		pt.MissedRestarts += restarts
	}
}

// TakeLog gives a log to the parts that await it, and reports whether any did.
func (inc *Incident) TakeLog(log *snapshot.Log) (awaited bool) {
	for i := range inc.ByLabels {
		pt := &inc.ByLabels[i]
		if log.ContainerID == "" || log.ContainerID != pt.AwaitedLog && log.ContainerID != pt.NewestLog {
			continue
		}
		if log.ContainerID == pt.NewestLog {
			pt.NewestLog = ""
		}
		pt.AwaitedLog, awaited = pt.NewestLog, true
		inc.setLog(pt, log.Text, false)
		inc.stopHolding()
	}
	return awaited
}

// OfferLog gives a log that was not promised to the part with those labels, if that tells of this failure and has none yet.
func (inc *Incident) OfferLog(labels map[string]string, cause event.Cause, log *snapshot.Log) (taken bool) {
	pt := inc.PartWith(labels)
	if pt == nil || log.Text == "" || pt.Latest.Cause != cause || pt.Latest.Container != log.Container || pt.AwaitedLog != "" || pt.hasLog() {
		return false
	}
	// Another pod's will do if that failed in the very same way.
	if taken = pt.Shown.PodUID == log.PodUID || slices.ContainsFunc(pt.Failures, func(f event.Failure) bool {
		return f.Summary == pt.Summary && f.PodUID == log.PodUID
	}); taken {
		pt.LogOwed = true
		inc.setLog(pt, log.Text, false)
	}
	return taken
}

func (pt *Part) hasLog() bool { return pt.Evidence.Log != "" && !pt.LogIsMessage }

// setLog makes a log news if it is the first of a crash that was news, or shows another bug.
// While the event for the crash is held, both go out together.
func (inc *Incident) setLog(pt *Part, log string, isMessage bool) {
	if log == "" {
		return
	}
	root := crashlog.Read(log)
	pt.Evidence.Log, pt.Evidence.LogLine, pt.Evidence.Fingerprint, pt.LogIsMessage = log, root.Line, root.Fingerprint, isMessage
	// The last line of a process that was killed from outside is whatever it happened to be doing.
	tells := root.Unhandled || pt.Latest.Cause == event.AbnormalExit
	newBug := tells && root.Fingerprint != "" && len(pt.Fingerprints) < maxVariants && !slices.Contains(pt.Fingerprints, root.Fingerprint)
	if newBug {
		pt.Fingerprints = append(pt.Fingerprints, root.Fingerprint)
	}
	if newBug || pt.LogOwed && !isMessage {
		inc.addNews(pt)
	}
	pt.LogOwed = pt.LogOwed && isMessage
	inc.shortenOldParts()
}

// WidenBlindness updates a MonitorBlind incident, and reports whether that is news: more namespaces are unseen (none stands for
// all), or the watcher has given its first reason.
func (inc *Incident) WidenBlindness(f *Failure, namespaces []string) bool {
	pt, explained := &inc.ByLabels[0], f.Facts.Message != ""
	wider := len(inc.BlindIn) > 0 && (len(namespaces) == 0 ||
		slices.ContainsFunc(namespaces, func(namespace string) bool { return !slices.Contains(inc.BlindIn, namespace) }))
	if wider {
		pt.Summary, inc.BlindIn = f.Summary, namespaces
	} else if inc.Explained || !explained {
		return false
	}
	pt.Evidence.Hint, inc.Explained = f.Hint, explained
	inc.addNews(pt)
	return true
}
