package kubecache

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// InUseAnnotation lists the pods that use a claim, sorted and joined by commas.
	InUseAnnotation = "crashfeed.io/in-use-pods"
	// DefaultClassAnnotation marks the class of the claims that name none.
	DefaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
	noProvisioner          = "kubernetes.io/no-provisioner"
)

// storageSpec is what a claim asks for, or what a volume offers.
type storageSpec struct {
	class, mode string
	bytes       int64
	// access holds the access modes, sorted and joined by commas.
	access string
}

type claimObject struct {
	related
	inUse, phase, volume string
	deleting             bool
	// request is nil unless the claim is Pending.
	request *claimRequest
}

type claimRequest struct {
	storageSpec
	wantsDefault bool
	selector     *metav1.LabelSelector
}

type volumeObject struct {
	related
	storageSpec
	labels map[string]string
	// holder is the claim that it is bound to or kept for. Its UID is empty until they are bound.
	holder related
	// affinity is its required node affinity, as protobuf. The volumes of a zone share it.
	affinity string
	deleting bool
}

type classObject struct {
	related
	provisions, isDefault bool
}

func (c *Compactor) storageSpec(class string, size resource.Quantity, access []corev1.PersistentVolumeAccessMode, mode *corev1.PersistentVolumeMode) storageSpec {
	var modes []string
	for _, m := range first(access, maxNames) {
		modes = append(modes, string(m))
	}
	slices.Sort(modes)
	return storageSpec{
		class: c.pool.str(short(class)), mode: c.pool.str(short(ptr.Deref(mode, corev1.PersistentVolumeFilesystem))),
		bytes: size.Value(), access: c.pool.str(short(strings.Join(modes, ","))),
	}
}

func (c *Compactor) claim(v *corev1.PersistentVolumeClaim) Object {
	o := &claimObject{
		related: c.related(KindClaim, &v.ObjectMeta), inUse: v.Annotations[InUseAnnotation],
		phase: c.pool.str(short(v.Status.Phase)), volume: short(v.Spec.VolumeName), deleting: v.DeletionTimestamp != nil,
	}
	if v.Status.Phase == corev1.ClaimPending {
		// As in Kubernetes, the old annotation outranks the field.
		class, annotated := v.Annotations[corev1.BetaStorageClassAnnotation]
		if !annotated {
			class = ptr.Deref(v.Spec.StorageClassName, "")
		}
		o.request = &claimRequest{
			storageSpec:  c.storageSpec(class, v.Spec.Resources.Requests[corev1.ResourceStorage], v.Spec.AccessModes, v.Spec.VolumeMode),
			wantsDefault: !annotated && v.Spec.StorageClassName == nil, selector: v.Spec.Selector,
		}
	}
	return o
}

func (c *Compactor) volume(v *corev1.PersistentVolume) Object {
	class := cmp.Or(v.Annotations[corev1.BetaStorageClassAnnotation], v.Spec.StorageClassName)
	o := &volumeObject{
		related:     related{Key{KindVolume, "", short(v.Name)}, short(v.UID)},
		storageSpec: c.storageSpec(class, v.Spec.Capacity[corev1.ResourceStorage], v.Spec.AccessModes, v.Spec.VolumeMode),
		labels:      c.pool.set(maps.Clone(v.Labels)), deleting: v.DeletionTimestamp != nil,
	}
	if ref := v.Spec.ClaimRef; ref != nil {
		o.holder = c.related(KindClaim, &metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID})
	}
	if a := v.Spec.NodeAffinity; a != nil && a.Required != nil {
		o.affinity = c.pool.str(marshalled(a.Required))
	}
	return o
}

func (c *Compactor) class(s *storagev1.StorageClass) Object {
	return &classObject{
		related:    related{Key{KindClass, "", short(s.Name)}, short(s.UID)},
		provisions: s.Provisioner != noProvisioner, isDefault: s.Annotations[DefaultClassAnnotation] == "true",
	}
}

func (o *volumeObject) enter(b *Builder, deleted bool) { b.takeRelated(o, deleted) }
func (o *classObject) enter(b *Builder, deleted bool)  { b.takeRelated(o, deleted) }

func (o *claimObject) enter(b *Builder, deleted bool) {
	b.takeRelated(o, deleted)
	if b.options.ClaimChanged != nil {
		b.options.ClaimChanged(o.key.Namespace, o.key.Name)
	}
}
