package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// FinishRebuild adopts what was recalled, so that nothing is told twice or left open. What the engine already knows stays
// as it is. Every source then needs a full list.
func (e *Engine) FinishRebuild() {
	e.BeginRebuild()
	e.pruneRecalled()
	r := e.rebuild
	e.step = step{now: r.newest}
	for key, w := range e.workloads {
		if told := r.workloads[key]; w.Open != nil && w.Open.Version > 0 && (told == nil || told.open == nil) {
			e.close(w) // It has ended, or nobody was told. If it still fails, the full list opens it again.
		}
	}
	// The end of an incident must not bring back a source that was forgotten.
	forgettable := func(told *recalled) bool {
		return told.open == nil && (told.lastHow == event.Deleted || told.lastHow == event.Unwatched) &&
			!slices.ContainsFunc(told.crashes, func(c recalledCrash) bool { return !told.over(&c) })
	}
	for _, told := range r.workloads {
		if !forgettable(told) {
			src := e.source(told.about.Cluster, cmp.Or(told.about.Source, "all"))
			src.Rebuilt, src.Now = src.Rebuilt || !src.Primed, cmp.Or(src.Now, r.newest)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.workloads)) {
		if told := r.workloads[key]; e.sources[told.about.Cluster+"/"+cmp.Or(told.about.Source, "all")] != nil {
			e.adopt(key, told)
		}
		delete(r.workloads, key)
	}
	e.dropOldEnds(r.newest.Add(-tombstoneLife))
	for _, w := range e.step.touched {
		w.touched = false
	}
	for _, src := range e.sources {
		src.Synced, src.Gap, src.CatchingUp = false, true, true
		e.saveSource(src)
	}
	e.rebuild = nil
}

// dropOldEnds forgets the ends that a replay has held for want of a whole list, if they are history or their incident is over.
// They had their verdict long ago, and what was published of them may have been pruned.
func (e *Engine) dropOldEnds(before time.Time) {
	for _, p := range e.pods {
		last := p.workload.Last
		judged := func(x end) bool {
			at := cmp.Or(x.FinishedAt, x.Seen)
			return at.Before(before) && (x.History && !x.Current || last != nil && at.Before(last.At))
		}
		for _, m := range p.Containers {
			if m.Past != nil && len(m.Past.Pending) > 0 {
				m.Past.Pending = slices.DeleteFunc(m.Past.Pending, judged)
				e.savePod(p)
			}
		}
	}
}

func (e *Engine) adopt(key string, told *recalled) {
	w, about := e.workloads[key], &told.about
	if w == nil {
		src := e.source(about.Cluster, cmp.Or(about.Source, "all"))
		w = e.workload(src, about.Namespace, &snapshot.Chain{Workload: about.Workload, Owners: about.Owners})
		w.Gone = w.Ref.Kind == kindNode // Until the list shows it.
	}
	e.saveWorkload(w)
	w.source.agenda.wakeWorkload(w, time.Time{})
	if last := told.last; last != nil {
		if inc := w.Open; inc != nil && (inc.ID == last.ID || inc.Version == 0 && inc.OpenedAt.Before(last.At)) {
			e.close(w)
		}
		// What is no longer watched is judged afresh when it is seen again.
		if told.lastHow != event.Unwatched && (w.Last == nil || !last.At.Before(w.Last.At)) {
			w.Last = last
		}
	}
	if told.open != nil {
		e.adoptIncident(w, told.open)
	}
	told.fold()
	for i := range told.crashes {
		c := &told.crashes[i]
		e.adoptCrash(w, c, told.over(c) || told.open != nil && told.open.ID == c.incidentID)
	}
}

// places counts the pairs of cause and container in each part, a rise in which is news.
func places(inc *event.Incident) (count int) {
	for _, pt := range partsOf(inc) {
		seen := map[string]bool{}
		for _, f := range pt.Failures {
			seen[string(f.Cause)+"/"+f.Container] = true
		}
		count += len(seen)
	}
	return count
}

// knowsAll reports whether an incident that a replay has made lacks nothing that was published of it.
func knowsAll(replayed, told *event.Incident) bool {
	return places(replayed) >= places(told) && !slices.ContainsFunc(told.Causes, func(c event.Cause) bool { return !slices.Contains(replayed.Causes, c) })
}

