package kubecache

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Compactor turns Kubernetes objects into redacted, compact ones. It is safe for concurrent use.
type Compactor struct {
	rules     atomic.Pointer[rules]
	pool      *pool
	inventory bool
	// seed keys the hashes by which arguments and env values are compared. They never leave the process.
	seed maphash.Seed
}

// NewCompactor adds each pod's inventory entry only if asked, since it doubles the pod's size.
func NewCompactor(p *policy.Policy, inventory bool) *Compactor {
	c := &Compactor{pool: newPool(), inventory: inventory, seed: maphash.MakeSeed()}
	c.SetPolicy(p)
	return c
}

// SetPolicy holds for the objects that are compacted from now on. It reports whether the policy is another.
func (c *Compactor) SetPolicy(p *policy.Policy) (changed bool) {
	old := c.rules.Swap(&rules{p, p.Redactor()})
	return old == nil || old.Policy != p
}

// Compact returns nil for an object that says nothing about failures. The result shares its label maps.
func (c *Compactor) Compact(object runtime.Object) Object {
	switch o := object.(type) {
	case *corev1.Pod:
		return c.pod(o)
	case *corev1.Event:
		return c.event(o)
	case *corev1.Node:
		return c.node(o)
	case *corev1.Namespace:
		return &namespaceObject{c.meta(KindNamespace, &o.ObjectMeta), o.DeletionTimestamp != nil}
	case *appsv1.ReplicaSet:
		return c.replicaSet(o)
	case *appsv1.Deployment:
		return c.deployment(o)
	case *appsv1.StatefulSet:
		return c.statefulSet(o)
	case *appsv1.DaemonSet:
		return c.daemonSet(o)
	case *appsv1.ControllerRevision:
		return c.controllerRevision(o)
	case *batchv1.Job:
		return c.job(o)
	case *batchv1.CronJob:
		return c.cronJob(o)
	}
	return nil
}

func (c *Compactor) meta(kind string, m *metav1.ObjectMeta) meta { return c.filter("").meta(kind, m) }

func (f *filter) meta(kind string, m *metav1.ObjectMeta) meta {
	namespace := m.Namespace
	switch {
	case kind == KindNode || kind == KindNamespace:
		namespace = ""
	case namespace == "":
		namespace = metav1.NamespaceDefault
	}
	return meta{
		key: Key{Kind: kind, Namespace: f.pool.str(short(namespace)), Name: short(m.Name)},
		uid: short(m.UID), rv: resourceVersion(m.ResourceVersion),
		parent: f.parent(m), marks: f.marks(m), secrets: f.secrets,
	}
}

func (f *filter) parent(m *metav1.ObjectMeta) *event.Ref {
	if len(m.OwnerReferences) == 0 {
		return nil
	}
	owner := metav1.GetControllerOfNoCopy(m)
	if owner == nil {
		owner = &m.OwnerReferences[0]
	}
	return f.pool.ref(event.Ref{APIVersion: short(owner.APIVersion), Kind: short(owner.Kind), Name: short(owner.Name), UID: short(owner.UID)})
}

func (f *filter) condition(status corev1.ConditionStatus, reason, message string, since metav1.Time) snapshot.Condition {
	return snapshot.Condition{
		True: status == corev1.ConditionTrue, Reason: f.reason(reason), Message: f.message(message), Since: moment(since),
	}
}

// leavingTaints are those that autoscalers, cloud controllers and termination handlers put on a node that is to go.
var leavingTaints = []string{
	corev1.TaintNodeUnschedulable, "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption",
	"cloud.google.com/impending-node-termination", "aws-node-termination-handler/spot-itn",
	"aws-node-termination-handler/asg-lifecycle-termination", "aws-node-termination-handler/scheduled-maintenance",
}

func (c *Compactor) node(n *corev1.Node) Object {
	o := &nodeObject{meta: c.meta(KindNode, &n.ObjectMeta), addressed: len(n.Status.Addresses) > 0}
	o.bare = snapshot.Node{
		Name: o.key.Name, UID: o.uid, Known: true, Labels: o.allowed, Ignored: o.optOut(KindNode), BootID: short(n.Status.NodeInfo.BootID),
		// A node that nobody has reported on is not down.
		Ready: snapshot.Condition{True: true},
		Leaving: n.Spec.Unschedulable || n.DeletionTimestamp != nil ||
			slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(leavingTaints, t.Key) }),
	}
	o.labels = nil
	for _, cond := range n.Status.Conditions {
		if cond.Type == corev1.NodeReady {
			o.bare.Ready = c.filter("").condition(cond.Status, cond.Reason, cond.Message, cond.LastTransitionTime)
			o.bare.Unreachable = cond.Status == corev1.ConditionUnknown
			o.bare.Leaving = o.bare.Leaving || strings.Contains(cond.Message, "node is shutting down")
		}
	}
	return o
}
