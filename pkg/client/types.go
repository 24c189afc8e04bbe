package client

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// List is one page of a list.
type List[T any] struct {
	Items []T `json:"items"`
	// Total counts the matches on all pages.
	Total int `json:"total"`
	// Continue asks for the next page. It is empty on the last.
	Continue string `json:"continue"`
}

// Error is the body of every answer that is not a success.
type Error struct {
	// Status is the HTTP status code.
	Status  int    `json:"status"`
	Message string `json:"error"`
	// Parameter names the query parameter, header or body field at fault. Message names it too.
	Parameter string `json:"parameter,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Crash is a crash event's data with what the api knows about it.
type Crash struct {
	// ID is the event's. Time is when the container ended, which can be long before it was seen.
	ID   string    `json:"id"`
	Time time.Time `json:"time,omitzero"`
	event.Crash
	// Fingerprint is its incident's.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Incident is an incident with what the api knows about it.
type Incident struct {
	event.Incident
	// Outage is absent for an incident that stands alone.
	Outage *OutageLink `json:"outage,omitempty"`
	// Ack is set while one is in force.
	Ack *Ack `json:"ack,omitempty"`
	// Silenced is true while it is open and silences mute all of it.
	Silenced bool `json:"silenced,omitempty"`
}

// IncidentDetail is an incident with its history.
type IncidentDetail struct {
	event.Incident
	// Outage is absent for an incident that stands alone.
	Outage *OutageLink `json:"outage,omitempty"`
	// Ack is set while one is in force.
	Ack *Ack `json:"ack,omitempty"`
	// Silenced is true while it is open and silences mute all of it. Silences then holds those.
	Silenced bool      `json:"silenced,omitempty"`
	Silences []Silence `json:"silences,omitempty"`
	// Partial is true when a label selector hid some of its pods. Deliveries, which tell of all, are then left out.
	Partial bool `json:"partial,omitempty"`
	// SeenBefore is absent unless an earlier incident had its bug, and under a label selector.
	SeenBefore *SeenBefore `json:"seenBefore,omitempty"`
	// Timeline holds its events, latest crashes, notes and deliveries, oldest first.
	Timeline []TimelineEntry `json:"timeline"`
	// OmittedCrashes counts the earlier crashes that Timeline leaves out.
	OmittedCrashes int        `json:"omittedCrashes,omitempty"`
	Deliveries     []Delivery `json:"deliveries"`
}

// TimelineKind says what a timeline entry is.
type TimelineKind string

// The kinds of timeline entry.
const (
	TimelineOpened   TimelineKind = "opened"
	TimelineUpdated  TimelineKind = "updated"
	TimelineResolved TimelineKind = "resolved"
	TimelineCrash    TimelineKind = "crash"
	TimelineNote     TimelineKind = "note"
	TimelineDelivery TimelineKind = "delivery"
	// TimelineAck is an ack or a snooze, and TimelineUnack the end of one before that of its incident.
	TimelineAck   TimelineKind = "ack"
	TimelineUnack TimelineKind = "unack"
)

// TimelineEntry is one thing that happened in an incident.
type TimelineEntry struct {
	At      time.Time    `json:"at"`
	Kind    TimelineKind `json:"kind"`
	Text    string       `json:"text"`
	EventID string       `json:"eventID,omitempty"`
	// Ack, Crash and Delivery are set for those kinds.
	Ack      *Ack         `json:"ack,omitempty"`
	Crash    *event.Crash `json:"crash,omitempty"`
	Delivery *Delivery    `json:"delivery,omitempty"`
}

// Stats counts the crashes of a period.
type Stats struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// CompleteSince is set when the records do not reach back to Since. Crashes before it may be missing.
	CompleteSince time.Time `json:"completeSince,omitzero"`
	Total         int       `json:"total"`
	// MissedRestarts is how many of those nobody saw. Each counts with the next crash of its container.
	MissedRestarts int `json:"missedRestarts,omitempty"`
	// Buckets divides the period evenly, oldest first.
	Buckets []Bucket `json:"buckets"`
	// Workloads holds those that crashed most, the worst first.
	Workloads []WorkloadCrashes `json:"workloads"`
}

// Bucket counts the crashes from Start to the next bucket's.
type Bucket struct {
	Start   time.Time `json:"start"`
	Crashes int       `json:"crashes"`
	// MissedRestarts is how many of those nobody saw, and Causes counts the rest.
	MissedRestarts int                 `json:"missedRestarts,omitempty"`
	Causes         map[event.Cause]int `json:"causes,omitempty"`
}

// WorkloadCrashes counts one workload's crashes. Cause and IncidentID are those of the latest.
type WorkloadCrashes struct {
	Cluster    string      `json:"cluster"`
	Namespace  string      `json:"namespace,omitempty"`
	Kind       string      `json:"kind"`
	Name       string      `json:"name"`
	Crashes    int         `json:"crashes"`
	Cause      event.Cause `json:"cause"`
	IncidentID string      `json:"incidentID,omitempty"`
	// MissedRestarts is how many of its Crashes nobody saw.
	MissedRestarts int `json:"missedRestarts,omitempty"`
}

// Why answers "why was I (not) told?" for a pod or workload.
type Why struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Answer is the conclusion in one sentence.
	Answer string `json:"answer"`
	// Workloads holds each workload that bears the name or owns a pod that does.
	Workloads []WhyWorkload `json:"workloads"`
	// Problems holds the pipeline's own, which may explain a silence.
	Problems []Problem `json:"problems,omitempty"`
}

// WhyWorkload is what was seen of one workload, what was made of it, and who was told.
type WhyWorkload struct {
	Cluster   string    `json:"cluster"`
	Namespace string    `json:"namespace,omitempty"`
	Workload  event.Ref `json:"workload"`
	Answer    string    `json:"answer"`
	// Pods holds up to 20 of its pods, or the one asked for.
	Pods []Pod `json:"pods"`
	// Verdicts is oldest first, and Incidents newest first.
	Verdicts  []Verdict     `json:"verdicts"`
	Incidents []WhyIncident `json:"incidents"`
	// Annotations holds those of its newest pod, its own and its namespace's that tune it, the nearest first.
	Annotations []Annotation `json:"annotations,omitempty"`
}

// WhyIncident is an incident with what each sink did about it.
type WhyIncident struct {
	event.Incident
	// Outage is absent for an incident that stands alone.
	Outage *OutageLink `json:"outage,omitempty"`
	// Ack is set while one is in force.
	Ack        *Ack       `json:"ack,omitempty"`
	Deliveries []Delivery `json:"deliveries"`
	// Silenced is true while it is open and silences mute all of it. Silences holds the active ones that cover any of it.
	Silenced bool      `json:"silenced,omitempty"`
	Silences []Silence `json:"silences,omitempty"`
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
