package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/crashfeed/crashfeed/services/internal/pack"
)

// A workload that is not in use is packed: it, its pods and its counters are one compressed value, which takes a fraction of
// the memory. Whatever asks Memory for one of them unpacks them all, so no rule can tell.

const (
	// maxPackedPods keeps the cost of an update the same in a workload of any size. Larger ones stay unpacked.
	maxPackedPods = 50
	// keptFailing is how many workloads with an incident stay unpacked. A crash is soon followed by its log and its Events.
	keptFailing = 8
)

// slot holds a record, or else the packed workload that has it.
type slot[T any] struct {
	record *T
	packed *packedWorkload
}

// packedWorkload has the records in data, and beside them what is known of a workload and is not stored.
type packedWorkload struct {
	key                         string
	source                      *Source
	data                        []byte
	savedHash                   uint64
	failing, retuned, inherited bool
}

// family is a workload with all that belongs to it.
type family struct {
	Workload booked[Workload] `pack:"workload"`
	Pods     []booked[Pod]    `pack:"pods"`
	Counters []*CrashCounter  `pack:"counters"`
}

// booked is a record with the time of its next look, or zero if it has none.
type booked[T any] struct {
	Record *T        `pack:"record"`
	Look   time.Time `pack:"look"`
}

// NoteFailing puts a workload with an incident in line for PackFailing.
func (mem *Memory) NoteFailing(w *Workload) {
	if !w.inLine && !mem.unsaved {
		w.inLine, mem.failing = true, append(mem.failing, w)
	}
}

// PackFailing packs the workloads with an incident, but for the latest few. Each is many times the size of one that is well.
func (mem *Memory) PackFailing() {
	if mem.dirty.hasWorkloads() {
		return
	}
	older := max(len(mem.failing)-keptFailing, 0)
	for _, w := range mem.failing[:older] {
		if w.inLine = false; mem.workloads[w.Key].record == w && w.packable() {
			mem.pack(w)
		}
	}
	mem.failing = slices.Delete(mem.failing, 0, older)
}

// PackAll packs every workload that can be, for as long as idle is true.
func (mem *Memory) PackAll(idle func() bool) {
	if mem.dirty.hasWorkloads() {
		return
	}
	for _, w := range mem.failing {
		w.inLine = false
	}
	mem.failing = nil
	for _, s := range mem.workloads {
		switch w := s.record; {
		case w == nil || !w.packable():
		case w.Source.Listing && w.Open == nil: // The end of the list would only unpack it again.
		case !idle():
			return
		default:
			mem.pack(w)
		}
	}
}

// packable is false for a node's workload and a source's, to which other records point. It is also false while a look
// is due: the next tick would unpack the workload, and so would every tick for as long as its source has a hole.
func (w *Workload) packable() bool {
	return w.Ref.Kind != KindNode && w.Ref.Kind != KindSource && len(w.Pods) <= maxPackedPods && !w.isDue()
}

func (mem *Memory) pack(w *Workload) {
	packed := &packedWorkload{
		key: w.Key, source: w.Source, savedHash: w.savedHash, failing: w.Failing, retuned: w.Retuned, inherited: w.Open != nil && w.Open.Inherited,
	}
	schedule := &w.Source.Schedule
	f := family{Workload: booked[Workload]{w, handOver(schedule, schedule.workloads, w, packed)}, Counters: w.Counters}
	mem.workloads[w.Key] = slot[Workload]{packed: packed}
	for p := range w.Pods {
		f.Pods = append(f.Pods, booked[Pod]{p, handOver(schedule, schedule.pods, p, packed)})
		mem.pods[PodKey{w.Cluster, p.UID}] = slot[Pod]{packed: packed}
	}
	for _, t := range w.Counters {
		delete(mem.Counters, t.Key)
	}
	encoded, err := pack.Encode(&f)
	if err != nil {
		panic(fmt.Errorf("pack workload %s: %w", w.Key, err)) // Only a type can fail, and these are stored.
	}
	packed.data = slices.Clone(s2.EncodeBetter(nil, encoded))
}

func (mem *Memory) unpack(packed *packedWorkload) {
	var f *family
	encoded, err := s2.Decode(nil, packed.data)
	if err == nil {
		f, err = pack.Decode[family](encoded)
	}
	if err != nil {
		panic(fmt.Errorf("unpack workload %s: %w", packed.key, err)) // The data has never left this process.
	}
	w, schedule := f.Workload.Record, &packed.source.Schedule
	w.Key, w.Source, w.Counters = packed.key, packed.source, f.Counters
	w.savedHash, w.Failing, w.Retuned = packed.savedHash, packed.failing, packed.retuned
	if w.Open != nil {
		w.Open.Inherited = packed.inherited
		mem.NoteFailing(w)
	}
	mem.PutWorkload(w.Key, w)
	delete(schedule.packed, packed)
	if at := f.Workload.Look; !at.IsZero() {
		schedule.WakeWorkload(w, at)
	}
	for _, p := range f.Pods {
		p.Record.Join(w)
		mem.PutPod(PodKey{w.Cluster, p.Record.UID}, p.Record)
		if !p.Look.IsZero() {
			schedule.WakePod(p.Record, p.Look)
		}
	}
	for _, t := range f.Counters {
		mem.Counters[t.Key] = t
	}
}

// UnpackDue unpacks the workloads that are due for a look, or have a pod that is.
func (mem *Memory) UnpackDue(src *Source) {
	for packed, at := range src.Schedule.packed {
		if !at.After(src.Now) {
			mem.unpack(packed)
		}
	}
}

// find returns a record, unpacked if need be, or nil.
func find[K comparable, T any](mem *Memory, slots map[K]slot[T], key K) *T {
	s := slots[key]
	if s.packed == nil {
		return s.record
	}
	mem.unpack(s.packed)
	return slots[key].record
}
