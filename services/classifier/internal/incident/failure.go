package incident

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Failure is a finding that has been put into words, as an incident takes it.
type Failure struct {
	event.Failure `pack:"Failure"`
	Hint          string `json:"hint,omitempty"`
	// Facts is what the words were made from. A failure that the first release stored, or that a rebuild read from an event, has none.
	Facts Facts `json:"facts,omitzero"`
	// Trigger is content that only this failure has. The first one makes the incident's id.
	Trigger string `json:"trigger"`
	// HasLog is true if the container ran.
	HasLog bool `json:"hasLog,omitempty"`
	// Labels are those that its pod had when it was observed. Nil stands for those that the pod has when it is raised.
	Labels map[string]string `json:"labels,omitempty"`
	// Observed is when it became a failure, by the watcher's clock. Zero stands for At.
	Observed time.Time `json:"observed,omitzero"`

	// The rest is filled in each time that it is raised.
	Revision   string            `json:"-"`
	PodCreated time.Time         `json:"-"`
	Events     []event.KubeEvent `json:"-"`
	CausedBy   *event.Ref        `json:"-"`
	Severity   event.Severity    `json:"-"`
	FirstSight bool              `json:"-"`
}

// Facts is what was observed of a failure. Each field is set where it applies.
type Facts struct {
	Symptom Symptom `json:"symptom,omitempty"`
	// Reason and Message are Kubernetes' own, from the status, condition or Event that shows the failure.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Kind and Name are those of the Job, workload or other object that reported it.
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
	Node string `json:"node,omitempty"`

	Role        snapshot.Role `json:"role,omitempty"`
	Image       string        `json:"image,omitempty"`
	MemoryLimit string        `json:"memoryLimit,omitempty"`
	// PodLimit is true if that limit is the whole pod's.
	PodLimit bool `json:"podLimit,omitempty"`
	// Probe is the target of the probe that failed. Message is then its output.
	Probe string `json:"probe,omitempty"`
	// ExitCode, Signal and RunTime are those of a run that ended.
	ExitCode int           `json:"exitCode,omitempty"`
	Signal   int           `json:"signal,omitempty"`
	RunTime  time.Duration `json:"runTime,omitempty"`
	// Schedule is a CronJob's, and Due the time that it missed.
	Schedule string    `json:"schedule,omitempty"`
	Due      time.Time `json:"due,omitzero"`
	// WaitsFor lists the finalizers of a pod that does not go, or the readiness gates of one that is not ready.
	WaitsFor []string `json:"waitsFor,omitempty"`

	// The rest is for MonitorBlind, whose Name is the source's: what has been unseen since when (no namespaces stands for all),
	// and whether the cluster has other sources.
	Cluster       string    `json:"-"`
	Namespaces    []string  `json:"-"`
	Since         time.Time `json:"-"`
	SharesCluster bool      `json:"-"`
}

// Symptom is how a failure showed. One cause can show in several ways.
type Symptom string

// The symptoms. Their values are stored.
const (
	ContainerEnded Symptom = "ended"
	// PodStuck is a state of a pod or its container that has lasted too long.
	PodStuck Symptom = "stuck"
	// PodTerminated is a pod that the kubelet ended or refused.
	PodTerminated Symptom = "terminated"
	// PodsStranded is a workload with no ready pod since a node was lost.
	PodsStranded Symptom = "stranded"
	JobFailed    Symptom = "jobFailed"
	// WorkloadStuck is a state of a controller that has lasted too long.
	WorkloadStuck Symptom = "workloadStuck"
	// Flapping is a pod that keeps turning unready, each time only briefly.
	Flapping Symptom = "flapping"
	// SchedulerSilent is a pod of which no scheduler has said anything.
	SchedulerSilent Symptom = "schedulerSilent"
	// StillInitializing is an init container or sidecar that runs, and holds up the containers after it.
	StillInitializing Symptom = "initializing"
	// NotRestarted is a container that has ended in a pod that should keep running, and has stayed so.
	NotRestarted Symptom = "notRestarted"
	// RunTooLong is a Job that outlasts the limit in RunTime. RunBlocks holds up its CronJob's next, and RunsReplaced are ended by it.
	RunTooLong   Symptom = "runTooLong"
	RunBlocks    Symptom = "runBlocks"
	RunsReplaced Symptom = "runsReplaced"
	// RuleMatched is an Event that one of the user's rules matches.
	RuleMatched Symptom = "rule"

	NodeNotReady    Symptom = "nodeNotReady"
	NodeUnreachable Symptom = "nodeUnreachable"
	NodeDeleted     Symptom = "nodeDeleted"
	NodeNeverReady  Symptom = "nodeNeverReady"
	// NodeInferredDown is a node that cannot be listed, and whose pods say that it is down.
	NodeInferredDown Symptom = "nodeInferredDown"
	NodeRebooted     Symptom = "nodeRebooted"
	// NodeInterrupted is a restart of the node or its runtime, which shows only in its containers' ends.
	NodeInterrupted Symptom = "nodeInterrupted"

	WatcherSilent   Symptom = "watcherSilent"
	WatchBroken     Symptom = "watchBroken"
	ClusterUnlisted Symptom = "clusterUnlisted"
	PodsUnlisted    Symptom = "podsUnlisted"
)

// EndsWholePod is true for the causes for which the kubelet ends or refuses a pod, rather than one container.
func EndsWholePod(cause event.Cause) bool {
	return cause == event.Evicted || cause == event.DeadlineExceeded || cause == event.Rejected
}
