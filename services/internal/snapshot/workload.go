package snapshot

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Workload is a controller that is its pods' workload, joined with its ReplicaSets, Jobs or revisions.
// A change in how many pods are ready is no reason to send one: the classifier counts pods itself.
type Workload struct {
	Namespace string `json:"namespace"`
	Chain     `pack:"Chain"`
	// Desired is the number of pods wanted. It is 1 for a Job or CronJob, and 0 for a Job that is suspended.
	Desired int `json:"desired"`
	// Suspended is a CronJob's.
	Suspended bool `json:"suspended,omitempty"`
	// Paused is a Deployment's.
	Paused bool `json:"paused,omitempty"`
	// Deleting is true once the object or its namespace has a deletionTimestamp.
	Deleting bool `json:"deleting,omitempty"`
	// Lacking is true while the controller has created fewer pods than it needs now.
	Lacking bool `json:"lacking,omitempty"`
	// CreateFailure is the ReplicaFailure condition while it is true with reason FailedCreate.
	CreateFailure *Condition `json:"createFailure,omitempty"`
	Admission     *Admission `json:"admission,omitempty"`

	// Created is zero if the workload is known only by what it owns.
	Created time.Time `json:"created,omitzero"`
	// PastDeadline is a Deployment's Progressing condition while the reason is ProgressDeadlineExceeded.
	PastDeadline *Condition `json:"pastDeadline,omitempty"`

	// Cron is set for a CronJob.
	Cron *Cron `json:"cron,omitempty"`
	// Running is the Job, or the workload's oldest Job, that has not ended. One made by hand comes last.
	Running *Run `json:"running,omitempty"`
	// MaxRuntime is how long a run may last by the workload's annotation, or else that Job's. It may be policy.UnreadableRuntime.
	MaxRuntime time.Duration `json:"maxRuntime,omitempty"`
	// FailureRules is the podFailurePolicy of the Job, or of the workload's newest.
	FailureRules []FailureRule `json:"failureRules,omitempty"`
	// FailedRun is the Job, or the CronJob's newest Job, that has a Failed or FailureTarget condition.
	FailedRun *FailedRun `json:"failedRun,omitempty"`
	// LastSuccess is when the Job, or any Job of the CronJob, last completed.
	LastSuccess time.Time `json:"lastSuccess,omitzero"`

	// Revisions holds the current revision, then up to three earlier ones, newest first.
	Revisions []Revision `json:"revisions,omitempty"`

	// Services holds those that select it or may be meant for it. Only a scan sets it.
	Services []Service `json:"services,omitempty"`
	// NoService is set in its place if it is known to have none, others in its namespace have one of their name, and a quota counts them.
	NoService *NoService `json:"noService,omitempty"`
	// Manager is what deploys the workload, as far as its marks say.
	Manager Manager `json:"manager,omitzero"`
}

// FailedRun is a Job that gave up, with its condition's reason, message and time.
type FailedRun struct {
	Name    string    `json:"name"`
	UID     string    `json:"uid"`
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	At      time.Time `json:"at,omitzero"`
}

// Revision is one pod template of a Deployment, Argo Rollout, StatefulSet or DaemonSet.
type Revision struct {
	// Hash equals the Revision of its pods.
	Hash string `json:"hash"`
	// Number is what kubectl rollout history shows, or 0 if that is unknown.
	Number int64     `json:"number,omitempty"`
	At     time.Time `json:"at,omitzero"`
	// ToCurrent is what changed from this revision to the current one.
	ToCurrent []event.FieldChange `json:"toCurrent,omitempty"`
	// Unnamed holds the objects that the current revision names and this one does not, each as "Kind/name", and the keys as "Kind/name/key".
	Unnamed []string `json:"unnamed,omitempty"`
	// OtherChecksum is true if the two differ in an annotation that stands for the content of a ConfigMap or Secret.
	OtherChecksum bool `json:"otherChecksum,omitempty"`
}

// Tool is a program that deploys workloads.
type Tool string

// The tools. Their values are stored.
const (
	Helm    Tool = "Helm"
	ArgoCD  Tool = "Argo CD"
	Flux    Tool = "Flux"
	Kubectl Tool = "kubectl"
)

// Manager says who deploys a workload, and who changed it last.
type Manager struct {
	// Tool is Helm, ArgoCD, Flux or empty. Release and ReleaseNamespace are set for Helm.
	Tool             Tool   `json:"tool,omitempty"`
	Release          string `json:"release,omitempty"`
	ReleaseNamespace string `json:"releaseNamespace,omitempty"`
	// Writer is set for a Helm release, if it was Helm or Kubectl that last wrote to the object and owns some of its pod template.
	Writer    Tool      `json:"writer,omitempty"`
	WrittenAt time.Time `json:"writtenAt,omitzero"`
}

// Node is a node joined with the source's pods on it. Where the source cannot see Node objects, one is
// sent with Known false once a pod on it is stranded or interrupted, and from then on until it has no pods.
// After a node is deleted, each change to its remaining pods is sent as Deleted too.
type Node struct {
	Name    string `json:"name"`
	UID     string `json:"uid,omitempty"`
	Known   bool   `json:"known,omitempty"`
	Ignored string `json:"ignored,omitempty"`
	// Labels is the allow-listed part of its labels and annotations.
	Labels map[string]string `json:"labels,omitempty"`
	// Zone is the value of its label topology.kubernetes.io/zone.
	Zone  string    `json:"zone,omitempty"`
	Ready Condition `json:"ready,omitzero"`
	// Unreachable is true when Ready is Unknown.
	Unreachable bool   `json:"unreachable,omitempty"`
	BootID      string `json:"bootID,omitempty"`
	// Leaving is true for a node that is cordoned, has a deletionTimestamp, has a taint or condition
	// that announces a planned stop, or whose kubelet reports a graceful shutdown.
	Leaving bool `json:"leaving,omitempty"`
	// Joining is true if it has not been Ready since it was created.
	Joining bool `json:"joining,omitempty"`

	// Pods counts the pods on it that have not ended, and NodePods those of them that are a DaemonSet's or static.
	// Workloads lists up to 500 of theirs, sorted, as "namespace/name". On a Ready node a change in these three is sent only
	// when Pods, or Pods less NodePods, reaches or leaves zero.
	Pods      int      `json:"pods,omitempty"`
	NodePods  int      `json:"nodePods,omitempty"`
	Workloads []string `json:"workloads,omitempty"`
	// Stranded counts the pods, ended or not, for which Pod.Stranded holds, the earliest since StrandedSince.
	Stranded      int       `json:"stranded,omitempty"`
	StrandedSince time.Time `json:"strandedSince,omitzero"`
	// Interrupted is the newest finish among its pods' ends for which End.Interrupted holds. Where the node
	// is not known, other signs that its pods lost their containers count too.
	Interrupted time.Time `json:"interrupted,omitzero"`
}
