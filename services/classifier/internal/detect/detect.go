// Package detect decides whether something is failing. A rule is a function of an Input and the record that it judges.
// It returns findings, with their facts, and the deadline at which it must be asked again. It may keep a clock in that record,
// but it books no timer, changes no incident and words no message.
package detect

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Input is what a rule may know beyond the record that it judges.
type Input struct {
	Now    time.Time
	Limits *policy.Thresholds
	Rules  []policy.Rule
	// Policy is what For and ForPod start from. They set Tuning, which is nil with no annotations, and Limits by it.
	Policy *policy.Policy
	Tuning *policy.Tuning
	// FirstList is true while a cluster's first full list is judged.
	FirstList bool
	// Lookback is set in a one-time survey, where ends up to that old count on first sight.
	Lookback *time.Duration
	// NoWaiting is set in a survey for someone who already knows that something is wrong.
	NoWaiting bool

	// Pod looks up a pod's record, which may be nil.
	Pod func(cluster, uid string) *state.Pod
}

// Finding is one cause in one place, with the facts that show it.
type Finding struct {
	Cause event.Cause
	// Pod is nil for a failure of a workload or node as a whole.
	Pod       *state.Pod
	Container string
	At        time.Time
	Facts     incident.Facts

	// Trigger is content that only this failure has. The first one makes the incident's id.
	Trigger string
	// Labels are the pod's when the failure was observed. Nil stands for those that it has now.
	Labels map[string]string
	// Events are the Kubernetes Events behind a failure that has no pod.
	Events []event.KubeEvent
	// Severity is set by a user's rule.
	Severity event.Severity
	// HasLog is true if the container ran.
	HasLog bool
	// Final is true for a run that has failed for good. It is found once, and only a later success ends its incident.
	Final bool
	// Confirms is true if it only adds to what the open incident says already.
	Confirms bool
}

// Result is a rule's answer about a workload.
type Result struct {
	Findings []Finding
	// Failing is true if the workload cannot be called well, whether or not there is a finding.
	Failing bool
	deadline
}

func (r Result) with(f Finding) Result {
	r.Findings = append(r.Findings, f)
	return r
}

// deadline is when an answer can change although nothing new has been seen.
type deadline struct {
	// Recheck is zero if it cannot.
	Recheck time.Time
}

// passed reports whether the workload has been watched up to a time. If not, that time may be the deadline.
func (d *deadline) passed(w *state.Workload, at time.Time) bool {
	if w.WatchedUntil(at) {
		return true
	}
	if d.Recheck.IsZero() || at.Before(d.Recheck) {
		d.Recheck = at
	}
	return false
}

// recent reports whether something that happened before we first looked still counts as news.
func (in Input) recent(at time.Time) bool {
	window := in.Limits.RecoverAfter
	if in.Lookback != nil {
		window = *in.Lookback
	}
	return in.Now.Sub(at) <= window
}

// lasting keeps the clock of one state of a workload or node: it starts when the state first holds, and is cleared when it does not.
func (in Input) lasting(since *time.Time, holds bool, objectTime time.Time) bool {
	if !holds {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = state.Began(in.Now, in.FirstList, objectTime)
	}
	return holds
}

// containerFacts starts the facts of a failure in one container, or with none in the pod as a whole.
func containerFacts(shown incident.Symptom, f *snapshot.Pod, c *snapshot.Container) incident.Facts {
	found := incident.Facts{Symptom: shown, Node: f.Node.Name}
	if c != nil {
		found.Role, found.Image, found.MemoryLimit, found.PodLimit = c.Role, c.Image, c.MemoryLimit, c.PodLimit
	}
	return found
}
