package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// FinishRebuild adopts what was recalled, so that nothing is told twice or left open. What the engine already knows stays
// as it is. Every source then needs a full list.
func (e *Engine) FinishRebuild() {
	e.BeginRebuild()
	r := e.rebuild
	r.prune(e.mem, e.step.Limits)
	e.step.Now, e.step.FirstList, e.touched = r.newest, false, nil
	for _, w := range e.mem.Workloads() {
		if told := r.workloads[w.Key]; w.Open != nil && w.Open.Version > 0 && (told == nil || told.open == nil) {
			e.mem.Close(w) // It has ended, or nobody was told. If it still fails, the full list opens it again.
		}
	}
	// The end of an incident must not bring back a source that was forgotten.
	forgettable := func(told *recalled) bool {
		return told.open == nil && (told.lastHow == event.Deleted || told.lastHow == event.Unwatched) &&
			!slices.ContainsFunc(told.crashes, func(c recalledCrash) bool { return !told.over(&c) })
	}
	for _, told := range r.workloads {
		if !forgettable(told) {
			src := e.mem.Source(told.about.Cluster, cmp.Or(told.about.Source, "all"), true)
			src.Rebuilt, src.Now = src.Rebuilt || !src.EverSynced, cmp.Or(src.Now, r.newest)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.workloads)) {
		if told := r.workloads[key]; e.mem.Sources[told.about.Cluster+"/"+cmp.Or(told.about.Source, "all")] != nil {
			e.adopt(key, told)
		}
		delete(r.workloads, key)
	}
	dropOldEnds(e.mem, r.newest.Add(-state.TombstoneLife))
	for _, w := range e.touched {
		w.Touched = false
	}
	for _, src := range e.mem.Sources {
		src.Synced, src.Gap, src.CatchingUp = false, true, true
		e.mem.SaveSource(src)
	}
	e.rebuild = nil
}

// dropOldEnds forgets the ends that a replay has held for want of a whole list, if they are history or their incident is over.
// They were judged long ago, and what was published of them may have been pruned.
func dropOldEnds(mem *state.Memory, before time.Time) {
	for _, p := range mem.Pods() {
		last := p.Workload.Last
		judged := func(x state.End) bool {
			at := cmp.Or(x.FinishedAt, x.Seen)
			return at.Before(before) && (x.Old && !x.Current || last != nil && at.Before(last.At))
		}
		for _, m := range p.Containers {
			if m.History != nil && len(m.History.Pending) > 0 {
				m.History.Pending = slices.DeleteFunc(m.History.Pending, judged)
				mem.SavePod(p)
			}
		}
	}
}

func (e *Engine) adopt(key string, told *recalled) {
	w, about := e.mem.WorkloadAt(key), &told.about
	if w == nil {
		src := e.mem.Source(about.Cluster, cmp.Or(about.Source, "all"), true)
		w = e.mem.Workload(src, about.Namespace, &snapshot.Chain{Workload: about.Workload, Owners: about.Owners})
		w.Gone = w.Ref.Kind == state.KindNode // Until the list shows it.
	}
	e.mem.SaveWorkload(w)
	w.Source.Schedule.WakeWorkload(w, time.Time{})
	replayed, replayedID := w.Open, ""
	if replayed != nil {
		replayedID = replayed.ID
	}
	if last := told.last; last != nil {
		if inc := w.Open; inc != nil && (inc.ID == last.ID || inc.Version == 0 && inc.OpenedAt.Before(last.At)) {
			e.mem.Close(w)
		}
		// What is no longer watched is judged afresh when it is seen again.
		if told.lastHow != event.Unwatched && (w.Last == nil || !last.At.Before(w.Last.At)) {
			w.Last = last
		}
	}
	if told.open != nil {
		adoptIncident(e.mem, w, told.open)
	}
	told.fold()
	// The replay may hold an incident for crashes that were published with none, as when it did not see their workload go.
	// If the pod still fails, the full list opens one.
	if inc := w.Open; inc != nil && inc.Version == 0 && inc.CrashCount > 0 && len(told.crashes) > 0 &&
		!slices.ContainsFunc(told.crashes, func(c recalledCrash) bool { return c.incidentID != "" && !told.over(&c) }) {
		e.mem.Close(w)
	}
	for i := range told.crashes {
		c := &told.crashes[i]
		w.Held.Drop(c.id)
		e.adoptCrash(w, c, told.over(c) || told.open != nil && told.open.ID == c.incidentID)
	}
	if replayed != nil && w.Open != nil && w.Open.ID != replayedID && (told.last == nil || told.last.ID != replayedID) {
		moveHeldCrashes(e.mem, w, replayedID, w.Open != replayed)
	}
}

// moveHeldCrashes gives the open incident the crashes that still wait for their logs. A replay that lacked the older snapshots
// put them in an incident of its own, of which nobody will hear.
func moveHeldCrashes(mem *state.Memory, w *state.Workload, from string, uncounted bool) {
	inc := w.Open
	for _, held := range w.Held.Crashes {
		crash := held.Event.Crash
		if crash.IncidentID != from {
			continue
		}
		crash.IncidentID = inc.ID
		if p := mem.Pod(w.Cluster, crash.PodUID); p != nil && uncounted {
			joinIncident(p, inc)
			crash.PodCount, crash.InstanceCount = mem.CountCrash(p, crash.Cause)
			addCrashes(inc, p.LastLabels(), 1, crash.MissedRestarts)
			mem.SavePod(p)
		}
	}
}

// joinIncident starts a pod's counts afresh unless they are this incident's.
func joinIncident(p *state.Pod, inc *incident.Incident) {
	if p.Incident != inc.ID || p.Crashes == nil {
		p.Incident, p.Crashes = inc.ID, map[event.Cause]int{}
	}
}