func (e *Engine) adoptIncident(w *workload, told *event.Incident) {
	if inc := w.Open; inc != nil && inc.ID == told.ID && inc.Version >= told.Version && knowsAll(w.view(), told) {
		inc.OpenedAt, inc.Preexisting, inc.DownAgain = told.OpenedAt, told.Preexisting, max(inc.DownAgain, told.DownAgain)
		if inc.Severity = higher(inc.Severity, told.Severity); inc.Version == told.Version {
			inc.Told.Severity, inc.Told.DownAgain = told.Severity, told.DownAgain
			return
		}
		// A replay of part of the snapshots found news that nobody was told.
		inc.Version, inc.Told = told.Version, (&incident{Incident: *told, News: inc.News}).telling()
		if places(w.view()) > places(told) {
			inc.News++
		}
		return
	}
	inc := &incident{Incident: *told, Needed: told.Pods.Total, Born: told.OpenedAt, Explained: true}
	if replayed := w.Open; replayed != nil && replayed.ID != told.ID {
		e.close(w)
	} else if replayed != nil {
		inc.Fatal, inc.Revisions = replayed.Fatal, replayed.Revisions
	}
	inc.NodeDown = w.Ref.Kind == kindNode && w.Ref.UID != "" && len(w.nodes) == 0 && told.Pods.Failing > 0
	parts := slices.Clone(partsOf(told))
	for i := range parts {
		var context string
		parts[i].Evidence, context = unadvised(parts[i].Evidence)
		w.source.Context = cmp.Or(w.source.Context, context)
	}
	inc.Parts = parts
	inc.split()
	for _, pt := range inc.ByLabels {
		for i := range pt.Failures {
			e.adoptFailure(w, inc, &pt.Failures[i], pt.Labels)
		}
	}
	if len(w.pods) == 0 && w.Spec == nil {
		w.RunOnce, w.Labels = told.Severity == event.Info, told.Labels
	}
	inc.Told = inc.telling()
	w.Open = inc
}

func (e *Engine) adoptFailure(w *workload, inc *incident, f *event.Failure, labels map[string]string) {
	inc.LastFailure, inc.Born = latest(inc.LastFailure, f.At), latest(inc.Born, f.At)
	// A run that failed with no crash is over only when another succeeds.
	inc.Fatal = inc.Fatal || w.isBatch() && (f.Pod == "" && f.Cause == event.AbnormalExit || endsWholePod(f.Cause))
	p := e.pods[podKey{w.Cluster, f.PodUID}]
	if p == nil || p.workload != w {
		return
	}
	if p.Incident != inc.ID {
		p.Incident, p.Crashes = inc.ID, nil
	}
	// A replay may have judged the pod under another incident's id, and its death is judged only once.
	p.Labels, inc.Fatal = known(labels), inc.Fatal || p.Mourned
	p.set(isDead, p.Mourned && p.Present && p.Ignored == "")
	w.source.agenda.wakePod(p, time.Time{})
	e.savePod(p)
}

func (e *Engine) adoptCrash(w *workload, crash *recalledCrash, announced bool) {
	fail := &failure{Failure: crash.failure, Trigger: crash.id, HasLog: true, Labels: crash.labels}
	p := e.podRecord(w, fail.PodUID, fail.Pod)
	e.savePod(p)
	w.source.agenda.wakePod(p, time.Time{})

	m := p.container(fail.Container)
	news := !m.hasEnded(crash.containerID) && crash.run >= m.Accounted
	if news {
		m.markEnded(crash.containerID, fail.At)
		m.Accounted, m.Past.Owed = crash.run+1, 0
	}
	same := func(x end) bool { return x.containerID() == crash.containerID && x.Run == crash.run }
	if m.Past != nil && slices.ContainsFunc(m.Past.Pending, same) {
		m.Past.Pending, news = slices.DeleteFunc(m.Past.Pending, same), true
	}

	// A crash bears its pod's labels of the moment, while the pod stays in its part when only a version changes.
	for i := 0; w.Open != nil && i < len(w.Open.ByLabels) && w.Open.partWith(fail.Labels) == nil; i++ {
		if pt := &w.Open.ByLabels[i]; slices.Contains(pt.Examples, fail.Pod) && sameButVersion(pt.Labels, fail.Labels) {
			fail.Labels = known(pt.Labels)
		}
	}
	// The memory went while the incident, or its news of this crash, waited for a log.
	unannounced := crash.incidentID != "" && !announced && (w.Open == nil || w.Open.Version == 0)
	if unannounced && w.Open == nil {
		w.RunOnce = w.RunOnce || crash.severity == event.Info
	}
	if (unannounced || news && w.Open != nil && w.Open.ID == crash.incidentID) && e.raise(w, fail) && w.Open.ID != crash.incidentID {
		w.Open.ID, w.Open.OpenedAt = crash.incidentID, crash.at
	}
	inc := w.Open
	if inc == nil || inc.ID != crash.incidentID {
		return
	}
	if p.Incident != inc.ID || p.Crashes == nil {
		p.Incident, p.Crashes = inc.ID, map[event.Cause]int{}
	}
	p.Labels, p.Crashes[fail.Cause] = fail.Labels, max(p.Crashes[fail.Cause], crash.podCount)
	if t := e.tally(w, fail.Cause, fail.InstanceIndex); t.Count < crash.instanceCount {
		t.Count = crash.instanceCount
		uncounted := -inc.CrashCount
		for _, t := range w.tallies {
			uncounted += t.Count
		}
		if uncounted > 0 {
			inc.CrashCount += uncounted
			cmp.Or(inc.partWith(fail.Labels), &inc.ByLabels[0]).CrashCount += uncounted
		}
	}
	inc.LastFailure = latest(inc.LastFailure, fail.At)
	if p.Created.IsZero() || inc.Born.Before(p.Created) {
		// Only a success after this crash is a recovery.
		inc.Born = latest(inc.Born, cmp.Or(p.Created, fail.At))
	}
	if news {
		m.Past.Down, inc.WellSince = fail, time.Time{}
	}
}
