package engine

import (
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func (e *Engine) observeSynced(src *state.Source, s *snapshot.Snapshot) {
	if s.Synced.From < src.Unbroken {
		src.Gap = true // Part of the list was lost.
		return
	}
	// A rebuild's caution lasts through the list that it asked for. What later lists bring has had no incident.
	src.Rebuilt = src.Rebuilt && (!src.EverSynced || src.CatchingUp)
	src.Synced, src.Gap, src.CatchingUp, src.Listing = true, false, false, false
	coverageChanged := src.TakeCoverage(s.Synced)
	src.Context = explain.QuotedContext(s.Synced.Context)
	if !src.EverSynced {
		src.EverSynced, src.Alive, src.Began = true, src.Now, src.Now
		e.step.FirstList = !src.Rebuilt
	}
	if len(src.Namespaces) > 0 {
		for _, w := range e.mem.WorkloadsOf(src) {
			if !src.Watches(w.Namespace) {
				e.dropWorkload(w, event.Unwatched)
			}
		}
	}
	for _, w := range e.mem.Sweep(src, snapshot.Position{Epoch: s.Epoch, N: s.Synced.From}, coverageChanged) {
		e.touch(w)
	}
	e.wakeDue(src)
}

// forget resolves and drops everything of a cluster, or of one of its sources.
func (e *Engine) forget(s *snapshot.Snapshot) {
	how := event.Deleted
	if s.Source != "" {
		how = event.Unwatched
	}
	for _, src := range state.InOrder(e.mem.Sources) {
		if src.Cluster != s.Cluster || s.Source != "" && src.Name != s.Source {
			continue
		}
		if e.step.Now = s.At.UTC(); s.At.IsZero() {
			e.step.Now = src.Now
		}
		for _, n := range e.mem.Nodes {
			if n.Source == src {
				e.mem.DropNode(n)
			}
		}
		for _, w := range e.mem.WorkloadsOf(src) {
			if len(w.Nodes) > 0 { // Another source still sees this node.
				w.MoveTo(w.Nodes[0].Source)
				e.touch(w)
				continue
			}
			if !s.At.IsZero() {
				e.mem.Redate(w, e.step.Now)
			}
			e.dropWorkload(w, how)
		}
		delete(e.mem.Sources, src.Key())
		e.mem.SaveSource(src)
	}
}

// dropWorkload ends a workload's incident and keeps nothing of it, so that it is judged afresh if it is ever seen again.
func (e *Engine) dropWorkload(w *state.Workload, how event.Resolution) {
	flushCrashes(e, w)
	if w.Open != nil {
		e.resolve(w, how)
	}
	for p := range w.Pods {
		e.mem.DropPod(p)
	}
	e.mem.DropWorkload(w)
}

// SourceState is what the worker needs to know of a source.
type SourceState struct {
	Cluster, Name string
	Last          snapshot.Position
	// NeedsList is true when only a resync request will bring a full list.
	NeedsList bool
	// ReportSilence is true if a Silent snapshot would open MonitorBlind here.
	ReportSilence bool
}

// Sources describes the sources that the engine knows.
func (e *Engine) Sources() []SourceState {
	states := make([]SourceState, 0, len(e.mem.Sources))
	for _, src := range state.InOrder(e.mem.Sources) {
		states = append(states, SourceState{
			Cluster: src.Cluster, Name: src.Name, Last: src.Last, NeedsList: src.Gap,
			ReportSilence: e.options.speaksFor(src) && !reportedBlind(e.mem, src),
		})
	}
	return states
}
