package story

import (
	"slices"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Node is a node.
type Node struct {
	snapshot.Node
	story *Story
}

// Node adds a node that is ready.
func (s *Story) Node(name string) *Node {
	n := &Node{snapshot.Node{Name: name, UID: s.uid(), Known: true, BootID: s.uid(), Ready: snapshot.Condition{True: true, Since: s.Now}}, s}
	s.nodes = append(s.nodes, n)
	n.Update()
	return n
}

func (n *Node) facts() *snapshot.Node {
	facts := n.Node
	for _, p := range n.story.pods {
		if p.node == n && !p.Terminal() {
			facts.Pods, facts.Workloads = facts.Pods+1, append(facts.Workloads, p.Namespace+"/"+p.Workload.Name)
			if p.Workload.Kind == "DaemonSet" {
				facts.NodePods++
			}
		}
	}
	return &facts
}

// Update sends the node, and then its pods.
func (n *Node) Update() {
	n.story.Send(snapshot.Snapshot{Node: n.facts(), Deleted: !slices.Contains(n.story.nodes, n)})
	for _, p := range n.story.pods {
		if p.node == n {
			p.Update()
		}
	}
}

// PowerOff makes the node unreachable.
func (n *Node) PowerOff() {
	n.Ready, n.Unreachable = snapshot.Condition{Message: "Kubelet stopped posting node status.", Since: n.story.Now}, true
	n.Update()
}

// Boot brings the node back under a new boot id, and with it its containers.
func (n *Node) Boot() {
	n.Ready, n.Unreachable, n.BootID = snapshot.Condition{True: true, Since: n.story.Now}, false, n.story.uid()
	n.Update()
	for _, p := range n.story.pods {
		if p.node == n {
			p.Exit(255, "Unknown").Start()
			n.Interrupted = n.story.Now
		}
	}
	n.Update()
}

// Delete deletes the Node object.
func (n *Node) Delete() {
	n.story.nodes = slices.DeleteFunc(n.story.nodes, func(other *Node) bool { return other == n })
	n.Update()
}
