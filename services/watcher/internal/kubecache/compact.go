package kubecache

import (
	"cmp"
	"hash/maphash"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func (c *Compactor) namespace(n *corev1.Namespace) Object {
	return &namespaceObject{c.clusterMeta(KindNamespace, &n.ObjectMeta), n.DeletionTimestamp != nil}
}

// clusterMeta is for a kind that has no namespace.
func (c *Compactor) clusterMeta(kind string, m *metav1.ObjectMeta) meta {
	kept := c.meta(kind, m)
	kept.key.Namespace = ""
	return kept
}

func (c *Compactor) related(kind string, m *metav1.ObjectMeta) related {
	return related{Key{kind, c.pool.str(short(cmp.Or(m.Namespace, metav1.NamespaceDefault))), short(m.Name)}, short(m.UID)}
}

func (c *Compactor) meta(kind string, m *metav1.ObjectMeta) meta { return c.filter("").meta(kind, m) }

func (f *filter) meta(kind string, m *metav1.ObjectMeta) meta {
	namespace := cmp.Or(m.Namespace, metav1.NamespaceDefault)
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
	return pooled(f.pool, &f.pool.refs, event.Ref{APIVersion: short(owner.APIVersion), Kind: short(owner.Kind), Name: short(owner.Name), UID: short(owner.UID)})
}

func (f *filter) condition(status corev1.ConditionStatus, reason, message string, since metav1.Time) snapshot.Condition {
	return snapshot.Condition{
		True: status == corev1.ConditionTrue, Reason: f.reason(reason), Message: f.message(message), Since: moment(since),
	}
}
