package engine

import (
	"slices"

	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/explain"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// observeNode updates a node's record, and returns the workload that stands for the node.
func observeNode(step detect.Input, mem *state.Memory, src *state.Source, s *snapshot.Snapshot) *state.Workload {
	n, before := mem.UpdateNode(src, s)
	if found, ok := detect.NodeRestart(step, n, &before); ok {
		n.Restart = explain.Failure(&found)
	}
	return n.Workload
}

// reviewNodes raises NodeLost on a node's workload, and reports whether the node is still down.
func reviewNodes(e *Engine, w *state.Workload) (down bool) {
	for _, n := range slices.Clone(w.Nodes) {
		lostBefore := n.LostSince
		e.apply(w, detect.NodeDown(e.step, n))
		if n.Restart != nil {
			n.Restart.At = e.step.Now
			e.raise(w, n.Restart)
			n.Restart = nil
			e.mem.SaveNode(n)
		}
		if !n.LostSince.Equal(lostBefore) {
			e.mem.SaveNode(n)
		}
		if w.Open != nil {
			w.Open.Affect(n.Snapshot.Workloads)
		}
		if (n.Gone || !n.Snapshot.Known && w.Open == nil) && n.Snapshot.Pods == 0 && n.Snapshot.Stranded == 0 {
			e.mem.DropNode(n)
			w.Gone = len(w.Nodes) == 0
			continue
		}
		w.Gone, down = false, down || n.Down()
	}
	return down
}
