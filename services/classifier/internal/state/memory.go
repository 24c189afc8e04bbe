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
	Sources map[string]*Source
	Nodes   map[string]*Node
	// Counters lacks those of packed workloads.
	Counters map[string]*CrashCounter

	workloads map[string]slot[Workload]
	pods      map[PodKey]slot[Pod]
	// failing holds the unpacked workloads with an incident, the latest last.
	failing []*Workload

	dirty   Dirty
	unsaved bool
}

// New returns an empty memory. One that is unsaved does not track changes.
func New(unsaved bool) *Memory {
	return &Memory{
		Sources: map[string]*Source{}, workloads: map[string]slot[Workload]{}, pods: map[PodKey]slot[Pod]{},
		Nodes: map[string]*Node{}, Counters: map[string]*CrashCounter{}, unsaved: unsaved,
	}
}

// WorkloadAt returns the workload with that key, or nil.
func (mem *Memory) WorkloadAt(key string) *Workload { return find(mem, mem.workloads, key) }

// Pod returns a pod's record, or nil.
func (mem *Memory) Pod(cluster, uid string) *Pod { return find(mem, mem.pods, PodKey{cluster, uid}) }

// Workloads returns them all, by key. It unpacks them, so it is not for every tick.
func (mem *Memory) Workloads() []*Workload { return mem.WorkloadsOf(nil) }

// WorkloadsOf is Workloads for one source. Nil stands for any.
func (mem *Memory) WorkloadsOf(src *Source) (workloads []*Workload) {
	for key, s := range mem.workloads {
		if src == nil || s.packed != nil && s.packed.source == src || s.record != nil && s.record.Source == src {
			workloads = append(workloads, mem.WorkloadAt(key))
		}
	}
	slices.SortFunc(workloads, func(a, b *Workload) int { return strings.Compare(a.Key, b.Key) })
	return workloads
}

// Pods is Workloads for pods, in no order.
func (mem *Memory) Pods() (pods []*Pod) {
	for key := range mem.pods {
		pods = append(pods, find(mem, mem.pods, key))
	}
	return pods
}

// PutWorkload takes a record as it is.
func (mem *Memory) PutWorkload(key string, w *Workload) {
	w.Key, mem.workloads[key] = key, slot[Workload]{record: w}
}

// PutPod is PutWorkload for a pod.
func (mem *Memory) PutPod(key PodKey, p *Pod) { mem.pods[key] = slot[Pod]{record: p} }

// TakeDirty returns what has changed, and forgets that it did.
func (mem *Memory) TakeDirty() Dirty {
	d := mem.dirty
	// In a backlog, one batch is much like the last.
	mem.dirty = Dirty{Pods: make(map[PodKey]struct{}, len(d.Pods)), Inventory: make(map[PodKey]*snapshot.Listing, len(d.Inventory))}
	return d
}

// Dirty holds the keys of what changed. A key whose object is gone is a deletion.
type Dirty struct {
	Sources, Workloads, Nodes, Counters, Closed map[string]struct{}
	Pods                                        map[PodKey]struct{}
	Verdicts                                    map[string]struct{}
	Inventory                                   map[PodKey]*snapshot.Listing
}

// hasWorkloads reports whether anything that could be packed has yet to be stored.
func (d *Dirty) hasWorkloads() bool {
	return len(d.Workloads)+len(d.Pods)+len(d.Counters)+len(d.Verdicts) > 0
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

// SaveInventory keeps a pod's listing for the api. Nil removes it.
func (mem *Memory) SaveInventory(cluster, uid string, listing *snapshot.Listing) {
	mark(mem, &mem.dirty.Inventory, PodKey{cluster, uid}, listing)
}

// Link links the restored records. It fails if they do not belong together, as after a partial eviction.
func (mem *Memory) Link() error {
	for _, w := range mem.Workloads() {
		if w.Source = mem.Sources[w.Cluster+"/"+w.SourceName]; w.Source == nil {
			return fmt.Errorf("workload %s has no source", w.Key)
		}
		if w.Open != nil {
			w.Open.Restored()
		}
		w.Source.Schedule.WakeWorkload(w, time.Time{})
	}
	for _, p := range mem.Pods() {
		w := mem.WorkloadAt(p.WorkloadKey)
		if w == nil {
			return fmt.Errorf("pod %s has no workload", p.UID)
		}
		p.Join(w)
		if p.Snapshot != nil || !p.Present || len(p.Warnings) > 0 || p.Is(IsSuspect) || p.Termination != nil || p.Deferred {
			w.Source.Schedule.WakePod(p, time.Time{})
		}
	}
	for key, n := range mem.Nodes {
		w := mem.WorkloadAt(WorkloadKey(n.Cluster, "", NodeRef(n.Snapshot.Name, "")))
		if n.Source = mem.Sources[n.Cluster+"/"+n.SourceName]; n.Source == nil || w == nil {
			return fmt.Errorf("node %s has no source or no workload", key)
		}
		n.link(w)
	}
	for key, t := range mem.Counters {
		w := mem.WorkloadAt(t.WorkloadKey)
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
