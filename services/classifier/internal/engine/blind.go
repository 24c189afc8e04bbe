package engine

import (
	"cmp"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// speaksFor is true in the one partition that reports on the source's cluster as a whole.

func (o Options) speaksFor(src *state.Source) bool {
	return o.Partitions == 0 || snapshot.PartitionOf(src.Cluster, "", o.Partitions) == o.Partition
}

// reportedBlind reports whether MonitorBlind is open for the source as a whole.
func reportedBlind(mem *state.Memory, src *state.Source) bool {
	w := mem.BlindWorkload(src)
	return w != nil && len(w.Open.BlindIn) == 0
}

// Watching reports whether a source is synced, can list all its pods, and its watch has lately proved alive.
func (e *Engine) Watching(cluster, name string) bool {
	src := e.mem.Sources[cluster+"/"+name]
	return src != nil && detect.Watching(e.step.Limits, src)
}

// checkBlindness opens MonitorBlind when ticks come but pods go unseen, and ends it when all is well.
func (e *Engine) checkBlindness(src *state.Source) {
	if !e.options.speaksFor(src) {
		return
	}
	if w := e.mem.BlindWorkload(src); w != nil && detect.Watching(e.step.Limits, src) {
		e.mem.Redate(w, e.step.Now)
		e.resolve(w, event.Recovered)
		e.touch(w)
	} else if found, ok := detect.Blindness(e.step, src); ok {
		e.raiseBlind(found)
	}
}

// observeSilence takes the worker's note that nothing has come from a source.
func (e *Engine) observeSilence(s *snapshot.Snapshot) {
	src := e.mem.Sources[s.Cluster+"/"+s.Source]
	if src == nil || src.Last != s.Silent.Last || !e.options.speaksFor(src) || reportedBlind(e.mem, src) {
		return
	}
	e.step.Now, src.Problem = src.Now.Add(s.Silent.For), src.StandbyProblem
	found := detect.AllUnseen(src, incident.WatcherSilent, 0)
	if src.Problem != "" {
		found.Symptom = incident.ClusterUnlisted
	}
	for _, other := range e.mem.Sources {
		found.SharesCluster = found.SharesCluster || other != src && other.Cluster == src.Cluster
	}
	e.raiseBlind(found)
}

// observeUnsynced takes the note of a replica that cannot lead. If the source has had a leader, only that one's silence
// shows that no other replica does, so the note just supplies the reason.
func (e *Engine) observeUnsynced(s *snapshot.Snapshot) {
	src := e.mem.Source(s.Cluster, s.Source, e.rebuild != nil)
	e.mem.SaveSource(src)
	src.StandbyProblem = cmp.Or(text.Cut(s.Unsynced.Problem, state.MaxMessage), "it has not finished its first list")
	neverLed := src.Last.N == 0 && !src.Rebuilt
	if src.Now.IsZero() {
		src.Now = s.At.UTC()
	}
	if !e.options.speaksFor(src) || !reportedBlind(e.mem, src) && (!neverLed || s.Unsynced.For < e.step.Limits.BlindAfter) {
		return
	}
	e.step.Now, src.Problem = instant.Latest(src.Now, s.At.UTC()), cmp.Or(src.Problem, src.StandbyProblem)
	e.raiseBlind(detect.AllUnseen(src, incident.ClusterUnlisted, s.Unsynced.For-e.step.Now.Sub(src.Now)))
}

// raiseBlind opens MonitorBlind, or adds to it if it is open.
func (e *Engine) raiseBlind(b detect.Blind) {
	src, fail := b.Source, explain.Failure(new(b.Finding(e.step)))
	if w := e.mem.BlindWorkload(src); w != nil {
		if w.Open.WidenBlindness(fail, b.Namespaces) {
			e.touch(w)
		}
		return
	}
	w := e.mem.Workload(src, "", &snapshot.Chain{Workload: state.SourceRef(src)})
	e.raise(w, fail)
	w.Open.Explained, w.Open.BlindIn = src.Problem != "", b.Namespaces
	e.mem.SaveSource(src)
}
