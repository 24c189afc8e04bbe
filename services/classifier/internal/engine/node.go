package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	// plannedAftermath is how long after a planned outage a node's pods may still report it.
	plannedAftermath = 10 * time.Minute
	maxAffected      = 250
)

// node is one source's view of a node. The views of all sources share one workload, and so one incident.
type node struct {
	Cluster    string            `json:"cluster"`
	SourceName string            `json:"source"`
	Facts      snapshot.Node     `json:"facts"`
	Seen       snapshot.Position `json:"seen"`
	Gone       bool              `json:"gone,omitempty"`
	WasReady   bool              `json:"wasReady,omitempty"`
	// LostSince runs while it is down and that matters.
	LostSince time.Time `json:"lostSince,omitzero"`
	// Planned is true through an outage in which it was seen leaving, and PlannedUntil covers the aftermath.
	Planned      bool      `json:"planned,omitempty"`
	PlannedUntil time.Time `json:"plannedUntil,omitzero"`
	// Restart is a restart that has not been raised yet.
	Restart *failure `json:"restart,omitempty"`

	source   *source
	workload *workload
}

func (n *node) key() string { return n.Cluster + "/" + n.SourceName + "/" + n.Facts.Name }

func nodeRef(name, uid string) event.Ref {
	return event.Ref{APIVersion: "v1", Kind: kindNode, Name: name, UID: uid}
}

func (n *node) down() bool {
	if n.Facts.Known {
		return n.Gone || !n.Facts.Ready.True
	}
	return n.Facts.Stranded > 0
}

// lost reports whether the node is down, unplanned, with something on it that suffers.
func (n *node) lost() bool {
	f := &n.Facts
	switch {
	case !n.down() || n.Planned:
		return false
	case !f.Known || f.Pods > f.NodePods:
		return true
	}
	// A node that is joining, or that was removed once empty, holds only its DaemonSets' pods.
	return f.Pods > 0 && !n.Gone && (n.WasReady || f.Unreachable)
}

func (e *Engine) observeNode(src *source, s *snapshot.Snapshot) {
	facts := *s.Node
	n := e.nodes[src.key()+"/"+facts.Name]
	if n == nil {
		n = &node{Cluster: src.Cluster, SourceName: src.Name, Facts: snapshot.Node{Name: facts.Name}, source: src}
		n.link(e.workload(src, "", &snapshot.Chain{Workload: nodeRef(facts.Name, facts.UID)}))
		e.nodes[n.key()] = n
	}
	before, wasDown := n.Facts, n.down()
	n.Facts, n.Seen, n.Gone = facts, s.Position, s.Deleted
	n.WasReady = n.WasReady && before.UID == facts.UID || facts.Ready.True
	n.followSight(&before, wasDown)

	rebooted := before.BootID != "" && facts.BootID != "" && before.BootID != facts.BootID
	// Cordoning a node that has already died does not make that routine.
	if n.Planned || (facts.Leaving || before.Leaving) && !wasDown && (rebooted || n.down()) {
		n.Planned, n.PlannedUntil = n.down(), src.Now.Add(plannedAftermath)
	}
	interrupted := facts.Interrupted.After(before.Interrupted) && (src.Primed || e.recent(facts.Interrupted))
	n.Facts.Interrupted = latest(before.Interrupted, facts.Interrupted)
	switch {
	case facts.Leaving || src.Now.Before(n.PlannedUntil):
	case rebooted && max(before.Pods, facts.Pods) > 0:
		n.Restart = n.failure("restarted, which ended its containers", "boot/"+facts.BootID)
	case interrupted:
		n.Restart = n.failure("or its container runtime restarted, which ended containers", fmt.Sprint("interrupted/", facts.Interrupted.Unix()))
	}

	w := n.workload
	w.moveTo(src)
	if facts.Known || w.Ref.UID == "" {
		w.Labels, w.Ignored = facts.Labels, facts.Ignored
	}
	if facts.UID != "" {
		w.Ref.UID = facts.UID
	}
	e.saveNode(n)
	e.touch(w)
}

// followSight remembers that a node was down when its object was last seen, until something shows that it is back.
func (n *node) followSight(before *snapshot.Node, wasDown bool) {
	switch inc, f := n.workload.Open, &n.Facts; {
	case inc == nil:
	case f.Known, f.Pods > 0 && f.Stranded == 0 && (before.Stranded > 0 || f.Interrupted.After(before.Interrupted)):
		inc.NodeDown = false
	case before.Known:
		inc.NodeDown = wasDown
	}
}

func (n *node) link(w *workload) {
	n.workload, w.nodes = w, append(w.nodes, n)
	slices.SortFunc(w.nodes, func(a, b *node) int { return strings.Compare(a.SourceName, b.SourceName) })
}

func (n *node) failure(what, trigger string) *failure {
	f := &failure{
		Failure: event.Failure{Cause: event.NodeLost, Summary: fmt.Sprintf("Node %s %s.", n.Facts.Name, what)},
		Trigger: trigger,
	}
	if !n.Facts.Ready.True {
		f.Hint = n.Facts.Ready.Message
	}
	return f
}

// judgeNodes raises NodeLost on a node's workload, and reports whether the node is still down.
func (e *Engine) judgeNodes(w *workload) (down bool) {
	for _, n := range slices.Clone(w.nodes) {
		lostBefore := n.LostSince
		since := latest(n.Facts.Ready.Since, n.Facts.StrandedSince)
		if e.lasting(&n.LostSince, n.lost(), since) && workloadDue(w, n.LostSince.Add(e.lostAfter(n))) {
			fail := n.failure(n.plight(), fmt.Sprint("down/", since.Unix()))
			fail.At = n.LostSince
			e.raise(w, fail)
		}
		if n.Restart != nil {
			n.Restart.At = e.step.now
			e.raise(w, n.Restart)
			n.Restart = nil
			e.saveNode(n)
		}
		if !n.LostSince.Equal(lostBefore) {
			e.saveNode(n)
		}
		if inc := w.Open; inc != nil {
			inc.Affected = slices.Compact(slices.Sorted(slices.Values(slices.Concat(inc.Affected, n.Facts.Workloads))))
			inc.Affected = inc.Affected[:min(len(inc.Affected), maxAffected)]
		}
		if (n.Gone || !n.Facts.Known && w.Open == nil) && n.Facts.Pods == 0 && n.Facts.Stranded == 0 {
			e.dropNode(n)
			w.Gone = len(w.nodes) == 0
			continue
		}
		w.Gone, down = false, down || n.down()
	}
	return down
}

// lostAfter is longer where nothing tells a lost node from a drained one that is being removed.
func (e *Engine) lostAfter(n *node) time.Duration {
	if f := &n.Facts; !f.Known && f.Pods > 0 && f.Pods == f.NodePods {
		return e.limits().StrandedAfter
	}
	return e.limits().NodeLostAfter
}

func (n *node) plight() string {
	switch {
	case !n.Facts.Known:
		return "is lost, by the status of its pods"
	case n.Gone:
		return "was deleted with pods still on it"
	case n.Facts.Unreachable:
		return "stopped reporting"
	}
	return "is not ready"
}

func (e *Engine) dropNode(n *node) {
	delete(e.nodes, n.key())
	n.workload.nodes = slices.DeleteFunc(n.workload.nodes, func(other *node) bool { return other == n })
	e.saveNode(n)
}
