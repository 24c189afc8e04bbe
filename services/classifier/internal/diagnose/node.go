package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func nodeNamed(name string) event.Culprit { return event.Culprit{Kind: event.KindNode, Name: name} }

func nodeDown(in *Input) *Result {
	if n := in.Node; n != nil && n.Known && !n.Ready.True {
		return downNode(n.Name, &snapshot.NodeFault{Ready: n.Ready, Unreachable: n.Unreachable, Zone: n.Zone}, "")
	}
	// A pod that crashed, or lacks its image or a Secret, did so by itself, whatever became of its node.
	waitsForNode := slices.Contains([]event.Cause{event.NodeLost, event.SandboxFailed, event.StuckTerminating}, in.Cause)
	if p := in.Pod; p != nil && p.Node.Fault != nil && waitsForNode {
		return downNode(p.Node.Name, p.Node.Fault, "")
	}
	return nil
}

// downNode tells from the Ready condition which part of a node fails. The lead comes before the summary.
func downNode(name string, fault *snapshot.NodeFault, lead string) *Result {
	part, what := "kubelet", "reports that it is not ready. Read the kubelet's log there."
	switch said := strings.ToLower(fault.Ready.Message); {
	case fault.Unreachable:
		what = "has stopped reporting: its kubelet, the machine or its way to the API server is down. Restart the kubelet, or replace the node."
	case containsAny(said, "runtime is down", "runtime not ready", "runtime status check", "pleg is not healthy"):
		part, what = "runtime", "has a container runtime that does not answer. Restart containerd or CRI-O there, or replace the node."
	case containsAny(said, "network not ready", "networkpluginnotready", "networkready=false"):
		part, what = "network", "has no pod network. Check the network plugin's pod on it."
	}
	r := found(event.NodeDown, nodeNamed(name), part, lead+"Node "+name+" "+what, on(nodeNamed(name), "describe"), podsOn(name))
	if fault.Zone != "" {
		r.Zone, r.LostAt = fault.Zone, fault.Ready.Since
	}
	return r
}

func podsOn(node string) string {
	return kubectl("", "get", "pods", "-A", "--field-selector", "spec.nodeName="+node)
}

// pressures gives the resource behind each condition, and the taint that comes with it.
var pressures = []struct{ condition, taint, resource string }{
	{"DiskPressure", "node.kubernetes.io/disk-pressure", "ephemeral-storage"},
	{"MemoryPressure", "node.kubernetes.io/memory-pressure", "memory"},
	{"PIDPressure", "node.kubernetes.io/pid-pressure", "pids"},
}

var (
	lowResource   = regexp.MustCompile(`The node was low on resource: \[?([\w-]+)`)
	nodeCondition = regexp.MustCompile(`The node had conditions?: \[?(\w+)`)
)

// nodePressure passes over a pod that was evicted for exceeding a limit of its own.
func nodePressure(in *Input) *Result {
	node, said := in.EvictedFrom, in.Message
	if p := in.Pod; p != nil {
		node, said = p.Node.Name, said+" "+p.Message
		if p.Disruption != nil {
			said += " " + p.Disruption.Message
		}
	}
	if node == "" || in.Cause != event.Evicted && in.Cause != event.Rejected {
		return nil
	}
	if m := lowResource.FindStringSubmatch(said); m != nil {
		return pressedNode(node, m[1], "The pod was evicted. ")
	}
	if m := nodeCondition.FindStringSubmatch(said); m != nil {
		for _, pressure := range pressures {
			if pressure.condition == m[1] {
				return pressedNode(node, pressure.resource, "The pod was turned away. ")
			}
		}
	}
	return nil
}

func pressedNode(name, resource, lead string) *Result {
	return found(event.NodePressure, nodeNamed(name), resource,
		lead+"Node "+name+" ran low on "+resource+". Free some there, or give its pods requests and limits that match what they use.",
		on(nodeNamed(name), "describe"), podsOn(name))
}
