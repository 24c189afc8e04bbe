package history

import (
	"cmp"
	"encoding/json"
	"hash/maphash"
	"slices"
	"time"
	"unique"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// subject is a workload with the labels of some of its pods. The entries of an incident share one while those are the same.
type subject struct {
	// workload is interned, as it is in the summaries, so the two hold it once between them.
	workload unique.Handle[client.WorkloadName]
	// labels is JSON, which unlike a map is small and can be compared.
	labels string
}

func workloadOf(about event.About) client.WorkloadName {
	return client.WorkloadName{Cluster: about.Cluster, Namespace: about.Namespace, Kind: about.Workload.Kind, Name: about.Workload.Name}
}

// subjectOf returns the known one, which may be nil, if that is the same.
func subjectOf(about event.About, known *subject) *subject {
	labels, _ := json.Marshal(about.Labels) // A map of strings always encodes.
	workload := unique.Make(workloadOf(about))
	if known != nil && known.workload == workload && known.labels == string(labels) {
		return known
	}
	return &subject{workload, text.Shared(string(labels))}
}

// location says where an event's body is. The hash of its id tells it from another stream's at that sequence.
type location struct {
	sequence uint64
	idHash   uint64
}

var hashSeed = maphash.MakeSeed()

func hashOf(name string) uint64 { return maphash.String(hashSeed, name) }

// entry is what the filters need of one event.
type entry struct {
	location
	// at is the event's time, and ended a crash's own. Both are in Unix nanoseconds.
	at, ended int64
	subject   *subject
	cause     unique.Handle[event.Cause]
	// podHash stands for the name, which is only ever compared.
	podHash uint64
	// incident is nil for a crash that opened none.
	incident *incident
	missed   uint32
	severity uint8
	crash    bool
}

// incident is what the filters need of an incident's latest version. At version 0 only its crashes were seen.
type incident struct {
	id        string
	partition int
	version   int
	// latest is zero for one that came from the bucket.
	latest      location
	subject     *subject
	causes      []event.Cause
	fingerprint string
	ties        ties
	// outline is set only for one with parts. It has their labels, causes, fingerprints and diagnoses, and no sentences.
	outline              *event.Incident
	openedAt, resolvedAt int64
	// crashCount and missedRestarts are the latest that the store has given, which events can lag behind.
	crashCount, missedRestarts int
	// entries counts those that point here.
	entries  int
	severity event.Severity
	state    event.State
}

// index holds the latest events in stream order, their incidents, and every open incident however old.
type index struct {
	entries   []entry
	incidents map[string]*incident
	// completeSince is the time, in Unix nanoseconds, after which no event is missing from entries.
	completeSince int64
	// lacksStore is true until the store's open incidents have been read.
	lacksStore bool
	// grouping gives the outages among all incidents. It is nil from a change in any of them until someone asks.
	grouping func() *Grouping
}

func newIndex() index { return index{incidents: map[string]*incident{}} }

func (x *index) add(e event.Event, sequence uint64, partition int) {
	about := e.About()
	added := entry{
		location: location{sequence, hashOf(e.ID)}, at: nanos(e.Time),
		cause: unique.Make(about.Cause),
	}
	if e.Crash != nil {
		added.crash, added.podHash, added.severity = true, hashOf(e.Crash.Pod), uint8(e.Crash.Severity.Rank())
		added.ended, added.missed = nanos(e.Crash.EndedAt(e.Time)), uint32(max(e.Crash.MissedRestarts, 0))
	}
	if id := e.IncidentID(); id == "" {
		added.subject = subjectOf(about, nil)
	} else {
		i := x.incident(id, partition)
		added.incident, added.subject = i, subjectOf(about, i.subject)
		i.entries++
		i.subject = cmp.Or(i.subject, added.subject)
	}
	if e.Incident != nil && x.learn(e.Incident, partition, e.Time) {
		added.incident.latest = added.location
	}
	x.entries = append(x.entries, added)
}

func (x *index) incident(id string, partition int) *incident {
	if x.incidents[id] == nil {
		x.incidents[id] = &incident{id: id, partition: partition}
	}
	return x.incidents[id]
}

// learn takes over a version of an incident from that time, unless a later one is known.
func (x *index) learn(data *event.Incident, partition int, at time.Time) bool {
	i := x.incident(data.ID, partition)
	if data.Version < i.version {
		return false
	}
	i.version, i.subject = data.Version, subjectOf(data.About, i.subject)
	i.state, i.severity, i.causes = data.State, data.Severity, causesOf(data)
	i.openedAt, i.resolvedAt = nanos(data.OpenedAt, at), nanos(data.ResolvedAt, at)
	x.learnEvidence(i, data)
	x.grouping = nil
	return true
}

// learnEvidence takes over what can change without an event.
func (x *index) learnEvidence(i *incident, data *event.Incident) {
	if now := tiesOf(data); now != i.ties {
		i.ties, x.grouping = now, nil
	}
	i.fingerprint, i.outline = cmp.Or(data.Evidence.Fingerprint, i.fingerprint), nil
	if len(data.Parts) == 0 {
		return
	}
	i.outline = &event.Incident{
		About: event.About{Cause: data.Cause}, Causes: data.Causes, Evidence: event.Evidence{Fingerprint: data.Evidence.Fingerprint},
		Diagnosis: withoutSummary(data.Diagnosis),
	}
	for _, p := range data.Parts {
		i.outline.Parts = append(i.outline.Parts, event.Part{
			Labels: p.Labels, Cause: p.Cause, Causes: p.Causes, Evidence: event.Evidence{Fingerprint: p.Evidence.Fingerprint},
			Diagnosis: withoutSummary(p.Diagnosis),
		})
	}
}

// causesOf lists the main cause first.
func causesOf(data *event.Incident) []event.Cause {
	others := slices.DeleteFunc(slices.Clone(data.Causes), func(c event.Cause) bool { return c == data.Cause })
	return append([]event.Cause{data.Cause}, others...)
}

// trim drops the entries before a sequence and past a limit, and the incidents that ended and have none left.
func (x *index) trim(firstSequence uint64, limit int) {
	for len(x.entries) > limit || len(x.entries) > 0 && x.entries[0].sequence < firstSequence {
		if i := x.entries[0].incident; i != nil {
			if i.entries--; i.entries == 0 && i.state != event.Open {
				x.forget(i.id)
			}
		}
		// An event from a clock that runs ahead must not put the present in doubt.
		x.completeSince = max(x.completeSince, min(x.entries[0].at, time.Now().UnixNano()))
		x.entries[0] = entry{}
		x.entries = x.entries[1:]
	}
}

func (x *index) forget(id string) {
	delete(x.incidents, id)
	x.grouping = nil
}

// nanos returns the first of the times that is set, or 0.
func nanos(times ...time.Time) int64 {
	for _, t := range times {
		if !t.IsZero() {
			// The difference saturates where UnixNano would wrap around.
			return int64(t.Sub(time.Unix(0, 0)))
		}
	}
	return 0
}
