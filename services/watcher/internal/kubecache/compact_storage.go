package kubecache

import (
	corev1 "k8s.io/api/core/v1"
)

// InUseAnnotation lists the pods that use a claim, sorted and joined by commas.
const InUseAnnotation = "crashfeed.io/in-use-pods"

type claimObject struct {
	related
	inUse string
}

func (c *Compactor) claim(v *corev1.PersistentVolumeClaim) Object {
	return &claimObject{related: c.related(KindClaim, &v.ObjectMeta), inUse: v.Annotations[InUseAnnotation]}
}

func (o *claimObject) enter(b *Builder, deleted bool) {
	b.takeRelated(o, deleted)
	if b.options.ClaimChanged != nil {
		b.options.ClaimChanged(o.key.Namespace, o.key.Name)
	}
}
