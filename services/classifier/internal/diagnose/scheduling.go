package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// schedulerPatience is longer than a scheduler takes to answer, a change of its leader included.
const schedulerPatience = 30 * time.Second

func schedulerSilent(in *Input) *Result {
	p := in.Pod
	if p == nil || p.Scheduling == nil || p.Scheduling.Withheld || p.Unscheduled != nil || !p.DeleteBy.IsZero() ||
		p.Created.IsZero() || in.Now.Sub(p.Created) < schedulerPatience || in.warning("FailedScheduling") != nil {
		return nil
	}
	name := p.Scheduling.Scheduler
	scheduler := event.Culprit{Kind: event.KindScheduler, Name: name}
	if name == "default-scheduler" {
		return found(event.SchedulerSilent, scheduler, "", "The cluster's scheduler has not answered for the pod. Check that kube-scheduler runs and renews its Lease.",
			kubectl("kube-system", "get", "lease/kube-scheduler", "-o", "yaml"))
	}
	return found(event.SchedulerSilent, scheduler, "", "No scheduler named "+name+" has answered for the pod. Start it, or correct schedulerName.", in.edit()...)
}

// refusedPod is a pod for which the scheduler has found no node.
type refusedPod struct {
	*Input
	asks *snapshot.Scheduling
	said []objection
	// groups is empty where nodes cannot be seen.
	groups []snapshot.NodeGroup
}

// notScheduled finds what stops a pod on the nodes that it was meant for.
func notScheduled(in *Input) *Result {
	said := parseObjections(in.schedulerSaid())
	if len(said) == 0 {
		return nil
	}
	p := &refusedPod{Input: in, asks: cmp.Or(in.Pod.Scheduling, &snapshot.Scheduling{}), said: said, groups: in.supply().Nodes}
	p.groups = p.withoutControlPlane()
	reached := slices.ContainsFunc(said, func(o objection) bool { return o.filter >= byHostPort && o.filter != byVolume })
	switch open := slices.ContainsFunc(p.groups, isOpen); {
	case len(p.groups) == 0 && !reached:
		return p.byMessageAlone()
	case len(p.groups) == 0, open && reached:
		return cmp.Or(p.lostItsNode(), p.noRoom())
	case open:
		// A node has become free since the scheduler last looked.
		return nil
	}
	return p.keptOff()
}

func (p *refusedPod) noRoom() *Result {
	// Of filters that fail as many nodes the later counts, since those nodes came nearer to taking the pod.
	// Spreading fails nodes because of what is wrong with others, so it counts only when nothing else does.
	var worst objection
	for _, o := range p.said {
		if o.filter >= byHostPort && o.filter != byVolume && o.filter != bySpread && cmp.Or(o.nodes-worst.nodes, int(o.filter-worst.filter)) > 0 {
			worst = o
		}
	}
	switch worst.filter {
	case byResource:
		return p.insufficient(worst.nodes)
	case byHostPort:
		ports := strings.Join(p.asks.HostPorts, ", ")
		return found(event.HostPortInUse, p.workload(), ports, "Its host port"+prefixed(" ", ports)+" is taken on the nodes that could run it. Use another port, or a Service.", p.edit()...)
	case byPodAffinity:
		return p.podAffinity(worst.about)
	case byCordon: // Nothing but spreading.
		if !slices.ContainsFunc(p.groups, func(g snapshot.NodeGroup) bool { return isMeant(g) && !isOpen(g) }) && (len(p.groups) > 0 || len(p.said) == 1) {
			return found(event.PodAffinityConflict, p.workload(), "topologySpreadConstraints",
				"No node meets its topology spread constraints. Add nodes where there are too few, or use ScheduleAnyway.", append(p.edit(), showZones)...)
		}
	case byTaint, byLabels, byVolume, bySpread, byOther:
	}
	return nil
}

var showZones = kubectl("", "get", "nodes", "-L", "topology.kubernetes.io/zone")

func (p *refusedPod) insufficient(nodes int) *Result {
	var resources, requests []string
	for _, o := range p.said {
		if o.filter == byResource && o.nodes == nodes {
			resources = append(resources, o.about)
			requests = append(requests, o.about+prefixed(" ", amountOf(p.asks.Requests, o.about)))
		}
	}
	summary := "No node that could run it has room for its request (" + strings.Join(requests, ", ") + "). Ask for less, or add a node."
	open := slices.DeleteFunc(slices.Clone(p.groups), func(g snapshot.NodeGroup) bool { return !isOpen(g) })
	if len(open) > 0 && !slices.ContainsFunc(open, func(g snapshot.NodeGroup) bool { return len(g.Room) == 0 }) {
		room := open[0].Room[0]
		summary = fmt.Sprintf("It is too large for every node that could run it, even an empty one: it requests %s of %s, and %s has %s. Ask for less, or add a larger node.",
			amountOf(p.asks.Requests, room.Resource), room.Resource, open[0].First, room.Quantity)
	}
	return found(event.InsufficientResources, p.workload(), strings.Join(resources, ", "), summary, append(p.edit(), kubectl("", "describe", "nodes"))...)
}

func (p *refusedPod) podAffinity(field string) *Result {
	summary := "Other pods' anti-affinity keeps it off the nodes that could run it. Relax their rule, or add a node."
	switch field {
	case "podAntiAffinity":
		summary = "Its anti-affinity rules out the nodes that could run it" + prefixed(", since it may not be beside ", strings.Join(p.asks.PodAntiAffinity, " or ")) +
			". Make the rule preferred, run fewer replicas, or add a node."
	case "podAffinity":
		summary = "No node that could run it meets its pod affinity" + prefixed(", by which it must be beside ", strings.Join(p.asks.PodAffinity, " and ")) +
			". Start those pods, or relax the rule."
	}
	return found(event.PodAffinityConflict, p.workload(), field, summary, append(p.edit(), kubectl(p.Namespace, "get", "pods", "-o", "wide", "--show-labels"))...)
}

// byMessageAlone answers if all nodes but the control plane's have one objection. With two, either may be the nodes that were meant.
func (p *refusedPod) byMessageAlone() *Result {
	said := slices.DeleteFunc(slices.Clone(p.said), func(o objection) bool { return o.filter == byTaint && strings.HasPrefix(o.about, nodeRole) })
	if len(said) == 0 {
		said = p.said
	}
	selector, affinity := len(p.asks.NodeSelector) > 0, p.asks.NodeAffinity != ""
	switch o := said[0]; {
	case len(said) > 1, len(p.said) > 1 && p.aimsAtRole():
	case o.filter == byCordon:
		return p.cordoned("")
	case o.filter == byTaint && o.about != "" && !strings.HasPrefix(o.about, "node.kubernetes.io/"):
		// Newer schedulers do not name the taint, which could then be that of a node that is down.
		return p.tainted(o.about, o.about, "")
	case o.filter == byLabels && selector && !affinity:
		var keys []string
		for _, pair := range p.asks.NodeSelector {
			key, _, _ := strings.Cut(pair, "=")
			keys = append(keys, key)
		}
		return p.selectorMismatch(strings.Join(keys, ", "))
	case o.filter == byLabels && affinity && !selector && p.Ref.Kind != "DaemonSet":
		return p.affinityMismatch("")
	}
	return nil
}
