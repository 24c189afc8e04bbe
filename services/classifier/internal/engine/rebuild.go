package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// rebuild is what has been published beyond the engine's memory, folded so that it grows with the workloads and pods
// that still matter and not with the events.
type rebuild struct {
	workloads map[string]*recalled
	// events counts those recalled so far, of which the latest is dated newest.
	events int
	newest time.Time
}

// recalled is what was published of one workload.
type recalled struct {
	about event.About
	open  *event.Incident
	last  *state.EndedIncident
	// lastHow is how the last incident ended, and lastOrder the number of that event.
	lastHow   event.Resolution
	lastOrder int
	crashes   []recalledCrash
	// foldAt is how many crashes it may have before those that later ones stand for are dropped.
	foldAt int
}

type recalledCrash struct {
	failure                      event.Failure
	labels                       map[string]string
	id, containerID, incidentID  string
	run, podCount, instanceCount int
	missed                       int
	severity                     event.Severity
	order                        int
	at                           time.Time
}

// BeginRebuild starts to make an engine whose memory was lost or set back agree with what has been published.
// Recall and a silent replay of snapshots follow, and then FinishRebuild. The first list that the engine meets is then no
// first sight of the cluster: what had long been failing has its incident already, so no timer starts from an object's
// own time, which a wrong clock would make due at once.
func (e *Engine) BeginRebuild() {
	if e.rebuild == nil {
		e.rebuild = &rebuild{workloads: map[string]*recalled{}}
	}
}

// Recall takes what was published: first the open incidents as they were last told, and then, in order, every event that
// the memory may lack. An event may come more than once.
func (e *Engine) Recall(ev event.Event) {
	e.BeginRebuild()
	r, about := e.rebuild, ev.About()
	r.events, r.newest = r.events+1, instant.Latest(r.newest, ev.Time)
	key := state.WorkloadKey(about.Cluster, about.Namespace, about.Workload)
	told := r.workloads[key]
	if told == nil {
		told = &recalled{}
		r.workloads[key] = told
	}
	labels := about.Labels
	about.Labels, about.Summary = nil, ""
	told.about = about

	switch inc := ev.Incident; {
	case ev.Crash != nil:
		told.addCrash(ev, labels, r.events)
		if w := e.mem.WorkloadAt(key); w != nil {
			w.Held.Drop(ev.ID)
		}
	case inc == nil:
	case inc.State == event.Resolved:
		if open := told.open; open != nil && (open.ID == inc.ID || open.OpenedAt.Before(inc.ResolvedAt)) {
			told.open = nil
		}
		told.last = &state.EndedIncident{ID: inc.ID, At: inc.ResolvedAt, How: inc.Resolution, Flaps: inc.Flaps}
		told.lastHow, told.lastOrder = inc.Resolution, r.events
		if inc.Resolution == event.Unwatched {
			told.crashes = nil
		}
		told.fold()
	case told.last != nil && told.last.ID == inc.ID: // An incident never opens again.
	case told.open == nil, told.open.ID == inc.ID && told.open.Version < inc.Version,
		told.open.ID != inc.ID && !inc.OpenedAt.Before(told.open.OpenedAt):
		told.open = inc
	}
	const pruneEvery = 500
	if r.events%pruneEvery == 0 {
		r.prune(e.mem, e.step.Limits)
	}
}

func (r *recalled) addCrash(ev event.Event, labels map[string]string, order int) {
	c := ev.Crash
	if n := len(r.crashes); n > 0 && r.crashes[n-1].labels != nil && maps.Equal(r.crashes[n-1].labels, labels) {
		labels = r.crashes[n-1].labels
	}
	r.crashes = append(r.crashes, recalledCrash{
		failure: event.Failure{
			Cause: c.Cause, Pod: c.Pod, PodUID: c.PodUID, InstanceIndex: c.InstanceIndex, Container: c.Container,
			Summary: c.Summary, At: cmp.Or(c.FinishedAt, ev.Time), Crashed: true,
		},
		labels: state.Known(labels), id: ev.ID, containerID: c.ContainerID, incidentID: c.IncidentID,
		run: c.Run, missed: c.MissedRestarts, podCount: c.PodCount, instanceCount: c.InstanceCount, severity: c.Severity, order: order, at: ev.Time,
	})
	if len(r.crashes) > r.foldAt {
		r.fold()
	}
}

// over reports whether the crash's incident has ended.
func (r *recalled) over(c *recalledCrash) bool {
	return r.last != nil && (c.order < r.lastOrder || c.incidentID == r.last.ID)
}

// fold keeps of each container the two last crashes, which its status may still show, and the last of each cause,
// which has the counts. One that followed missed restarts is their only record, so it stays too.
func (r *recalled) fold() {
	type place struct {
		pod, container string
		cause          event.Cause
	}
	later, seen := map[place]int{}, map[string]bool{}
	var kept []recalledCrash
	for _, c := range slices.Backward(r.crashes) {
		ofCause := place{c.failure.PodUID, c.failure.Container, c.failure.Cause}
		ofContainer := place{ofCause.pod, ofCause.container, ""}
		if seen[c.id] || later[ofContainer] >= 2 && (later[ofCause] > 0 && c.missed == 0 || r.over(&c)) {
			continue
		}
		if r.over(&c) {
			c.failure.Summary, c.labels = "", nil
		}
		seen[c.id] = true
		later[ofContainer]++
		later[ofCause]++
		kept = append(kept, c)
	}
	slices.Reverse(kept)
	r.crashes, r.foldAt = kept, 2*len(kept)+2
}

// prune drops what an engine with no memory of the source takes for history anyway when it sees it.
func (r *rebuild) prune(mem *state.Memory, limits *policy.Thresholds) {
	for key, told := range r.workloads {
		if src := mem.Sources[told.about.Cluster+"/"+told.about.Source]; src != nil && src.EverSynced {
			continue
		}
		told.crashes = slices.DeleteFunc(told.crashes, func(c recalledCrash) bool {
			return (told.over(&c) || c.incidentID == "") && r.newest.Sub(c.at) > state.TombstoneLife+limits.RecoverAfter
		})
		if len(told.crashes) > 0 {
			continue
		}
		told.crashes = nil
		if told.open == nil && (told.last == nil || r.newest.Sub(told.last.At) > max(limits.ExpireAfter, limits.FlapWindow)) {
			delete(r.workloads, key)
		}
	}
}