// addCrashes counts crashes that an adopted incident's last event did not include.
func addCrashes(inc *incident.Incident, labels map[string]string, crashes, missed int) {
	inc.CountMissed(labels, missed)
	inc.CrashCount += crashes
	cmp.Or(inc.PartWith(labels), &inc.ByLabels[0]).CrashCount += crashes
}

// adoptIncident makes the workload's open incident agree with its last event.
func adoptIncident(mem *state.Memory, w *state.Workload, told *event.Incident) {
	replayed := w.Open
	if replayed != nil && replayed.Reconcile(told) {
		return
	}
	plain := *told
	plain.Parts = slices.Clone(incident.PartsOf(told))
	for i := range plain.Parts {
		var context string
		plain.Parts[i].Evidence, context = explain.Unpublished(plain.Parts[i].Evidence)
		w.Source.Context = cmp.Or(w.Source.Context, context)
	}
	inc := incident.FromPublished(&plain)
	if replayed != nil && replayed.ID != told.ID {
		mem.Close(w)
	} else if replayed != nil {
		inc.Fatal, inc.Revisions, inc.Suspects, inc.Rhythm = replayed.Fatal, replayed.Revisions, replayed.Suspects, replayed.Rhythm
	}
	inc.NodeDown = w.Ref.Kind == state.KindNode && w.Ref.UID != "" && len(w.Nodes) == 0 && told.Pods.Failing > 0
	for _, pt := range inc.ByLabels {
		for i := range pt.Failures {
			adoptFailure(mem, w, inc, &pt.Failures[i], pt.Labels)
		}
	}
	if len(w.Pods) == 0 && w.Spec == nil {
		w.RunOnce, w.Labels = told.Severity == event.Info, told.Labels
	}
	w.Open = inc
}

func adoptFailure(mem *state.Memory, w *state.Workload, inc *incident.Incident, f *event.Failure, labels map[string]string) {
	inc.LastFailure, inc.PodCreated = instant.Latest(inc.LastFailure, f.At), instant.Latest(inc.PodCreated, f.At)
	// A run that failed with no crash is over only when another succeeds.
	inc.Fatal = inc.Fatal || w.IsBatch() && (f.Pod == "" && f.Cause == event.AbnormalExit || incident.EndsWholePod(f.Cause))
	p := mem.Pod(w.Cluster, f.PodUID)
	if p == nil || p.Workload != w {
		return
	}
	if p.Incident != inc.ID {
		p.Incident, p.Crashes = inc.ID, nil
	}
	// A replay may have judged the pod under another incident's id, and its end is judged only once.
	p.Labels, inc.Fatal = state.Known(labels), inc.Fatal || p.EndJudged
	p.Set(state.IsFailed, p.EndJudged && p.Present && p.Ignored == "")
	w.Source.Schedule.WakePod(p, time.Time{})
	mem.SavePod(p)
}

func (e *Engine) adoptCrash(w *state.Workload, crash *recalledCrash, announced bool) {
	fail := &incident.Failure{Failure: crash.failure, Trigger: crash.id, HasLog: true, Labels: crash.labels, Observed: crash.at}
	p := e.mem.PodRecord(w, fail.PodUID, fail.Pod, e.step.Now)
	e.mem.SavePod(p)
	w.Source.Schedule.WakePod(p, time.Time{})

	m := p.Container(fail.Container)
	news := !m.HasEnded(crash.containerID) && crash.run >= m.Accounted
	if news {
		m.MarkEnded(crash.containerID, fail.At)
		m.Accounted, m.History.Unreported = crash.run+1, 0
	}
	same := func(x state.End) bool { return x.ContainerID() == crash.containerID && x.Run == crash.run }
	if m.History != nil && slices.ContainsFunc(m.History.Pending, same) {
		m.History.Pending, news = slices.DeleteFunc(m.History.Pending, same), true
	}

	// A crash bears its pod's labels of the moment, while the pod stays in its part when only a version changes.
	for i := 0; w.Open != nil && i < len(w.Open.ByLabels) && w.Open.PartWith(fail.Labels) == nil; i++ {
		if pt := &w.Open.ByLabels[i]; slices.Contains(pt.Examples, fail.Pod) && incident.SameButVersion(pt.Labels, fail.Labels) {
			fail.Labels = state.Known(pt.Labels)
		}
	}
	// A replay may first have seen the crash after its pod was relabelled.
	if h := m.History; h != nil && h.LastCrash != nil && h.LastCrash.Trigger == crash.id && fail.Labels != nil {
		h.LastCrash.Labels = fail.Labels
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
	joinIncident(p, inc)
	p.Labels, p.Crashes[fail.Cause] = fail.Labels, max(p.Crashes[fail.Cause], crash.podCount)
	if t := e.mem.Counter(w, fail.Cause, fail.InstanceIndex); t.Count < crash.instanceCount {
		t.Count = crash.instanceCount
		uncounted := -inc.CrashCount
		for _, t := range w.Counters {
			uncounted += t.Count
		}
		if uncounted > 0 {
			addCrashes(inc, fail.Labels, uncounted, crash.missed)
		}
	}
	inc.LastFailure = instant.Latest(inc.LastFailure, fail.At)
	if p.Created.IsZero() || inc.PodCreated.Before(p.Created) {
		// Only a success after this crash is a recovery.
		inc.PodCreated = instant.Latest(inc.PodCreated, cmp.Or(p.Created, fail.At))
	}
	if news {
		m.History.LastCrash = fail
		inc.Relapse()
	}
}
