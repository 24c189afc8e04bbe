package client

import "time"

// Health sums up the pipeline.
type Health string

// The states of health, best first.
const (
	Healthy Health = "ok"
	// Behind means that events or notifications are late.
	Behind Health = "behind"
	// Blind means that failures may pass unseen.
	Blind Health = "blind"
)

// Status is the health of the pipeline.
type Status struct {
	// Health is the worst among Problems.
	Health     Health            `json:"health"`
	At         time.Time         `json:"at"`
	Problems   []Problem         `json:"problems"`
	Sources    []SourceStatus    `json:"sources"`
	Partitions []PartitionStatus `json:"partitions"`
	Sinks      []SinkStatus      `json:"sinks"`
	// Subscribers holds the 100 that are furthest behind. Their backlog is no problem of the pipeline's.
	Subscribers []SubscriberStatus `json:"subscribers,omitempty"`

	OpenIncidents int `json:"openIncidents"`
	DeadLetters   int `json:"deadLetters"`
}

// Instance is what an api tells anyone about itself.
type Instance struct {
	// Demo is true when the data is not of a real cluster.
	Demo bool `json:"demo"`
}

// Stage is one step of the pipeline.
type Stage string

// The stages.
const (
	Watcher    Stage = "watcher"
	Classifier Stage = "classifier"
	Emitter    Stage = "emitter"
	API        Stage = "api"
)

// Reason says in one word what holds a stage up. Later releases may add more.
type Reason string

// The reasons.
const (
	// NoProgress is a stage that hangs, or has stopped, with no error to say why.
	NoProgress            Reason = "NoProgress"
	NATSUnavailable       Reason = "NATSUnavailable"
	StoreUnavailable      Reason = "StoreUnavailable"
	KubernetesUnavailable Reason = "KubernetesUnavailable"
	// StorageFull is a full disk, stream, bucket or Redis.
	StorageFull Reason = "StorageFull"
	SinkFailing Reason = "SinkFailing"
	// ButtonsFailing is an emitter that cannot hear the buttons of a Slack sink. Its messages still go out.
	ButtonsFailing Reason = "ButtonsFailing"
	// Backlog is a stage that is late, and has not been seen to stand still.
	Backlog Reason = "Backlog"
	// NotSynced is a watcher whose full list has yet to be classified.
	NotSynced Reason = "NotSynced"
	// ClockSkew is a watcher whose time is far from NATS's.
	ClockSkew Reason = "ClockSkew"
	// Forbidden is a watcher that may not list some kind of object.
	Forbidden Reason = "Forbidden"
)

// Problem is one thing wrong with the pipeline, in a sentence.
type Problem struct {
	Health  Health `json:"health"`
	Stage   Stage  `json:"stage,omitempty"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message"`
}

// SourceStatus is one watcher's share of a cluster, as the partition that is furthest behind sees it.
type SourceStatus struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	Health  Health `json:"health"`
	// AliveAt is when its watches last proved alive, by the watcher's clock.
	AliveAt time.Time `json:"aliveAt,omitzero"`
	Synced  bool      `json:"synced"`
	// Unseen says what it has no right to see.
	Unseen []string `json:"unseen,omitempty"`
}

// PartitionStatus says how many snapshots wait for the classifier, and how long the oldest has.
type PartitionStatus struct {
	Partition  int     `json:"partition"`
	Pending    uint64  `json:"pending"`
	LagSeconds float64 `json:"lagSeconds"`
}

// SinkStatus says how many events wait for a sink, and how long the oldest has.
type SinkStatus struct {
	Name       string  `json:"name"`
	Pending    uint64  `json:"pending"`
	LagSeconds float64 `json:"lagSeconds"`
	// FailingSince is set from a send that failed or was refused until the next one that works, and Error says how it failed.
	FailingSince time.Time `json:"failingSince,omitzero"`
	Error        string    `json:"error,omitempty"`
}

// SubscriberStatus says how many events a durable consumer has yet to acknowledge, and how long the oldest has waited.
type SubscriberStatus struct {
	// Name is the consumer's: "subscriber-" and the name, for a Subscription.
	Name       string  `json:"name"`
	Pending    uint64  `json:"pending"`
	LagSeconds float64 `json:"lagSeconds"`
}
