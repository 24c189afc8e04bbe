package chaos

import (
	"slices"
	"time"
)

func (v *verdict) checkCrashEvents() {
	type place struct {
		workload *workloadRecord
		pod      *podRecord
		run      int
	}
	places := map[string]place{}
	for _, w := range v.did.workloads {
		for _, pod := range w.pods {
			for run, e := range pod.ends {
				places[e.containerID] = place{w, pod, run}
			}
		}
	}
	for _, message := range v.got.stream {
		crash := message.Event.Crash
		if crash == nil {
			continue
		}
		at, known := places[crash.ContainerID]
		if !known {
			v.violate(noneInvented, "message %d: %s/%s had no such end: %s", message.Sequence, crash.Namespace, crash.Pod, crash.Summary)
			continue
		}
		e := at.pod.ends[at.run]
		if crash.PodUID != at.pod.uid || crash.Workload.UID != at.workload.uid || crash.Run != at.run ||
			crash.Cause != e.cause || crash.ExitCode == nil || *crash.ExitCode != e.exitCode {
			v.violate(noneInvented, "message %d misreports run %d of %s, %s with exit %d", message.Sequence, at.run, at.pod.name, e.cause, e.exitCode)
		}
		if first, again := v.reported[e]; again {
			v.violate(noneTwice, "run %d of %s is messages %d and %d", at.run, at.pod.name, first.Sequence, message.Sequence)
			continue
		}
		v.reported[e] = message
		if crash.IncidentID == "" {
			if !at.pod.deleted {
				v.violate(openedOnce, "message %d: run %d of %s belongs to no incident", message.Sequence, at.run, at.pod.name)
			}
			continue
		}
		h := v.history(crash.IncidentID)
		h.crashes = append(h.crashes, crash)
		if h.lastEnd == nil || e.write.from.After(h.lastEnd.write.from) {
			h.lastEnd = e
		}
	}
}

func (v *verdict) checkEnds() {
	blind := v.blindSpans()
	for _, w := range v.did.workloads {
		before := v.counts.ends
		for _, pod := range w.pods {
			v.checkPod(pod, blind[w.namespace])
		}
		if v.counts.ends > before {
			v.counts.crashedWorkloads++
		}
	}
}

func (v *verdict) checkPod(pod *podRecord, blind []span) {
	// Only a later crash can count an end that was missed. Past the last one, the pod must have gone unseen.
	crashes, missed, upToLastCrash := 0, 0, 0
	for run, e := range pod.ends {
		message, reported := v.reported[e]
		if reported {
			crashes, missed, upToLastCrash = crashes+1, missed+message.Event.Crash.MissedRestarts, run+1
		}
		if !e.goneAt.IsZero() && slices.ContainsFunc(blind, func(s span) bool { return s.holds(span{e.write.to, e.goneAt}) }) {
			continue
		}
		v.counts.owed++
		if !reported {
			v.pending(noneLost, "run %d of %s, shown %s", run, pod.name, span{e.write.to, e.goneAt})
		}
	}
	if crashes+missed != upToLastCrash {
		v.pending(restCounted, "%s had ended %d times at its last crash event, but has %d events and %d missedRestarts", pod.name, upToLastCrash, crashes, missed)
	}
	v.counts.ends += len(pod.ends)
	v.counts.crashes += crashes
	v.counts.missed += missed
}

// resyncTime is how long after the pipeline flows again it may take to list what it lost.
const resyncTime = 5 * time.Second

// blindSpans returns, by namespace, when an end could come and go unseen. A namespace's snapshots travel in order, so
// a fault blinds it from the last end that was out before the fault to the first later one that comes out after it.
func (v *verdict) blindSpans() map[string][]span {
	byNamespace := map[string][]*end{}
	for e, message := range v.reported {
		byNamespace[message.Event.Crash.Namespace] = append(byNamespace[message.Event.Crash.Namespace], e)
	}
	blind := map[string][]span{}
	for namespace, ends := range byNamespace {
		var spans []span
		for _, f := range v.did.faults {
			if f.blinds {
				spans = append(spans, v.widen(f.span, ends))
			}
		}
		blind[namespace] = merge(spans)
	}
	return blind
}

func (v *verdict) widen(fault span, ends []*end) (blind span) {
	for _, e := range ends {
		out := v.reported[e].At
		if out.Before(fault.from) && e.write.from.After(blind.from) {
			blind.from = e.write.from
		}
		if over := out.Add(resyncTime); e.write.from.After(fault.to) && (blind.to.IsZero() || over.Before(blind.to)) {
			blind.to = over
		}
	}
	return blind
}

func (s span) holds(inner span) bool {
	return !inner.from.Before(s.from) && (s.to.IsZero() || !inner.to.After(s.to))
}

func merge(spans []span) (merged []span) {
	slices.SortFunc(spans, func(a, b span) int { return a.from.Compare(b.from) })
	for _, s := range spans {
		n := len(merged) - 1
		switch {
		case n < 0 || !merged[n].holds(span{s.from, s.from}):
			merged = append(merged, s)
		case !merged[n].to.IsZero() && (s.to.IsZero() || s.to.After(merged[n].to)):
			merged[n].to = s.to
		}
	}
	return merged
}
