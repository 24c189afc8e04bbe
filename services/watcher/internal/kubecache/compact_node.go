package kubecache

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// offer is what a scheduler reads of a node. It is slices of pooled strings, which take a third of the room of maps.
type offer struct {
	// labels is sorted by key.
	labels []nodeLabel
	// taints holds those that keep pods off, and has one for a cordon.
	taints       []corev1.Taint
	room         []room
	controlPlane bool
}

type nodeLabel struct{ key, value string }

type room struct {
	resource corev1.ResourceName
	quantity resource.Quantity
}

func (c *Compactor) node(n *corev1.Node) Object {
	o := &nodeObject{meta: c.clusterMeta(KindNode, &n.ObjectMeta), addressed: len(n.Status.Addresses) > 0, offer: c.offer(n)}
	o.bare = snapshot.Node{
		Name: o.key.Name, UID: o.uid, Known: true, Labels: o.allowed.asMap(), Ignored: c.rules.Load().optOut(&o.marks, KindNode), BootID: short(n.Status.NodeInfo.BootID),
		Zone: c.filter("").label(cmp.Or(n.Labels[corev1.LabelTopologyZone], n.Labels[corev1.LabelFailureDomainBetaZone])),
		// A node that nobody has reported on is not down.
		Ready: snapshot.Condition{True: true},
		Leaving: n.Spec.Unschedulable || n.DeletionTimestamp != nil ||
			slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(platform.LeavingTaints, t.Key) }),
	}
	o.marks = marks{}
	for _, cond := range n.Status.Conditions {
		if cond.Type == corev1.NodeReady {
			o.bare.Ready = c.filter("").condition(cond.Status, cond.Reason, cond.Message, cond.LastTransitionTime)
			o.bare.Unreachable = cond.Status == corev1.ConditionUnknown
			o.bare.Leaving = o.bare.Leaving || platform.NodeShutdown.In(cond.Message)
		} else if cond.Status == corev1.ConditionTrue && slices.Contains(platform.LeavingConditions, string(cond.Type)) {
			o.bare.Leaving = true
		}
	}
	if ready := o.bare.Ready; !ready.True {
		const registering = time.Minute
		created := moment(n.CreationTimestamp)
		o.bare.Joining = ready.Reason == "NodeStatusNeverUpdated" ||
			!o.bare.Unreachable && !created.IsZero() && ready.Since.Sub(created).Abs() < registering
		o.fault = &snapshot.NodeFault{Ready: ready, Unreachable: o.bare.Unreachable, Joining: o.bare.Joining, Zone: o.bare.Zone}
	}
	return o
}

func (c *Compactor) offer(n *corev1.Node) offer {
	o := offer{labels: make([]nodeLabel, 0, len(n.Labels)), controlPlane: n.Labels["kubernetes.io/role"] == "master"}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		o.labels = append(o.labels, nodeLabel{c.pool.str(key), c.pool.str(n.Labels[key])})
		if role, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok {
			o.controlPlane = o.controlPlane || role == "control-plane" || role == "controlplane" || role == "master"
		}
	}
	if n.Spec.Unschedulable {
		o.taints = append(o.taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	for _, t := range n.Spec.Taints {
		if t.Effect != corev1.TaintEffectPreferNoSchedule && t.Key != corev1.TaintNodeUnschedulable {
			o.taints = append(o.taints, corev1.Taint{Key: c.pool.str(t.Key), Value: c.pool.str(t.Value), Effect: t.Effect})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(n.Status.Allocatable)) {
		if quantity := n.Status.Allocatable[name]; !quantity.IsZero() {
			o.room = append(o.room, room{corev1.ResourceName(c.pool.str(string(name))), quantity})
		}
	}
	return o
}

func (o *offer) label(key string) (value string, has bool) {
	at, has := slices.BinarySearchFunc(o.labels, key, func(l nodeLabel, key string) int { return cmp.Compare(l.key, key) })
	if has {
		value = o.labels[at].value
	}
	return value, has
}

func (o *offer) roomFor(name corev1.ResourceName) *resource.Quantity {
	for _, r := range o.room {
		if r.resource == name {
			return &r.quantity
		}
	}
	return &resource.Quantity{}
}

// sameFault passes over the numbers in a message. A kubelet counts the seconds in it for which its runtime has been silent.
func sameFault(a, b *snapshot.NodeFault) bool {
	if a == nil || b == nil {
		return a == b
	}
	x, y := *a, *b
	x.Ready.Message, y.Ready.Message = numbers.ReplaceAllString(x.Ready.Message, ""), numbers.ReplaceAllString(y.Ready.Message, "")
	return x == y
}

var numbers = regexp.MustCompile(`\d[\d.hms]*`)
