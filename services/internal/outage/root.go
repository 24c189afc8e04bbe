package outage

import (
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Root is the thing to go and fix. Two roots are the same one if they are equal.
type Root struct {
	event.Culprit
	// Cluster is empty for a root that all clusters share.
	Cluster string
	// Qualifier tells apart roots of one name: the namespace in which a bare host name was looked up, the bug in an image,
	// the taint on a node, or the first node that a zone lost.
	Qualifier string
}

// itself is an incident's own workload or node as a root.
func itself(inc *event.Incident) Root {
	own := Root{Culprit: inc.AsCulprit(), Cluster: inc.Cluster}
	if inc.Namespace == "" && inc.Workload.Kind != event.KindNode {
		own.Qualifier = inc.Source
	}
	return own
}

// blamed returns what an incident blames. That is its own workload if it blames nothing that another could.
func blamed(inc *event.Incident) Root {
	d := inc.Diagnosis
	switch {
	case d == nil && inc.Cause == event.NodeLost && inc.CausedBy != nil:
		return node(inc, inc.CausedBy.Name)
	case d == nil, d.Culprit.Kind == event.KindZone, d.Culprit.Name == "" && d.Culprit.Kind != event.KindClusterDNS:
		return itself(inc)
	case d.Reason == event.TaintNotTolerated && d.Node != "" && fromNodeCondition(d.Detail):
		return node(inc, d.Node)
	}
	root := Root{Culprit: d.Culprit, Cluster: inc.Cluster}
	switch reachOf(d.Culprit) {
	case onePod:
		return itself(inc)
	case oneNamespace:
		root.Qualifier = inc.Namespace
	case everywhere:
		root.Cluster = ""
	}
	return root
}

// isNamedBy reports whether the incident's own diagnosis names the root. A member of a page may have come to blame something else.
func (r Root) isNamedBy(inc *event.Incident) bool {
	suspect, suspects := suspected(inc)
	return blamed(inc).Culprit == r.Culprit || suspects && suspect.Culprit == r.Culprit
}

func node(inc *event.Incident, name string) Root {
	return Root{Culprit: event.Culprit{Kind: event.KindNode, Name: name}, Cluster: inc.Cluster}
}

// fromNodeCondition reports whether Kubernetes puts that taint on a node because the node is unwell.
func fromNodeCondition(taint string) bool {
	condition, builtIn := strings.CutPrefix(taint, "node.kubernetes.io/")
	return builtIn && condition != "unschedulable"
}

// suspected returns what becomes the root of an incident that blames itself, once another workload's has it too.
// One workload with a bug is its own root, but two with the same bug in the same image point at the image.
func suspected(inc *event.Incident) (Root, bool) {
	d := inc.Diagnosis
	switch {
	case d == nil:
	case d.Reason == event.UnhandledError && d.Image != "" && d.Detail != "":
		root := Root{Culprit: event.Culprit{Kind: event.KindImage, Name: d.Image}, Qualifier: d.Detail}
		if reachOf(root.Culprit) != everywhere {
			root.Cluster = inc.Cluster
		}
		return root, true
	case (d.Reason == event.TaintNotTolerated || d.Reason == event.NodeCordoned) && d.Node != "":
		root := node(inc, d.Node)
		root.Qualifier = string(d.Reason) + " " + d.Detail
		return root, true
	case d.Reason == event.NodeDown && d.Zone != "" && inc.Workload.Kind == event.KindNode:
		return Root{Culprit: event.Culprit{Kind: event.KindZone, Name: d.Zone}, Cluster: inc.Cluster}, true
	}
	return Root{}, false
}
