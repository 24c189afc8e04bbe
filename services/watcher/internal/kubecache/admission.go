package kubecache

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// maxQuotas bounds the limits that are kept of a ResourceQuota, and that a snapshot carries of all of them.
const maxQuotas = 64

type quotaObject struct {
	related `pack:"related"`
	Limits  []snapshot.Quota `json:"limits"`
}

// accountObject is kept only to know that it exists.
type accountObject struct {
	related `pack:"related"`
}

func (o *quotaObject) enter(b *Builder, deleted bool)   { takeRelated(b, o, deleted) }
func (o *accountObject) enter(b *Builder, deleted bool) { takeRelated(b, o, deleted) }

func (c *Compactor) account(a *corev1.ServiceAccount) Object {
	return &accountObject{c.related(KindAccount, &a.ObjectMeta)}
}

func (c *Compactor) quota(q *corev1.ResourceQuota) Object {
	o := &quotaObject{related: c.related(KindQuota, &q.ObjectMeta)}
	// Admission goes by the status, which a manifest lacks.
	hard := q.Status.Hard
	if len(hard) == 0 {
		hard = q.Spec.Hard
	}
	for _, name := range first(slices.Sorted(maps.Keys(hard)), maxQuotas) {
		limit := snapshot.Quota{Name: o.key.Name, Resource: short(name), Hard: short(new(hard[name]).String())}
		if used, counted := q.Status.Used[name]; counted {
			limit.Used = short(used.String())
		}
		o.Limits = append(o.Limits, limit)
	}
	return o
}

// quotaFacts returns a namespace's limits on the given resources, or with none given on any, and whether there are no others.
func (b *Builder) quotaFacts(c carrier, resources ...corev1.ResourceName) (limits []snapshot.Quota, all bool) {
	quotas, complete := findAll[quotaObject](b, c, KindQuota, c.key().Namespace)
	for _, o := range quotas.inOrder() {
		for _, limit := range o.Limits {
			if len(resources) == 0 || slices.Contains(resources, corev1.ResourceName(limit.Resource)) {
				limits = append(limits, limit)
			}
		}
	}
	return first(limits, maxQuotas), complete && len(limits) < maxQuotas
}

// admissionFacts is nil unless the workload, or a ReplicaSet or Job of it, lacks pods and has been refused one.
// A routine rollout lacks pods too, and must not be resent for each change to a quota.
func (b *Builder) admissionFacts(workload *owner) *snapshot.Admission {
	var refused *owner
	for _, o := range workload.telling() {
		if o.refused() && (refused == nil || o.object.workload.Created.After(refused.object.workload.Created)) {
			refused = o
		}
	}
	if refused == nil && !workload.refused() {
		return nil
	}
	facts := &snapshot.Admission{Account: cmp.Or(refused, workload).object.account}
	_, facts.AccountPresence = find[accountObject](b, workload, Key{KindAccount, workload.space.name, facts.Account})
	facts.Quotas, facts.AllQuotas = b.quotaFacts(workload)
	return facts
}

func (o *owner) refused() bool {
	if !o.live || !o.object.workload.Lacking {
		return false
	}
	return o.object.workload.CreateFailure != nil ||
		slices.ContainsFunc(o.space.events[subject{o.ref.Kind, o.ref.Name}], func(e *kubeEvent) bool { return e.bare.Reason == failedCreate })
}
