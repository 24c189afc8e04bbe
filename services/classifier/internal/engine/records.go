package engine

import (
	"fmt"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/fit"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Record is a value to store, or to delete if Value is nil.
type Record struct {
	Key   string
	Value []byte
	Index []string
}

// PodChange is a pod's latest listing for the inventory. Pod is nil once it is gone.
type PodChange struct {
	Cluster, UID string
	Pod          *snapshot.Listing
}

// Changes is what the steps since the last call changed. Restore reads State back; the rest are views for the api.
type Changes struct {
	State, Incidents, Verdicts, Sources []Record
	Pods                                []PodChange
}

// The prefixes of the keys in Changes.State.
const (
	sourcePrefix   = "s/"
	workloadPrefix = "w/"
	podPrefix      = "p/"
	nodePrefix     = "n/"
	counterPrefix  = "t/"
)

// The kinds of record in Changes.State.
var (
	sourceKind   = record.Kind[state.Source]{Name: "source", Version: 1, Packed: true}
	workloadKind = record.Kind[state.Workload]{Name: "workload", Version: 1, Packed: true}
	podKind      = record.Kind[state.Pod]{Name: "pod", Version: 1, Packed: true}
	nodeKind     = record.Kind[state.Node]{Name: "node", Version: 1, Packed: true}
	counterKind  = record.Kind[state.CrashCounter]{Name: "tally", Version: 1, Packed: true}
)

// encoder keeps the first error of many encodings.
type encoder struct{ err error }

func put[T any](enc *encoder, kind record.Kind[T], key string, value *T) Record {
	if value == nil {
		return Record{Key: key}
	}
	data, err := kind.Encode(value)
	if err != nil && enc.err == nil {
		enc.err = fmt.Errorf("record %s: %w", key, err)
	}
	return Record{Key: key, Value: data}
}

// Changes returns what has changed, and forgets that it did.
func (e *Engine) Changes() (Changes, error) {
	d := e.mem.TakeDirty()
	c := Changes{
		State: make([]Record, 0, len(d.Sources)+len(d.Pods)+len(d.Nodes)+len(d.Counters)+len(d.Workloads)),
		Pods:  make([]PodChange, 0, len(d.Inventory)),
	}
	var enc encoder
	for key := range d.Sources {
		c.State = append(c.State, put(&enc, sourceKind, sourcePrefix+key, e.mem.Sources[key]))
		c.Sources = append(c.Sources, put(&enc, record.SourceKind, key, sourceView(e.mem, e.mem.Sources[key])))
	}
	for key := range d.Pods {
		c.State = append(c.State, put(&enc, podKind, podPrefix+key.Cluster+"/"+key.UID, e.mem.Pod(key.Cluster, key.UID)))
	}
	for key := range d.Nodes {
		c.State = append(c.State, put(&enc, nodeKind, nodePrefix+key, e.mem.Nodes[key]))
	}
	for key := range d.Counters {
		c.State = append(c.State, put(&enc, counterKind, counterPrefix+key, e.mem.Counters[key]))
	}
	for key := range d.Workloads {
		w := e.mem.WorkloadAt(key)
		if w != nil && w.Retuned {
			w.Retuned = false
			delete(d.Verdicts, key)
			c.Verdicts = append(c.Verdicts, verdictsView(&enc, e.policy, key, w))
		}
		saved := put(&enc, workloadKind, workloadPrefix+key, w)
		if w != nil && !w.DiffersFromSaved(saved.Value) {
			continue
		}
		c.State = append(c.State, saved)
		if w != nil && w.Open != nil && w.Open.Version > 0 {
			delete(d.Closed, w.Open.ID)
			c.Incidents = append(c.Incidents, put(&enc, record.IncidentKind, w.Open.ID, fit.Event(currentEvent(w, event.TypeUpdated, time.Time{}), fit.MaxBytes).Incident))
		}
	}
	for id := range d.Closed {
		c.Incidents = append(c.Incidents, Record{Key: id})
	}
	for key := range d.Verdicts {
		c.Verdicts = append(c.Verdicts, verdictsView(&enc, e.policy, key, e.mem.WorkloadAt(key)))
	}
	for key, p := range d.Inventory {
		c.Pods = append(c.Pods, PodChange{Cluster: key.Cluster, UID: key.UID, Pod: p})
	}
	return c, enc.err
}

// Pack saves memory, and changes no event. It packs the workloads with an incident but for the latest few, and then
// the rest for as long as idle, if set, is true. It does nothing while there are Changes to take.
func (e *Engine) Pack(idle func() bool) {
	e.touched, e.events, e.relisted = nil, nil, nil
	if e.mem.PackFailing(); idle != nil {
		e.mem.PackAll(idle)
	}
}

func sourceView(mem *state.Memory, s *state.Source) *record.Source {
	if s == nil {
		return nil
	}
	return &record.Source{
		Cluster: s.Cluster, Name: s.Name, Now: s.Now, Alive: s.Alive, Synced: s.Synced, Blind: mem.BlindWorkload(s) != nil, Unseen: s.Unseen,
		Problem: s.Problem,
	}
}

func verdictsView(enc *encoder, p *policy.Policy, key string, w *state.Workload) Record {
	if w == nil || len(w.Verdicts)+len(w.Annotations()) == 0 && !w.RestsWithoutPods() {
		return Record{Key: key}
	}
	r := put(enc, record.VerdictsKind, key, &record.Verdicts{
		Cluster: w.Cluster, Namespace: w.Namespace, Workload: w.Ref, Recent: w.Verdicts, Annotations: annotationsView(p, w),
	})
	r.Index = []string{record.VerdictsPrefix(w.Namespace, w.Ref.Name) + key}
	if w.RestsWithoutPods() {
		r.Index = append(r.Index, record.VerdictsPrefix("", w.Ref.Name)+key)
	}
	return r
}

// Restore takes one record of Changes.State, in any order. Resume follows the last.
func (e *Engine) Restore(key string, value []byte) error {
	var err error
	switch prefix, rest := key[:min(len(key), 2)], key[min(len(key), 2):]; prefix {
	case sourcePrefix:
		err = restore(sourceKind, e.mem.Sources, rest, value)
	case workloadPrefix:
		var w *state.Workload
		if w, err = workloadKind.Decode(value); err == nil {
			e.mem.PutWorkload(rest, w)
		}
	case nodePrefix:
		err = restore(nodeKind, e.mem.Nodes, rest, value)
	case counterPrefix:
		err = restore(counterKind, e.mem.Counters, rest, value)
	case podPrefix:
		var p *state.Pod
		if p, err = podKind.Decode(value); err == nil {
			cluster, uid, _ := strings.Cut(rest, "/")
			e.mem.PutPod(state.PodKey{Cluster: cluster, UID: uid}, p)
		}
	default:
		err = fmt.Errorf("%w: unknown kind of record", record.ErrNewerFormat)
	}
	if err != nil {
		return fmt.Errorf("record %s: %w", key, err)
	}
	return nil
}

func restore[T any](kind record.Kind[T], into map[string]*T, key string, data []byte) error {
	value, err := kind.Decode(data)
	if err == nil {
		into[key] = value
	}
	return err
}

// OpenIncidents returns the announced incidents that are open, each as an event of its last version.
func (e *Engine) OpenIncidents() []event.Event {
	var open []event.Event
	for _, w := range e.mem.Workloads() {
		if w.Open != nil && w.Open.Version > 0 {
			open = append(open, listedEvent(w))
		}
	}
	return open
}

// Standings returns, as OpenIncidents would, those that the last step changed in ways that are no news: a count, or
// whether the workload is well just now. A message that is sent later, such as a reminder, needs them.
func (e *Engine) Standings() (changed []event.Event) {
	for _, w := range e.relisted {
		ev := listedEvent(w)
		ev.Incident.AsOf = e.step.Now
		changed = append(changed, ev)
	}
	return changed
}

func listedEvent(w *state.Workload) event.Event {
	if w.Open.Version == 1 {
		return fit.Event(currentEvent(w, event.TypeOpened, w.Open.OpenedAt), fit.MaxBytes)
	}
	return fit.Event(currentEvent(w, event.TypeUpdated, w.Source.Now), fit.MaxBytes)
}

// Resume links the restored records. It fails if they do not belong together, as after a partial eviction.
func (e *Engine) Resume() error {
	if err := e.mem.Link(); err != nil {
		return err
	}
	e.mem.Retune() // They may have been stored under another policy.
	return nil
}
