package engine

import (
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Record is a value to store, or to delete if Value is nil.
type Record struct {
	Key   string
	Value []byte
	Index []string
}

// PodChange is a pod's latest snapshot for the inventory. Pod is nil once it is gone.
type PodChange struct {
	Cluster, UID string
	Pod          *snapshot.Pod
}

// Changes is what the steps since the last call changed. Restore reads State back; the rest are views for the api.
type Changes struct {
	State, Incidents, Verdicts, Sources []Record
	Pods                                []PodChange
}

// dirty holds the keys of what changed. A key whose object is gone is a deletion.
type dirty struct {
	sources, workloads, nodes, tallies, closed map[string]struct{}
	pods                                       map[podKey]struct{}
	verdicts                                   map[string]struct{}
	inventory                                  map[podKey]*snapshot.Pod
}

func mark[K comparable, V any](e *Engine, set *map[K]V, key K, value V) {
	if e.options.Unsaved {
		return
	}
	if *set == nil {
		*set = map[K]V{}
	}
	(*set)[key] = value
}

func (e *Engine) saveSource(s *source)     { mark(e, &e.dirty.sources, s.key(), struct{}{}) }
func (e *Engine) saveWorkload(w *workload) { mark(e, &e.dirty.workloads, w.key, struct{}{}) }
func (e *Engine) saveVerdicts(w *workload) { mark(e, &e.dirty.verdicts, w.key, struct{}{}) }
func (e *Engine) saveNode(n *node)         { mark(e, &e.dirty.nodes, n.key(), struct{}{}) }
func (e *Engine) saveTally(t *tally)       { mark(e, &e.dirty.tallies, t.Key, struct{}{}) }
func (e *Engine) dropIncident(id string)   { mark(e, &e.dirty.closed, id, struct{}{}) }

func (e *Engine) savePod(p *pod) {
	mark(e, &e.dirty.pods, podKey{p.workload.Cluster, p.UID}, struct{}{})
}

func (e *Engine) saveInventory(cluster, uid string, p *snapshot.Pod) {
	mark(e, &e.dirty.inventory, podKey{cluster, uid}, p)
}

// The prefixes of the keys in Changes.State.
const (
	sourcePrefix   = "s/"
	workloadPrefix = "w/"
	podPrefix      = "p/"
	nodePrefix     = "n/"
	tallyPrefix    = "t/"
)

// The kinds of record in Changes.State.
var (
	sourceKind   = record.Kind[source]{Name: "source", Version: 1, Packed: true}
	workloadKind = record.Kind[workload]{Name: "workload", Version: 1, Packed: true}
	podKind      = record.Kind[pod]{Name: "pod", Version: 1, Packed: true}
	nodeKind     = record.Kind[node]{Name: "node", Version: 1, Packed: true}
	tallyKind    = record.Kind[tally]{Name: "tally", Version: 1, Packed: true}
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
	d := e.dirty
	e.dirty = dirty{}
	var c Changes
	var enc encoder
	for key := range d.sources {
		c.State = append(c.State, put(&enc, sourceKind, sourcePrefix+key, e.sources[key]))
		c.Sources = append(c.Sources, put(&enc, record.SourceKind, key, e.sourceView(e.sources[key])))
	}
	for key := range d.pods {
		c.State = append(c.State, put(&enc, podKind, podPrefix+key.cluster+"/"+key.uid, e.pods[key]))
	}
	for key := range d.nodes {
		c.State = append(c.State, put(&enc, nodeKind, nodePrefix+key, e.nodes[key]))
	}
	for key := range d.tallies {
		c.State = append(c.State, put(&enc, tallyKind, tallyPrefix+key, e.tallies[key]))
	}
	for key := range d.workloads {
		w := e.workloads[key]
		saved := put(&enc, workloadKind, workloadPrefix+key, w)
		if w != nil && !w.differsFromSaved(saved.Value) {
			continue
		}
		c.State = append(c.State, saved)
		if w != nil && w.Open != nil && w.Open.Version > 0 {
			delete(d.closed, w.Open.ID)
			c.Incidents = append(c.Incidents, put(&enc, record.IncidentKind, w.Open.ID, Fit(w.event(event.TypeUpdated, time.Time{}), MaxEventBytes).Incident))
		}
	}
	for id := range d.closed {
		c.Incidents = append(c.Incidents, Record{Key: id})
	}
	for key := range d.verdicts {
		c.Verdicts = append(c.Verdicts, verdictsView(&enc, key, e.workloads[key]))
	}
	for key, p := range d.inventory {
		c.Pods = append(c.Pods, PodChange{Cluster: key.cluster, UID: key.uid, Pod: p})
	}
	return c, enc.err
}

func (w *workload) differsFromSaved(value []byte) bool {
	before := w.savedHash
	w.savedHash = xxhash.Sum64(value)
	return w.savedHash != before
}

func (e *Engine) sourceView(s *source) *record.Source {
	if s == nil {
		return nil
	}
	return &record.Source{
		Cluster: s.Cluster, Name: s.Name, Now: s.Now, Alive: s.Alive, Synced: s.Synced, Blind: e.blindness(s) != nil, Unseen: s.Unseen,
		Problem: s.Problem,
	}
}

func verdictsView(enc *encoder, key string, w *workload) Record {
	if w == nil || len(w.Verdicts) == 0 {
		return Record{Key: key}
	}
	r := put(enc, record.VerdictsKind, key, &record.Verdicts{Cluster: w.Cluster, Namespace: w.Namespace, Workload: w.Ref, Recent: w.Verdicts})
	r.Index = []string{record.VerdictsPrefix(w.Namespace, w.Ref.Name) + key}
	return r
}

// Restore takes one record of Changes.State, in any order. Resume follows the last.
func (e *Engine) Restore(key string, value []byte) error {
	var err error
	switch prefix, rest := key[:min(len(key), 2)], key[min(len(key), 2):]; prefix {
	case sourcePrefix:
		err = restore(sourceKind, e.sources, rest, value)
	case workloadPrefix:
		err = restore(workloadKind, e.workloads, rest, value)
	case nodePrefix:
		err = restore(nodeKind, e.nodes, rest, value)
	case tallyPrefix:
		err = restore(tallyKind, e.tallies, rest, value)
	case podPrefix:
		cluster, uid, _ := strings.Cut(rest, "/")
		err = restore(podKind, e.pods, podKey{cluster, uid}, value)
	default:
		err = fmt.Errorf("%w: unknown kind of record", record.ErrNewerFormat)
	}
	if err != nil {
		return fmt.Errorf("record %s: %w", key, err)
	}
	return nil
}

func restore[K comparable, T any](kind record.Kind[T], into map[K]*T, key K, data []byte) error {
	value, err := kind.Decode(data)
	if err == nil {
		into[key] = value
	}
	return err
}

// Resume links the restored records. It fails if they do not belong together, as after a partial eviction.
func (e *Engine) Resume() error {
	for key, w := range e.workloads {
		if w.key, w.source = key, e.sources[w.Cluster+"/"+w.SourceName]; w.source == nil {
			return fmt.Errorf("workload %s has no source", key)
		}
		if w.Open != nil {
			w.Open.inherited = len(w.Open.ByLabels) == 0
			w.Open.split()
		}
		w.source.agenda.wakeWorkload(w, time.Time{})
	}
	for key, p := range e.pods {
		w := e.workloads[p.WorkloadKey]
		if w == nil {
			return fmt.Errorf("pod %s has no workload", key.uid)
		}
		p.join(w)
		if p.Facts != nil || !p.Present || len(p.Warnings) > 0 || p.Doom != nil || p.Deferred {
			w.source.agenda.wakePod(p, time.Time{})
		}
	}
	for key, n := range e.nodes {
		w := e.workloads[workloadKey(n.Cluster, "", nodeRef(n.Facts.Name, ""))]
		if n.source = e.sources[n.Cluster+"/"+n.SourceName]; n.source == nil || w == nil {
			return fmt.Errorf("node %s has no source or no workload", key)
		}
		n.link(w)
	}
	for key, t := range e.tallies {
		w := e.workloads[t.WorkloadKey]
		if w == nil {
			return fmt.Errorf("tally %s has no workload", key)
		}
		w.tallies = append(w.tallies, t)
	}
	return nil
}

// OpenIncidents returns the announced incidents that are open, each as an event of its last version.
func (e *Engine) OpenIncidents() []event.Event {
	var open []event.Event
	for _, w := range e.workloads {
		switch inc := w.Open; {
		case inc == nil || inc.Version == 0:
		case inc.Version == 1:
			open = append(open, Fit(w.event(event.TypeOpened, inc.OpenedAt), MaxEventBytes))
		default:
			open = append(open, Fit(w.event(event.TypeUpdated, w.source.Now), MaxEventBytes))
		}
	}
	return open
}
