package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	nodeRole = "node-role.kubernetes.io/"
	// replacedWithin is how soon after a node's loss a pod can be taken for the replacement of one that ran there.
	// Kubernetes evicts after five minutes.
	replacedWithin = 15 * time.Minute
)

// isMeant reports whether the pod's labels and volumes lead to these nodes.
func isMeant(g snapshot.NodeGroup) bool { return g.Selector == "" && g.Affinity == "" && g.Claim == "" }

// barriers counts what keeps the pod off nodes that it may have been meant for.
func barriers(g snapshot.NodeGroup) (n int) {
	for _, is := range []bool{g.Cordoned, g.Condition != "", g.Taint != ""} {
		if is {
			n++
		}
	}
	return n
}

// isOpen reports whether only a lack of room, or other pods, can keep the pod off these nodes.
func isOpen(g snapshot.NodeGroup) bool { return isMeant(g) && barriers(g) == 0 }

func (p *refusedPod) aimsAtRole() bool {
	asked := strings.Join(p.asks.NodeSelector, " ") + " " + p.asks.NodeAffinity
	return containsAny(asked, nodeRole+"control", nodeRole+"master", "kubernetes.io/role=master")
}

// withoutControlPlane leaves out those of its nodes that are closed to ordinary pods, unless the pod asks for them or there are no others.
func (p *refusedPod) withoutControlPlane() []snapshot.NodeGroup {
	others := slices.DeleteFunc(slices.Clone(p.groups), func(g snapshot.NodeGroup) bool {
		named := slices.Contains(p.asks.NodeSelector, "kubernetes.io/hostname="+g.First) || strings.Contains(p.asks.NodeAffinity, " in ("+g.First+")")
		return g.ControlPlane && (g.Cordoned || g.Taint != "") && !named
	})
	if len(others) == 0 || p.aimsAtRole() {
		return p.groups
	}
	return others
}

// lostItsNode finds a node that would take the pod, had it not just gone down. The other nodes are full because of that.
func (p *refusedPod) lostItsNode() *Result {
	for _, g := range p.groups {
		if isMeant(g) && barriers(g) == 1 && g.TooSmall == "" && g.Fault != nil && !g.Fault.Joining && p.Pod.Created.Sub(g.Fault.Ready.Since) < replacedWithin {
			return downNode(g.Newest, g.Fault, "The pod has nowhere else to run. ")
		}
	}
	return nil
}

// keptOff explains a pod that every node objects to before its room is looked at.
func (p *refusedPod) keptOff() *Result {
	meant := slices.DeleteFunc(slices.Clone(p.groups), func(g snapshot.NodeGroup) bool { return !isMeant(g) })
	if len(meant) == 0 {
		return p.matchesNoNode()
	}
	if r := p.lostItsNode(); r != nil {
		return r
	}
	// The likeliest are those that would take it with the least change, and of those the most.
	g := slices.MinFunc(meant, func(a, b snapshot.NodeGroup) int {
		return cmp.Or(cmp.Compare(min(len(a.TooSmall), 1), min(len(b.TooSmall), 1)), barriers(a)-barriers(b), b.Count-a.Count)
	})
	if g.Fault != nil && !g.Cordoned {
		return downNode(g.Newest, g.Fault, "The pod has nowhere else to run. ")
	}
	for _, pressure := range pressures {
		if g.Condition == pressure.taint {
			return pressedNode(g.First, pressure.resource, "The pod has nowhere else to run. ")
		}
	}
	switch {
	case g.Cordoned:
		return p.cordoned(g.First)
	case g.Taint != "":
		return p.tainted(g.Taint, g.FirstTaint, g.First)
	case strings.HasSuffix(g.Condition, "network-unavailable"):
		return downNode(g.First, &snapshot.NodeFault{Ready: snapshot.Condition{Message: "network not ready"}}, "The pod has nowhere else to run. ")
	}
	// The node is Ready again, and about to lose its taint.
	return nil
}

// matchesNoNode goes by the nodes that come nearest. The watcher puts those first.
func (p *refusedPod) matchesNoNode() *Result {
	if i := slices.IndexFunc(p.groups, func(g snapshot.NodeGroup) bool { return g.Selector == "" && g.Affinity == "" }); i >= 0 {
		claim := p.claim(p.groups[i].Claim)
		return found(event.VolumeMismatch, claim, "nodeAffinity",
			"The volume of claim "+claim.Name+" is tied to a zone or node where the pod cannot run. Add a node there, or move the data.", on(claim, "describe"), showZones)
	}
	if i := slices.IndexFunc(p.groups, func(g snapshot.NodeGroup) bool { return g.Selector == "" }); i >= 0 {
		return p.affinityMismatch(p.groups[i].Affinity)
	}
	return p.selectorMismatch(p.groups[0].Selector)
}

var showLabels = kubectl("", "get", "nodes", "--show-labels")

func (p *refusedPod) selectorMismatch(keys string) *Result {
	return found(event.NodeSelectorMismatch, p.workload(), keys,
		"No node that takes pods has the labels of its nodeSelector ("+strings.Join(p.asks.NodeSelector, ", ")+"). Correct the selector, or label a node.",
		append([]string{showLabels}, p.edit()...)...)
}

func (p *refusedPod) affinityMismatch(keys string) *Result {
	return found(event.NodeAffinityMismatch, p.workload(), keys,
		"No node that takes pods meets its node affinity ("+p.asks.NodeAffinity+"). Correct the affinity, or label a node.",
		append([]string{showLabels}, p.edit()...)...)
}

// cordoned and tainted are given the first of the nodes, if those can be seen.
func (p *refusedPod) cordoned(node string) *Result {
	r := found(event.NodeCordoned, p.workload(), "",
		"The nodes that could run it are cordoned"+prefixed(", such as ", node)+". Uncordon one once its maintenance is over, or add a node.", kubectl("", "get", "nodes"))
	if r.Node = node; node != "" {
		r.Commands = append(r.Commands, kubectl("", "uncordon", node))
	}
	return r
}

func (p *refusedPod) tainted(key, taint, node string) *Result {
	showTaints := kubectl("", "get", "nodes", "-o", "custom-columns=NAME:.metadata.name,TAINTS:.spec.taints")
	r := found(event.TaintNotTolerated, p.workload(), key,
		"It does not tolerate the taint "+taint+" of the nodes that could run it"+prefixed(", such as ", node)+". Add a toleration, or remove the taint.",
		append([]string{showTaints}, p.edit()...)...)
	r.Node = node
	return r
}
