package state

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// plannedAftermath is how long after a planned outage a node's pods may still report it.
const plannedAftermath = 10 * time.Minute

// Node is one source's view of a node. The views of all sources share one workload, and so one incident.
type Node struct {
	Cluster    string            `json:"cluster"`
	SourceName string            `json:"source"`
	Snapshot   snapshot.Node     `json:"facts"`
	Seen       snapshot.Position `json:"seen"`
	Gone       bool              `json:"gone,omitempty"`
	WasReady   bool              `json:"wasReady,omitempty"`
	// Drained is true for a node that is not known, if the last pods that it had were all its own: DaemonSets' or static.
	Drained bool `json:"drained,omitempty"`
	// LostSince runs while it is down and that matters.
	LostSince time.Time `json:"lostSince,omitzero"`
	// Planned is true through an outage in which it was seen leaving, and PlannedUntil covers the aftermath.
	Planned      bool      `json:"planned,omitempty"`
	PlannedUntil time.Time `json:"plannedUntil,omitzero"`
	// Restart is a restart that has not been raised yet.
	Restart *incident.Failure `json:"restart,omitempty"`

	Source   *Source   `json:"-"`
	Workload *Workload `json:"-"`
}

func (n *Node) key() string { return n.Cluster + "/" + n.SourceName + "/" + n.Snapshot.Name }

// NodeRef names a node as a workload.
func NodeRef(name, uid string) event.Ref {
	return event.Ref{APIVersion: "v1", Kind: KindNode, Name: name, UID: uid}
}

// Down goes by the Node object, or without one by the node's pods.
func (n *Node) Down() bool {
	if n.Snapshot.Known {
		return n.Gone || !n.Snapshot.Ready.True
	}
	return n.Snapshot.Stranded > 0
}

// UpdateNode takes a node's snapshot, and returns the record and the snapshot that it held before.
func (mem *Memory) UpdateNode(src *Source, s *snapshot.Snapshot) (*Node, snapshot.Node) {
	facts := *s.Node
	n := mem.Nodes[src.Key()+"/"+facts.Name]
	if n == nil {
		n = &Node{Cluster: src.Cluster, SourceName: src.Name, Snapshot: snapshot.Node{Name: facts.Name}, Source: src}
		n.link(mem.Workload(src, "", &snapshot.Chain{Workload: NodeRef(facts.Name, facts.UID)}))
		mem.Nodes[n.key()] = n
	}
	before, wasDown := n.Snapshot, n.Down()
	n.Snapshot, n.Seen, n.Gone = facts, s.Position, s.Deleted
	n.WasReady = n.WasReady && before.UID == facts.UID || facts.Ready.True
	n.Drained = !facts.Known && (facts.Pods > 0 && facts.Pods == facts.NodePods || facts.Pods == 0 && n.Drained)
	n.followSight(&before, wasDown)

	// Cordoning a node that has already died does not make that routine.
	if n.Planned || (facts.Leaving || before.Leaving) && !wasDown && (n.RebootedSince(&before) || n.Down()) {
		n.Planned, n.PlannedUntil = n.Down(), src.Now.Add(plannedAftermath)
	}
	n.Snapshot.Interrupted = instant.Latest(before.Interrupted, facts.Interrupted)

	w := n.Workload
	w.MoveTo(src)
	if facts.Known || w.Ref.UID == "" {
		w.Labels, w.Ignored = facts.Labels, facts.Ignored
	}
	if facts.UID != "" {
		w.Ref.UID = facts.UID
	}
	mem.SaveNode(n)
	return n, before
}

// RebootedSince reports whether the node's boot id has changed.
func (n *Node) RebootedSince(before *snapshot.Node) bool {
	return before.BootID != "" && n.Snapshot.BootID != "" && before.BootID != n.Snapshot.BootID
}

// followSight remembers that a node was down when its object was last seen, until something shows that it is back.
func (n *Node) followSight(before *snapshot.Node, wasDown bool) {
	switch inc, f := n.Workload.Open, &n.Snapshot; {
	case inc == nil:
	case f.Known, f.Pods > 0 && f.Stranded == 0 && (before.Stranded > 0 || f.Interrupted.After(before.Interrupted)):
		inc.NodeDown = false
	case before.Known:
		inc.NodeDown = wasDown
	}
}

func (n *Node) link(w *Workload) {
	n.Workload, w.Nodes = w, append(w.Nodes, n)
	slices.SortFunc(w.Nodes, func(a, b *Node) int { return strings.Compare(a.SourceName, b.SourceName) })
}

// DropNode forgets one source's view of a node.
func (mem *Memory) DropNode(n *Node) {
	delete(mem.Nodes, n.key())
	n.Workload.Nodes = slices.DeleteFunc(n.Workload.Nodes, func(other *Node) bool { return other == n })
	mem.SaveNode(n)
}
