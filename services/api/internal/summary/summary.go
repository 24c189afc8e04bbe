// Package summary keeps a small summary of each incident in the stream HISTORY, long after its events are gone.
// One of the api's replicas writes them, and each replica's Index answers from them.
package summary

import (
	"cmp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// TeamLabel is the label or annotation that names an incident's team.
const TeamLabel = "team"

const (
	// maxName is Kubernetes' longest name. An annotation can be far longer.
	maxName  = 253
	maxBugs  = 8
	maxSinks = 32
)

var summaryKind = record.Kind[summary]{Name: "summary", Version: 1, Packed: true}

// summary is what is stored of an incident. It holds no sentence, and no text from a log.
//
// Events, acks and deliveries each give a part of it, in any order and any number of times, and merge puts those together.
type summary struct {
	// Version is 0 while only an ack or a delivery is known. AsOf orders what is learnt between two versions.
	Version int       `json:"version"`
	AsOf    time.Time `json:"asOf"`

	Cluster    string           `json:"cluster"`
	Namespace  string           `json:"namespace"`
	Kind       string           `json:"kind"`
	Name       string           `json:"name"`
	Team       string           `json:"team"`
	Cause      event.Cause      `json:"cause"`
	Reason     event.Reason     `json:"reason"`
	Resolution event.Resolution `json:"resolution"`
	Crashes    int              `json:"crashes"`
	// Began is when the first failure started, if that was before OpenedAt.
	Began      time.Time `json:"began"`
	OpenedAt   time.Time `json:"openedAt"`
	ResolvedAt time.Time `json:"resolvedAt"`

	// The rest adds up over the incident's life.

	Critical bool  `json:"critical"`
	Bugs     []bug `json:"bugs"`
	// AckedAt is the time of the first ack.
	AckedAt time.Time `json:"ackedAt"`
	// FoldedAt names the sinks that put it on another incident's page, and SentAt those that gave it one of its own, or tried to.
	FoldedAt []string `json:"foldedAt"`
	SentAt   []string `json:"sentAt"`
}

type bug struct {
	Fingerprint string `json:"fingerprint"`
	// Local is true if the process was killed from outside. Its last line is then whatever it happened to be doing,
	// so the same one in another workload means nothing.
	Local bool `json:"local"`
}

// summarize takes the time of the event for one that the incident lacks.
func summarize(inc *event.Incident, at time.Time) summary {
	s := summary{
		Version: inc.Version, AsOf: inc.AsOf,
		Cluster: short(inc.Cluster), Namespace: short(inc.Namespace), Kind: short(inc.Workload.Kind), Name: short(inc.Workload.Name),
		Team: short(teamOf(inc)), Cause: short(inc.Cause), Crashes: inc.AllCrashes(), OpenedAt: cmp.Or(inc.OpenedAt, at),
		Critical: inc.Severity == event.Critical, Bugs: bugsOf(inc),
	}
	if began := inc.Began(); began.Before(inc.OpenedAt) {
		s.Began = began
	}
	if inc.Diagnosis != nil {
		s.Reason = short(inc.Diagnosis.Reason)
	}
	if inc.State == event.Resolved {
		s.Resolution, s.ResolvedAt = short(inc.Resolution), cmp.Or(inc.ResolvedAt, at)
	}
	return s
}

func short[T ~string](name T) T { return T(text.Cut(text.Line(string(name)), maxName)) }

// teamOf gives an incident whose pods differ in their teams to the one with the most crashes, so that it counts once.
func teamOf(inc *event.Incident) string {
	crashes := map[string]int{}
	team := inc.Labels[TeamLabel]
	for _, part := range inc.Parts {
		if own := part.Labels[TeamLabel]; own != "" {
			if crashes[own] += part.CrashCount + part.MissedRestarts; team == "" || crashes[own] > crashes[team] {
				team = own
			}
		}
	}
	return team
}

func bugsOf(inc *event.Incident) (bugs []bug) {
	add := func(fingerprint string, cause event.Cause, diagnosis *event.Diagnosis) {
		if fingerprint != "" {
			tells := cause == event.AbnormalExit || diagnosis != nil && diagnosis.FromLog
			bugs = mergeBugs(bugs, []bug{{Fingerprint: short(fingerprint), Local: !tells}})
		}
	}
	add(inc.Evidence.Fingerprint, inc.LatestCause(), inc.Diagnosis)
	for _, part := range inc.Parts {
		add(part.Evidence.Fingerprint, cmp.Or(part.Latest.Cause, part.Cause), part.Diagnosis)
	}
	return bugs
}

func mergeBugs(have, more []bug) []bug {
	have = slices.Clone(have)
	for _, b := range more {
		if i := slices.IndexFunc(have, func(old bug) bool { return old.Fingerprint == b.Fingerprint }); i >= 0 {
			have[i].Local = have[i].Local && b.Local
		} else if len(have) < maxBugs {
			have = append(have, b)
		}
	}
	return have
}

// ofDelivery is false for one that does not say whether its incident had a page of its own.
func ofDelivery(d client.Delivery) (summary, bool) {
	if d.EventType != event.TypeOpened && d.EventType != event.TypeUpdated {
		return summary{}, false
	}
	sink := []string{short(d.Sink)}
	switch d.Outcome {
	case client.Folded:
		// The news of the incident that has the page is folded too, into that page.
		return summary{FoldedAt: sink}, d.FoldedInto != d.IncidentID
	case client.Delivered, client.Digested, client.Retrying, client.Dead:
		return summary{SentAt: sink}, true
	default:
		return summary{}, false
	}
}

func merge(a, b summary) summary {
	s := a
	if cmp.Or(cmp.Compare(b.Version, a.Version), b.ResolvedAt.Compare(a.ResolvedAt), b.AsOf.Compare(a.AsOf)) > 0 {
		s = b
	}
	s.Critical, s.Bugs, s.AckedAt = a.Critical || b.Critical, mergeBugs(a.Bugs, b.Bugs), instant.Earliest(a.AckedAt, b.AckedAt)
	s.FoldedAt, s.SentAt = mergeSinks(a.FoldedAt, b.FoldedAt), mergeSinks(a.SentAt, b.SentAt)
	return s
}

func mergeSinks(a, b []string) []string {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
	return all[:min(len(all), maxSinks)]
}

func (s *summary) pagesSaved() (saved int) {
	for _, sink := range s.FoldedAt {
		if !slices.Contains(s.SentAt, sink) {
			saved++
		}
	}
	return saved
}
