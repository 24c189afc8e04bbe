package diagnose

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/crashlog"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Input is all that is known of one failure. Any pointer may be nil, and rules change nothing in it.
type Input struct {
	Now   time.Time
	Cause event.Cause
	// Began is when the first failure of the incident happened.
	Began time.Time
	// Message is Kubernetes' own, from the status, condition or Event that shows the failure.
	Message string
	// Namespace and Ref name the workload, or the node, whose failure it is.
	Namespace string
	Ref       event.Ref

	// Workload is nil for a bare pod, and where the controller cannot be seen.
	Workload *snapshot.Workload
	// Node is set for a node's own failure only. A pod's snapshot says what is known of its node.
	Node *snapshot.Node
	// Pod is nil for a failure of the workload itself, and Container for one of the whole pod.
	Pod       *snapshot.Pod
	Container *snapshot.Container
	// EvictedFrom is the pod's node, if an Event told of its eviction. Pod may then be nil.
	EvictedFrom string
	// WasReady is true if the pod has been seen ready.
	WasReady bool
	// End is set if the failure is the end of a run.
	End *snapshot.End
	// Runs holds how long the container's latest runs lasted that ended for this cause, oldest first. End's is the last.
	Runs []time.Duration

	// Warnings holds the pod's Warning Events that are still fresh, or with no pod the workload's.
	Warnings []Warning
	// Log is what the log or termination message of the failed run says. It is zero if there is none.
	Log crashlog.RootError
	// logIsCurrent is true if Log is that of a run which goes on.
	logIsCurrent bool
}

// Warning is the newest of an object's Warning Events with one reason, container and probe.
type Warning struct {
	Reason    string
	Container string
	Message   string
	Count     int
	// First is when such Events began, and Last when the newest came.
	First, Last time.Time
}

// warning returns the newest Warning with one of the reasons, or nil. It passes over those of other containers.
func (in *Input) warning(reasons ...string) *Warning {
	var newest *Warning
	for i := range in.Warnings {
		w := &in.Warnings[i]
		other := in.Container != nil && w.Container != "" && w.Container != in.Container.Name
		if !other && slices.Contains(reasons, w.Reason) && (newest == nil || w.Last.After(newest.Last)) {
			newest = w
		}
	}
	return newest
}

// workload is the failing workload as a culprit.
func (in *Input) workload() event.Culprit { return in.object(in.Ref.Kind, in.Ref.Name) }

// object is a culprit in the failing workload's namespace.
func (in *Input) object(kind, name string) event.Culprit {
	return event.Culprit{Kind: kind, Namespace: in.Namespace, Name: name}
}
