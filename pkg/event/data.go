package event

import (
	"cmp"
	"time"
)

// Ref names a Kubernetes object. UID is empty when the object itself was never seen.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
}

// About holds what crashes and incidents share.
type About struct {
	Cluster string `json:"cluster"`
	// Source names the watcher that saw it: "all", or the name of its set of namespaces.
	Source string `json:"source,omitempty"`
	// Namespace is empty for a node and for MonitorBlind.
	Namespace string `json:"namespace,omitempty"`
	// Workload has kind Node for a node, Source for MonitorBlind, and Pod for a bare or static pod.
	// A static pod's UID is the one under which its kubelet reports Events.
	Workload Ref `json:"workload"`
	// Owners is the chain above the workload, nearest first.
	Owners []Ref `json:"owners,omitempty"`
	// Labels holds the allow-listed labels and annotations of pod, workload and namespace; the nearest wins.
	Labels  map[string]string `json:"labels,omitempty"`
	Cause   Cause             `json:"cause"`
	Summary string            `json:"summary"`
}

// Path is "namespace/name" of the workload, or the name alone outside a namespace.
func (a About) Path() string {
	if a.Namespace == "" {
		return a.Workload.Name
	}
	return a.Namespace + "/" + a.Workload.Name
}

// Crash is one abnormal end of one container.
type Crash struct {
	About  `pack:"About"`
	Pod    string `json:"pod"`
	PodUID string `json:"podUID"`
	// InstanceIndex is the StatefulSet ordinal or the Job completion index.
	InstanceIndex *int   `json:"instanceIndex,omitempty"`
	Revision      string `json:"revision,omitempty"`
	Node          string `json:"node,omitempty"`
	Container     string `json:"container"`
	ContainerID   string `json:"containerID,omitempty"`
	Image         string `json:"image,omitempty"`
	// ExitCode is absent when Kubernetes kept no record of the end.
	ExitCode *int `json:"exitCode,omitempty"`
	// Signal is a name such as SIGSEGV.
	Signal       string `json:"signal,omitempty"`
	Reason       string `json:"reason,omitempty"`
	RestartCount int    `json:"restartCount"`
	// Run is the restart count under which the container that ended was started.
	Run int `json:"run"`
	// MissedRestarts counts earlier ends of this container that nobody saw and no other crash reports.
	MissedRestarts int       `json:"missedRestarts"`
	StartedAt      time.Time `json:"startedAt,omitzero"`
	FinishedAt     time.Time `json:"finishedAt,omitzero"`
	// IncidentID is empty when the crash opened no incident, as when its node's incident covers it.
	IncidentID string `json:"incidentID,omitempty"`
	// Severity is the incident's when the crash happened.
	Severity Severity `json:"severity"`
	// InstanceCount numbers this crash among the incident's with the same cause and instance index; PodCount, in the same pod.
	InstanceCount int `json:"instanceCount"`
	PodCount      int `json:"podCount"`
	// LogLine is the line of this run's log, or of its termination message, that tells most. It is redacted, and not safe as markup.
	LogLine string `json:"logLine,omitempty"`
}

// EndedAt is when the container ended, for a crash that was published at that time. That is much earlier for one that was found
// on a first look or after a gap. A node's clock may be ahead, so it is never later.
func (c *Crash) EndedAt(published time.Time) time.Time {
	if c.FinishedAt.IsZero() || c.FinishedAt.After(published) {
		return published
	}
	return c.FinishedAt
}

// Incident is everything that is wrong with one workload or node, from the first failure to its end.
type Incident struct {
	About `pack:"About"`
	ID    string `json:"id"`
	// Version is 1 when opened and rises by one with each event.
	Version  int      `json:"version"`
	State    State    `json:"state"`
	Severity Severity `json:"severity"`
	// Causes holds every cause so far, the one that explains the rest first.
	Causes []Cause `json:"causes"`
	// Latest is the failure that was observed last. Summary and Evidence tell of it.
	Latest Latest `json:"latest,omitzero"`
	// CausedBy is the lost node that took the workload down.
	CausedBy   *Ref       `json:"causedBy,omitempty"`
	OpenedAt   time.Time  `json:"openedAt,omitzero"`
	ResolvedAt time.Time  `json:"resolvedAt,omitzero"`
	Resolution Resolution `json:"resolution,omitempty"`
	CrashCount int        `json:"crashCount"`
	// MissedRestarts sums those of its crashes. CrashCount leaves them out, since they have no event.
	MissedRestarts int  `json:"missedRestarts,omitempty"`
	Pods           Pods `json:"pods"`
	// Failures holds the first 20 distinct pairs of pod and cause, at least one for each pair of cause and container,
	// and one for each exit code or memory limit that a container has crashed with.
	Failures []Failure `json:"failures,omitempty"`
	// Affected lists the workloads of a lost node as "namespace/name".
	Affected []string `json:"affected,omitempty"`
	// Flaps counts the incidents before this one that each followed the last within the flap window.
	Flaps int `json:"flaps"`
	// Preexisting is true for what was already failing when crashfeed first saw the cluster.
	Preexisting bool     `json:"preexisting"`
	Evidence    Evidence `json:"evidence"`
	// Diagnosis is absent when the reason is not known.
	Diagnosis *Diagnosis `json:"diagnosis,omitempty"`
	// Notes holds the latest 20 turns that were no news, such as "running again".
	Notes []Note `json:"notes,omitempty"`
	// DownAgain counts the times that the workload was left with no ready pod after it had had one for recoverAfter.
	DownAgain int `json:"downAgain,omitempty"`
	// Recurring is true for trouble that keeps coming back. The incident stays open between its returns, until they stop.
	Recurring bool `json:"recurring,omitempty"`
	// RecoveringSince is set while the workload is well, but not yet for long enough. FailingSince is set otherwise.
	RecoveringSince time.Time `json:"recoveringSince,omitzero"`
	FailingSince    time.Time `json:"failingSince,omitzero"`
	// FailedSeconds is how long it had been failing before that. It starts from zero once it has been well for recoverAfter.
	FailedSeconds int `json:"failedSeconds,omitempty"`
	// AsOf is set in the list of open incidents, on an entry that has been brought up to date since its event.
	AsOf time.Time `json:"asOf,omitzero"`
	// Parts is set only when the pods that failed differ in their labels. Labels then holds those that all parts share.
	// To route by a label, use Where: it also hides what came from the other pods.
	Parts []Part `json:"parts,omitempty"`
}

