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
	// Source, Namespaces, Unlisted and Context describe the watcher, and Problem is what its ticks say.
	Source, Context, Problem string
	Namespaces, Unlisted     []string

	position  snapshot.Position
	alive     time.Time
	version   uint64
	workloads []*Workload
	nodes     []*Node
	pods      []*Pod
	events    []*snapshot.Event
	// troubled names the nodes that were sent without the right to see them.
	troubled map[string]bool
}

// Unseen begins a story whose cluster nobody watches until Restart.
func Unseen() *Story {
	return &Story{Now: Start, Unwatched: true, Source: "all", troubled: map[string]bool{}}
}

// New begins a story with an empty cluster that has been listed.
func New() *Story {
	s := Unseen()
	s.Restart()
	return s
}

// Send numbers and appends a snapshot.
func (s *Story) Send(snap snapshot.Snapshot) {
	if s.Unwatched || !s.seen(&snap) {
		return
	}
	if snap.Node != nil && !snap.Node.Known {
		s.troubled[snap.Node.Name] = true
	}
	s.position.N++
	snap.Cluster, snap.Source, snap.Position, snap.At = "prod", s.Source, s.position, s.Now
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
		s.Send(snapshot.Snapshot{Tick: &snapshot.Tick{Alive: s.alive, Problem: s.Problem}})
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
	s.Send(snapshot.Snapshot{Synced: s.synced(from)})
}

// Silence is the classifier's note that nothing has come for so long.
func (s *Story) Silence(d time.Duration) {
	s.Now = s.Now.Add(d)
	s.Snapshots = append(s.Snapshots, &snapshot.Snapshot{Cluster: "prod", Source: s.Source, Silent: &snapshot.Silent{Last: s.position, For: d}})
}

// Unsynced is the note of a replica that has not been able to list the cluster for so long.
func (s *Story) Unsynced(d time.Duration, problem string) {
	s.Snapshots = append(s.Snapshots, &snapshot.Snapshot{Cluster: "prod", Source: s.Source, At: s.Now, Unsynced: &snapshot.Unsynced{For: d, Problem: problem}})
}

// StepClock is a correction of the watcher's clock that it notices itself.
func (s *Story) StepClock(by time.Duration) {
	s.Now, s.alive = s.Now.Add(by), s.alive.Add(by)
	s.Send(snapshot.Snapshot{Tick: &snapshot.Tick{Alive: s.alive, Stepped: by}})
}

// Forget retires a source, or with none named the cluster.
func (s *Story) Forget(source string) {
	s.Snapshots = append(s.Snapshots, &snapshot.Snapshot{Cluster: "prod", Source: source, At: s.Now, Forget: &snapshot.Forget{}})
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
	return w.Create()
}

// Create makes an owner one of which snapshots are sent.
func (w *Workload) Create() *Workload {
	w.story.workloads = append(w.story.workloads, w)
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
