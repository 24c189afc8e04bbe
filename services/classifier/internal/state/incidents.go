package state

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

// EndedIncident is what the next incident needs to know of the last.
type EndedIncident struct {
	ID    string           `json:"id"`
	At    time.Time        `json:"at"`
	Flaps int              `json:"flaps,omitempty"`
	How   event.Resolution `json:"how,omitempty"`
	// Recovery is set if it recovered.
	Recovery *Recovery `json:"recovery,omitempty"`
}

// Recovery is what tells whether the next incident is the same trouble again.
type Recovery struct {
	Rhythm incident.Rhythm `json:"rhythm,omitzero"`
	// WellFor is how long the workload had been well when the incident ended, in Revision.
	WellFor  time.Duration `json:"wellFor,omitempty"`
	Revision string        `json:"revision,omitempty"`
}

// CrashCounter counts an incident's crashes with one cause and instance index. It is a record of its own,
// so that a crash costs the same in a StatefulSet of any size.
type CrashCounter struct {
	Key         string `json:"key"`
	WorkloadKey string `json:"workload"`
	Count       int    `json:"count"`
}

// Counter returns the open incident's counter for a cause and instance, and marks it as changed.
func (mem *Memory) Counter(w *Workload, cause event.Cause, index *int) *CrashCounter {
	key := w.Open.ID + "/" + string(cause)
	if index != nil {
		key += "/" + strconv.Itoa(*index)
	}
	t := mem.Counters[key]
	if t == nil {
		t = &CrashCounter{Key: key, WorkloadKey: w.Key}
		mem.Counters[key], w.Counters = t, append(w.Counters, t)
	}
	mem.saveCounter(t)
	return t
}

// Close removes the open incident and all that refers to it.
func (mem *Memory) Close(w *Workload) {
	for _, t := range w.Counters {
		delete(mem.Counters, t.Key)
		mem.saveCounter(t)
	}
	if w.Count.Failed+w.Count.Unrecovered+w.Count.Failing > 0 {
		for p := range w.Pods {
			if p.Is(IsFailed | IsUnrecovered | IsFailing) {
				p.Set(IsFailed, false)
				p.Set(IsUnrecovered, false)
				p.Set(IsFailing, false)
				mem.SavePod(p)
			}
		}
	}
	mem.dropIncident(w.Open.ID)
	w.Open, w.Counters, w.Since.Unattended, w.Since.AtZero = nil, nil, time.Time{}, time.Time{}
	mem.SaveWorkload(w)
}

// CountCrash counts a crash of a pod that has failed in the open incident. It returns the absolute counts that Kubernetes Events need.
func (mem *Memory) CountCrash(p *Pod, cause event.Cause) (ofPod, ofInstance int) {
	if p.Crashes == nil {
		p.Crashes = map[event.Cause]int{}
	}
	p.Crashes[cause]++
	t := mem.Counter(p.Workload, cause, p.Index)
	t.Count++
	p.Set(IsFailing, p.Is(IsLive))
	return p.Crashes[cause], t.Count
}

// Resolved remembers the workload's incident, which has just been resolved, and closes it.
func (mem *Memory) Resolved(w *Workload) {
	inc := w.Open
	w.Last = &EndedIncident{ID: inc.ID, At: inc.ResolvedAt, How: inc.Resolution, Flaps: inc.Flaps}
	if inc.Resolution == event.Recovered && inc.Cause != event.MonitorBlind {
		w.Last.Recovery = &Recovery{
			Rhythm: inc.FinalRhythm(inc.ResolvedAt), WellFor: inc.WellFor(inc.ResolvedAt), Revision: w.CurrentRevision(),
		}
	}
	w.rememberBadRevisions()
	mem.Close(w)
}

// Reopen gives the workload's incident a new id, in every record that refers to it.
func (mem *Memory) Reopen(w *Workload) {
	inc, used := w.Open, w.Open.ID
	inc.Reopen(Digest(used, "reopened"))

	mem.dropIncident(used)
	mem.SaveWorkload(w)
	for p := range w.Pods {
		if p.Incident == used {
			p.Incident = inc.ID
			mem.SavePod(p)
		}
	}
	for _, t := range w.Counters {
		delete(mem.Counters, t.Key)
		mem.saveCounter(t)
		t.Key = inc.ID + strings.TrimPrefix(t.Key, used)
		mem.Counters[t.Key] = t
		mem.saveCounter(t)
	}
}

// OpenIncident starts the workload's incident for its first failure, which it does not yet enter.
func (w *Workload) OpenIncident(f *incident.Failure, now time.Time, limits *policy.Thresholds) {
	id, flaps := Digest(w.Cluster, cmp.Or(w.Ref.UID, w.Key), f.Trigger), 0
	switch src, last := w.Source, w.Last; {
	case last != nil:
		// The same trigger can come back, as when an ignore rule is lifted from a pod that still fails.
		id = Digest(id, last.ID)
		if now.Sub(last.At) < limits.FlapWindow {
			flaps = last.Flaps + 1
		}
	case f.FirstSight || !f.At.After(src.Began) || !now.After(src.Began):
		// It is older than our watch, so it may have had an incident before its cluster or namespace was forgotten.
		id = Digest(id, fmt.Sprint(src.Last.Epoch, "/", src.Began.UnixNano()))
	}
	w.Open = incident.Open(id, w.About(), w.Count.Live, now)
	w.Open.Flaps = flaps
	// A failure of another revision is other trouble.
	if last := w.Last; last != nil && last.Recovery != nil && last.Recovery.Revision == w.CurrentRevision() {
		w.Open.Return(last.Recovery.Rhythm, now.Sub(last.At), now.Sub(last.At)+last.Recovery.WellFor, limits)
	}
}

// AddVerdict keeps a decision for "crashfeed why", unless it is there already.
func (mem *Memory) AddVerdict(w *Workload, now time.Time, v record.Verdict) {
	if slices.ContainsFunc(w.Verdicts, func(old record.Verdict) bool { old.At = time.Time{}; return old == v }) {
		return
	}
	v.At = now
	w.Verdicts = incident.KeepLast(w.Verdicts, v, rememberedVerdicts)
	mem.saveVerdicts(w)
}
