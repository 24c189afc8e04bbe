// Package state holds what the engine remembers of sources, workloads, pods and nodes, and how a snapshot updates it.
// Its types are stored, so their json and pack tags must stay. It decides nothing about failures.
package state

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// TombstoneLife is how long the record of something deleted stays, to recognise late snapshots of it.
const TombstoneLife = 10 * time.Minute

// Memory holds one partition's records, and knows which of them have changed.
type Memory struct {
	Sources   map[string]*Source
	Workloads map[string]*Workload
	Pods      map[PodKey]*Pod
	Nodes     map[string]*Node
	Counters  map[string]*CrashCounter

	dirty   Dirty
	unsaved bool
}

// New returns an empty memory. One that is unsaved does not track changes.
func New(unsaved bool) *Memory {
	return &Memory{
		Sources: map[string]*Source{}, Workloads: map[string]*Workload{}, Pods: map[PodKey]*Pod{},
		Nodes: map[string]*Node{}, Counters: map[string]*CrashCounter{}, unsaved: unsaved,
	}
}

// TakeDirty returns what has changed, and forgets that it did.
func (mem *Memory) TakeDirty() Dirty {
	d := mem.dirty
	mem.dirty = Dirty{}
	return d
}

// Dirty holds the keys of what changed. A key whose object is gone is a deletion.
type Dirty struct {
	Sources, Workloads, Nodes, Counters, Closed map[string]struct{}
	Pods                                        map[PodKey]struct{}
	Verdicts                                    map[string]struct{}
	Inventory                                   map[PodKey]*snapshot.Pod
}

func mark[K comparable, V any](mem *Memory, set *map[K]V, key K, value V) {
	if mem.unsaved {
		return
	}
	if *set == nil {
		*set = map[K]V{}
	}
	(*set)[key] = value
}

// SaveSource marks a source as changed or deleted.
func (mem *Memory) SaveSource(s *Source) { mark(mem, &mem.dirty.Sources, s.Key(), struct{}{}) }

// SaveWorkload marks a workload as changed or deleted.
func (mem *Memory) SaveWorkload(w *Workload) { mark(mem, &mem.dirty.Workloads, w.Key, struct{}{}) }

func (mem *Memory) saveVerdicts(w *Workload) { mark(mem, &mem.dirty.Verdicts, w.Key, struct{}{}) }

// SaveNode marks a node as changed or deleted.
func (mem *Memory) SaveNode(n *Node) { mark(mem, &mem.dirty.Nodes, n.key(), struct{}{}) }

func (mem *Memory) saveCounter(t *CrashCounter) { mark(mem, &mem.dirty.Counters, t.Key, struct{}{}) }

func (mem *Memory) dropIncident(id string) { mark(mem, &mem.dirty.Closed, id, struct{}{}) }

// SavePod marks a pod as changed or deleted.
func (mem *Memory) SavePod(p *Pod) {
	mark(mem, &mem.dirty.Pods, PodKey{p.Workload.Cluster, p.UID}, struct{}{})
}

// SaveInventory keeps a pod's snapshot for the api. Nil removes it.
// A whole list can wait here for its commit, so the parts that the inventory entry describes itself are let go.
func (mem *Memory) SaveInventory(cluster, uid string, p *snapshot.Pod) {
	if p != nil && !mem.unsaved {
		p = new(*p)
		p.Containers, p.Owners, p.Labels = nil, nil, nil
	}
	mark(mem, &mem.dirty.Inventory, PodKey{cluster, uid}, p)
}

// Link links the restored records. It fails if they do not belong together, as after a partial eviction.
func (mem *Memory) Link() error {
	for key, w := range mem.Workloads {
		if w.Key, w.Source = key, mem.Sources[w.Cluster+"/"+w.SourceName]; w.Source == nil {
			return fmt.Errorf("workload %s has no source", key)
		}
		if w.Open != nil {
			w.Open.Restored()
		}
		w.Source.Schedule.WakeWorkload(w, time.Time{})
	}
	for key, p := range mem.Pods {
		w := mem.Workloads[p.WorkloadKey]
		if w == nil {
			return fmt.Errorf("pod %s has no workload", key.UID)
		}
		p.Join(w)
		if p.Snapshot != nil || !p.Present || len(p.Warnings) > 0 || p.Is(IsSuspect) || p.Termination != nil || p.Deferred {
			w.Source.Schedule.WakePod(p, time.Time{})
		}
	}
	for key, n := range mem.Nodes {
		w := mem.Workloads[WorkloadKey(n.Cluster, "", NodeRef(n.Snapshot.Name, ""))]
		if n.Source = mem.Sources[n.Cluster+"/"+n.SourceName]; n.Source == nil || w == nil {
			return fmt.Errorf("node %s has no source or no workload", key)
		}
		n.link(w)
	}
	for key, t := range mem.Counters {
		w := mem.Workloads[t.WorkloadKey]
		if w == nil {
			return fmt.Errorf("counter %s has no workload", key)
		}
		w.Counters = append(w.Counters, t)
	}
	return nil
}

// Digest makes an id from content.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:10])
}

// Hash stands for text of which only a change matters.
func Hash(parts ...string) uint64 {
	h := fnv.New64a()
	for _, part := range parts {
		_, _ = h.Write([]byte(part))
	}
	return h.Sum64()
}

// InOrder returns a map's values by key, for every walk that can emit events.
func InOrder[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// Began returns when a wait starts: now, or on first sight the object's own time.
func Began(now time.Time, firstSight bool, objectTime time.Time) time.Time {
	if firstSight && !objectTime.IsZero() && objectTime.Before(now) {
		return objectTime
	}
	return now
}
