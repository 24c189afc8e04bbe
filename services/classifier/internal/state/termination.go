package state

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Termination is a fault for which the kubelet ends, or never starts, a whole pod.
type Termination struct {
	Cause   event.Cause `json:"cause"`
	Reason  string      `json:"reason,omitempty"`
	Message string      `json:"message,omitempty"`
	At      time.Time   `json:"at,omitzero"`
	// Node and Labels are the pod's, if an Event told of it. A pod that was well has no other record of them.
	Node   string            `json:"node,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

// terminationCause reads a pod's status reason, or the reason of a Warning Event on it.
func terminationCause(reason string) event.Cause {
	switch reason {
	case "Evicted":
		return event.Evicted
	case "DeadlineExceeded":
		return event.DeadlineExceeded
	}
	return ""
}

// TerminationOf reads the pod's status, and is nil unless the kubelet ended or refused the pod for a fault.
func TerminationOf(f *snapshot.Pod) *Termination {
	if d := f.Disruption; f.Reason == "" && d != nil && d.Reason == byKubelet && d.Message != "" && kubeletStop(d) == "" {
		// A pod whose containers exit 0 when they are evicted ends Succeeded, and with no reason.
		return &Termination{Cause: event.Evicted, Reason: "Evicted", Message: d.Message, At: d.Since}
	}
	if f.Phase != "Failed" {
		return nil
	}
	switch f.Reason {
	case "", "NodeLost", "Shutdown", "NodeShutdown", "Terminated", "Preempting":
		return nil
	}
	cause := terminationCause(f.Reason)
	if cause == "" {
		// The kubelet names every other failed pod after the admission check that refused it.
		cause = event.Rejected
	}
	return &Termination{Cause: cause, Reason: f.Reason, Message: f.Message}
}

// TerminationIn is nil for a pod that the kubelet has not ended. It prefers the Event, which comes seconds before the status,
// and for a pod that exits 0 is the only sign.
func (p *Pod) TerminationIn(f *snapshot.Pod) *Termination {
	if p.Termination != nil || f == nil {
		return p.Termination
	}
	return TerminationOf(f)
}

// StopRequest says who asked the pod to go, if anyone did.
func StopRequest(f *snapshot.Pod) string {
	switch f.Reason {
	case "Shutdown", "NodeShutdown", "Terminated":
		return "its node shut down gracefully"
	case "Preempting":
		return "the pod was preempted"
	}
	if f.Disruption != nil {
		switch f.Disruption.Reason {
		case "EvictionByEvictionAPI":
			return "the pod was evicted through the API, as in a drain"
		case "PreemptionByScheduler", "PreemptionByKubeScheduler":
			return "the pod was preempted"
		case "DeletionByTaintManager", "DeletionByDeviceTaintManager":
			return "the pod does not tolerate a taint of its node"
		case byKubelet:
			if why := kubeletStop(f.Disruption); why != "" {
				return why
			}
		}
	}
	if !f.DeleteBy.IsZero() {
		return "the pod was deleted"
	}
	return ""
}

// byKubelet is the DisruptionTarget reason of an eviction, and also of two routine stops. Only the message tells them apart.
const byKubelet = "TerminationByKubelet"

func kubeletStop(disruption *snapshot.Condition) string {
	switch {
	case platform.NodeShutdown.In(disruption.Message):
		return "its node shut down gracefully"
	case platform.KubeletPreemption.In(disruption.Message):
		return "the pod was preempted"
	}
	return ""
}