// Latest names the failure that was observed last. Pod is empty for a cause of the workload itself.
type Latest struct {
	Cause     Cause  `json:"cause"`
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	// ObservedAt is by the watcher's clock.
	ObservedAt time.Time `json:"observedAt,omitzero"`
}

// LatestCause is the cause that Summary and Evidence tell of.
func (inc *Incident) LatestCause() Cause { return cmp.Or(inc.Latest.Cause, inc.Cause) }

// AllCrashes counts the crashes that nobody saw too, and so keeps step with kubectl's restarts.
func (inc *Incident) AllCrashes() int { return inc.CrashCount + inc.MissedRestarts }

// Began is when the first failure started. That is before OpenedAt for one that counts only once it has lasted.
func (inc *Incident) Began() time.Time {
	began := inc.OpenedAt
	for _, f := range inc.Failures {
		// A crash opens its incident at once, and is dated by its node's clock.
		if !f.Crashed && !f.At.IsZero() && f.At.Before(began) {
			began = f.At
		}
	}
	return began
}

// Pods counts a workload's pods. Examples names up to five that failed.
type Pods struct {
	Failing  int      `json:"failing"`
	Ready    int      `json:"ready"`
	Total    int      `json:"total"`
	Examples []string `json:"examples,omitempty"`
}

// Failure says where one cause showed. Pod is empty for a cause of the workload itself.
type Failure struct {
	Cause         Cause     `json:"cause"`
	Pod           string    `json:"pod,omitempty"`
	PodUID        string    `json:"podUID,omitempty"`
	InstanceIndex *int      `json:"instanceIndex,omitempty"`
	Container     string    `json:"container,omitempty"`
	Summary       string    `json:"summary"`
	At            time.Time `json:"at,omitzero"`
	// Crashed is true when a crash event reports it too.
	Crashed bool `json:"crashed,omitempty"`
}

// Evidence is what was observed. All of its text is redacted, and none of it is safe as markup.
type Evidence struct {
	// Log is the tail of the run that crashed, and LogLine the line of it that tells most.
	Log     string `json:"log,omitempty"`
	LogLine string `json:"logLine,omitempty"`
	// LogPending is true when the event went out before a log that had been asked for.
	LogPending bool        `json:"logPending,omitempty"`
	Events     []KubeEvent `json:"events,omitempty"`
	// Fingerprint is the same for the same bug in any pod.
	Fingerprint string  `json:"fingerprint,omitempty"`
	Hint        string  `json:"hint,omitempty"`
	Change      *Change `json:"change,omitempty"`
	// Commands are kubectl lines to run next, the most useful first.
	Commands []string `json:"commands,omitempty"`
	// AnnotationProblems holds a sentence for each of up to five crashfeed.io annotations that are wrong, or that the policy does not allow.
	AnnotationProblems []string `json:"annotationProblems,omitempty"`
}

// KubeEvent is a Kubernetes Event that explains an incident.
type KubeEvent struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message,omitempty"`
	Count   int       `json:"count"`
	At      time.Time `json:"at,omitzero"`
}

// Change is how a recent revision differs from the last good one, or else from the one before it.
type Change struct {
	Revision         string        `json:"revision"`
	PreviousRevision string        `json:"previousRevision"`
	At               time.Time     `json:"at,omitzero"`
	Fields           []FieldChange `json:"fields,omitempty"`
	// OnlyNewRevisionFailing is true while the revision is blamed: the previous one ran well, and nothing points elsewhere.
	OnlyNewRevisionFailing bool `json:"onlyNewRevisionFailing"`
	// Undo is the command that brings the previous revision back. It is set only while that would help.
	Undo string `json:"undo,omitempty"`
	// Advice says what to do where no one command would, or why an undo was withdrawn.
	Advice string `json:"advice,omitempty"`
}

// FieldChange is one difference between two pod templates, such as "image" or "memory limit".
// A variable has the field "env NAME", a flag "args --flag" or "command --flag", and other arguments "args" or "command".
// These, and a probe whose command, query or headers changed, have no From, and "added", "removed" or "changed" in To.
type FieldChange struct {
	Container string `json:"container,omitempty"`
	Field     string `json:"field"`
	From      string `json:"from,omitempty"`
	To        string `json:"to,omitempty"`
}

// Note is one line of an incident's timeline.
type Note struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}
