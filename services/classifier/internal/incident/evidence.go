package incident

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// enter takes a failure into the part. It reports whether that added it to the list, and whether it is news:
// a mute may name causes and containers, so it must be looked at again for each new pair of them.
func (pt *Part) enter(f *Failure, commands func() []string) (listed, news bool) {
	if f.Pod != "" && len(pt.Examples) < MaxExamples && !slices.Contains(pt.Examples, f.Pod) {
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
		pt.Evidence = scrubbedEvidence(event.Evidence{Hint: f.Hint, Events: f.Events, Commands: commands()})
	}
	// An eviction that was reported of the whole pod is no news when it reaches each container.
	return listed, newCause || newContainer && !(wholePod && EndsWholePod(f.Cause))
}

// CountCrash counts a crash of a pod with those labels. If its part has no log yet, it takes the run's, or else the termination
// message, and holds the next event until the deadline for a log that is promised.
func (inc *Incident) CountCrash(labels map[string]string, cause event.Cause, ended *snapshot.End, log string, deadline time.Time) {
	inc.CrashCount++
	pt := inc.PartWith(labels)
	if pt == nil {
		return
	}
	if pt.CrashCount++; cause != pt.Cause || pt.Evidence.Log != "" && !pt.LogIsMessage {
		return
	}
	if cause == event.AbnormalExit && pt.Evidence.Log == "" {
		pt.setLog(ended.Message)
		pt.LogIsMessage = ended.Message != ""
	}
	pt.setLog(log)
	if ended.LogPending && pt.AwaitedLog == "" {
		inc.hold(pt, ended.ID, deadline)
	}
}

// TakeLog gives a log to the parts that await it, and reports whether any did.
func (inc *Incident) TakeLog(log *snapshot.Log) (awaited bool) {
	for i := range inc.ByLabels {
		pt := &inc.ByLabels[i]
		if pt.AwaitedLog != log.ContainerID || log.ContainerID == "" {
			continue
		}
		pt.AwaitedLog, awaited = "", true
		pt.setLog(log.Text)
		if log.Text != "" && len(inc.ByLabels) > 1 {
			inc.addNews(pt) // It may have gone out without its log, when the wait for another part's ended.
		}
		inc.stopHolding()
	}
	return awaited
}

// OfferLog gives a log that was not promised to the part with those labels, if that is told by this cause and has none yet.
func (inc *Incident) OfferLog(labels map[string]string, cause event.Cause, log *snapshot.Log) (taken bool) {
	pt := inc.PartWith(labels)
	if pt == nil || log.Text == "" || pt.Cause != cause || pt.AwaitedLog != "" || pt.Evidence.Log != "" && !pt.LogIsMessage {
		return false
	}
	if taken = slices.ContainsFunc(pt.Failures, func(f event.Failure) bool {
		return f.Cause == cause && f.PodUID == log.PodUID && f.Container == log.Container
	}); taken {
		pt.setLog(log.Text)
		inc.addNews(pt)
	}
	return taken
}

func (pt *Part) setLog(log string) {
	if log != "" {
		pt.Evidence.Log, pt.LogIsMessage = log, false
		root := crashlog.Read(log)
		pt.Evidence.LogLine, pt.Evidence.Fingerprint = root.Line, root.Fingerprint
	}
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
