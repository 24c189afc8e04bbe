// Package story writes snapshot streams for tests, the way that a watcher, a kubelet and the controllers would.
package story

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Start is when every story begins.
var Start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

const tick = 5 * time.Second

// Story is one source's stream for one partition.
type Story struct {
	Snapshots []*snapshot.Snapshot
	Now       time.Time
	// Unwatched drops what happens, as while the watcher is down. Stalled stops the proof that the watch is alive.
	Unwatched, Stalled bool

	position  snapshot.Position
	alive     time.Time
	version   uint64
	workloads []*Workload
	nodes     []*Node
	pods      []*Pod
	events    []*snapshot.Event
}

// Unseen begins a story whose cluster nobody watches until Restart.
func Unseen() *Story { return &Story{Now: Start, Unwatched: true} }

// New begins a story with an empty cluster that has been listed.
func New() *Story {
	s := Unseen()
	s.Restart()
	return s
}

// Send numbers and appends a snapshot.
func (s *Story) Send(snap snapshot.Snapshot) {
	if s.Unwatched {
		return
	}
	s.position.N++
	snap.Cluster, snap.Source, snap.Position, snap.At = "prod", "all", s.position, s.Now
	s.Snapshots = append(s.Snapshots, &snap)
}

// Lose skips a position, as if a snapshot had been lost.
func (s *Story) Lose() { s.position.N++ }

// Wait lets time pass, with ticks.
func (s *Story) Wait(d time.Duration) {
	for end := s.Now.Add(d); s.Now.Before(end); {
		s.Now = s.Now.Add(min(max(tick, d/500), end.Sub(s.Now)))
		if !s.Stalled {
			s.alive = s.Now
		}
		s.Send(snapshot.Snapshot{Tick: &snapshot.Tick{Alive: s.alive}})
	}
}

// Restart starts a watcher: a new epoch and a full list.
func (s *Story) Restart() {
	s.Unwatched, s.position = false, snapshot.Position{Epoch: s.position.Epoch + 1}
	s.List()
}

// List sends a full list.
func (s *Story) List() {
	from := s.position.N + 1
	for _, w := range s.workloads {
		s.Send(snapshot.Snapshot{Listed: true, Workload: new(w.Workload)})
	}
	for _, n := range s.nodes {
		s.Send(snapshot.Snapshot{Listed: true, Node: n.facts()})
	}
	for _, p := range s.pods {
		s.Send(snapshot.Snapshot{Listed: true, Pod: p.facts()})
	}
	for _, ev := range s.events {
		s.Send(snapshot.Snapshot{Listed: true, Event: new(*ev)})
	}
	s.Send(snapshot.Snapshot{Synced: &snapshot.Synced{From: from}})
}

// Silence is the classifier's note that nothing has come for so long.
func (s *Story) Silence(d time.Duration) {
	s.Now = s.Now.Add(d)
	s.Snapshots = append(s.Snapshots, &snapshot.Snapshot{Cluster: "prod", Source: "all", Silent: &snapshot.Silent{Last: s.position, For: d}})
}

// Forget retires the cluster.
func (s *Story) Forget() {
	s.Snapshots = append(s.Snapshots, &snapshot.Snapshot{Cluster: "prod", Forget: &snapshot.Forget{}})
}

func (s *Story) uid() string {
	s.version++
	return fmt.Sprint("uid-", s.version)
}

// report sends an Event, or raises the count of one that says the same.
func (s *Story) report(ev snapshot.Event) {
	i := slices.IndexFunc(s.events, func(old *snapshot.Event) bool {
		return old.Object == ev.Object && old.Reason == ev.Reason && old.Message == ev.Message
	})
	if i < 0 {
		ev.UID, ev.First = s.uid(), s.Now
		i, s.events = len(s.events), append(s.events, &ev)
	}
	s.events[i].Count++
	s.events[i].Last = s.Now
	s.Send(snapshot.Snapshot{Event: new(*s.events[i])})
}

// Workload is a controller.
type Workload struct {
	snapshot.Workload
	story *Story
}

// Workload creates a controller of a built-in kind.
func (s *Story) Workload(kind, name string, desired int) *Workload {
	w := s.Owner("apps/v1", kind, name)
	w.Desired = desired
	s.workloads = append(s.workloads, w)
	w.Update()
	return w
}

// Owner returns an owner of which no snapshot is sent.
func (s *Story) Owner(apiVersion, kind, name string) *Workload {
	ref := event.Ref{APIVersion: apiVersion, Kind: kind, Name: name, UID: s.uid()}
	return &Workload{snapshot.Workload{Namespace: "shop", Chain: snapshot.Chain{Workload: ref}}, s}
}

// Update sends the workload as it stands.
func (w *Workload) Update() { w.story.Send(snapshot.Snapshot{Workload: new(w.Workload)}) }

// Delete deletes the controller, and not its pods.
func (w *Workload) Delete() {
	w.story.workloads = slices.DeleteFunc(w.story.workloads, func(other *Workload) bool { return other == w })
	w.story.Send(snapshot.Snapshot{Deleted: true, Workload: new(w.Workload)})
}

// Warn reports a Warning on the workload.
func (w *Workload) Warn(reason, message string) {
	w.story.report(snapshot.Event{Namespace: w.Namespace, Object: w.Chain.Workload, Chain: w.Chain, Warning: true, Reason: reason, Message: message})
}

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
