// Package record holds the codec of every stored record, and the views that the classifier stores for the api.
package record

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// The views, by the table that holds them.
var (
	SourceKind   = Kind[Source]{Name: "source view", Version: 1, Packed: true}
	VerdictsKind = Kind[Verdicts]{Name: "verdicts view", Version: 1, Packed: true}
	// IncidentKind is an open incident with its current counts, in store.Incidents under its id.
	IncidentKind = Kind[event.Incident]{Name: "incident view", Version: 1, Packed: true}
)

// Source is one source as one partition sees it. It is stored in store.Sources under "cluster/source".
type Source struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	// Now is the stream time, and Alive when the source's watches last proved alive.
	Now   time.Time `json:"now,omitzero"`
	Alive time.Time `json:"alive,omitzero"`
	// Synced is false between a gap and the next full list, when timers stand still.
	Synced bool `json:"synced"`
	// Blind is true while a MonitorBlind incident is open, in the one partition that reports it.
	Blind  bool     `json:"blind,omitempty"`
	Unseen []string `json:"unseen,omitempty"`
	// Problem is the watcher's reason for having no working watch, if it gave one.
	Problem string `json:"problem,omitempty"`
}

// Verdicts says what the engine lately made of one workload, silence included. It is stored in store.Verdicts
// with the index entry VerdictsPrefix + its key; a workload to which nothing has happened, and that has no annotations, has none.
// A CronJob, or a workload that is scaled to zero, always has one, which is also indexed as if it had no namespace.
type Verdicts struct {
	Cluster   string    `json:"cluster"`
	Namespace string    `json:"namespace,omitempty"`
	Workload  event.Ref `json:"workload"`
	// Recent holds the latest decisions, oldest first.
	Recent []Verdict `json:"recent"`
	// Annotations holds those that tune it, the nearest first.
	Annotations []Annotation `json:"annotations,omitempty"`
}

// Annotation is one by which a team tunes a workload.
type Annotation struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// On is the kind of the object that has it.
	On string `json:"on"`
	// Problem is a sentence that says why it has no effect, or only in part.
	Problem string `json:"problem,omitempty"`
}

// Verdict is one thing seen and the rule that judged it. Cause is empty when it was no failure, or none yet.
type Verdict struct {
	At        time.Time   `json:"at"`
	Pod       string      `json:"pod,omitempty"`
	Container string      `json:"container,omitempty"`
	Seen      string      `json:"seen"`
	Rule      string      `json:"rule"`
	Cause     event.Cause `json:"cause,omitempty"`
}

// VerdictsPrefix starts the index entries of the workloads with that name, in any cluster and of any kind.
func VerdictsPrefix(namespace, workload string) string { return namespace + "/" + workload + "/" }
