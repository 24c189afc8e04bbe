package kubecache

import (
	"cmp"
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
	Class string `json:"class"`
	Mode  string `json:"mode"`
	Bytes int64  `json:"bytes"`
	// Access holds the access modes, sorted and joined by commas.
	Access string `json:"access"`
}

type claimObject struct {
	related  `pack:"related"`
	InUse    string `json:"inUse"`
	Phase    string `json:"phase"`
	Volume   string `json:"volume"`
	Deleting bool   `json:"deleting"`
	// Request is nil unless the claim is Pending.
	Request *claimRequest `json:"request"`
}

type claimRequest struct {
	storageSpec  `pack:"spec"`
	WantsDefault bool                  `json:"wantsDefault"`
	Selector     *metav1.LabelSelector `json:"selector"`
}

type volumeObject struct {
	related     `pack:"related"`
	storageSpec `pack:"spec"`
	Labels      map[string]string `json:"labels"`
	// Holder is the claim that it is bound to or kept for, as "namespace/name". HolderUID is empty until they are bound.
	Holder    string `json:"holder"`
	HolderUID string `json:"holderUID"`
	// Affinity is its required node affinity, as protobuf.
	Affinity string `json:"affinity"`
	Deleting bool   `json:"deleting"`
}

type classObject struct {
	related    `pack:"related"`
	Provisions bool `json:"provisions"`
	IsDefault  bool `json:"isDefault"`
}

func storageSpecOf(class string, size resource.Quantity, access []corev1.PersistentVolumeAccessMode, mode *corev1.PersistentVolumeMode) storageSpec {
	var modes []string
	for _, m := range first(access, maxNames) {
		modes = append(modes, string(m))
	}
	slices.Sort(modes)
	return storageSpec{
		Class: short(class), Mode: short(ptr.Deref(mode, corev1.PersistentVolumeFilesystem)),
		Bytes: size.Value(), Access: short(strings.Join(modes, ",")),
	}
}

func (c *Compactor) claim(v *corev1.PersistentVolumeClaim) Object {
	o := &claimObject{
		related: c.related(KindClaim, &v.ObjectMeta), InUse: v.Annotations[InUseAnnotation],
		Phase: short(v.Status.Phase), Volume: short(v.Spec.VolumeName), Deleting: v.DeletionTimestamp != nil,
	}
	if v.Status.Phase == corev1.ClaimPending {
		// As in Kubernetes, the old annotation outranks the field.
		class, annotated := v.Annotations[corev1.BetaStorageClassAnnotation]
		if !annotated {
			class = ptr.Deref(v.Spec.StorageClassName, "")
		}
		o.Request = &claimRequest{
			storageSpec:  storageSpecOf(class, v.Spec.Resources.Requests[corev1.ResourceStorage], v.Spec.AccessModes, v.Spec.VolumeMode),
			WantsDefault: !annotated && v.Spec.StorageClassName == nil, Selector: v.Spec.Selector,
		}
	}
	return o
}

func (c *Compactor) volume(v *corev1.PersistentVolume) Object {
	class := cmp.Or(v.Annotations[corev1.BetaStorageClassAnnotation], v.Spec.StorageClassName)
	o := &volumeObject{
		related:     related{Key{KindVolume, "", short(v.Name)}, short(v.UID)},
		storageSpec: storageSpecOf(class, v.Spec.Capacity[corev1.ResourceStorage], v.Spec.AccessModes, v.Spec.VolumeMode),
		Labels:      v.Labels, Deleting: v.DeletionTimestamp != nil,
	}
	if ref := v.Spec.ClaimRef; ref != nil {
		o.Holder, o.HolderUID = short(cmp.Or(ref.Namespace, metav1.NamespaceDefault))+"/"+short(ref.Name), short(ref.UID)
	}
	if a := v.Spec.NodeAffinity; a != nil && a.Required != nil {
		o.Affinity = marshalled(a.Required)
	}
	return o
}

func (c *Compactor) class(s *storagev1.StorageClass) Object {
	return &classObject{
		related:    related{Key{KindClass, "", short(s.Name)}, short(s.UID)},
		Provisions: s.Provisioner != noProvisioner, IsDefault: s.Annotations[DefaultClassAnnotation] == "true",
	}
}

func (o *volumeObject) enter(b *Builder, deleted bool) {
	takeRelated(b, o, deleted)
	b.volumes = nil
}

func (o *classObject) enter(b *Builder, deleted bool) { takeRelated(b, o, deleted) }

func (o *claimObject) enter(b *Builder, deleted bool) {
	takeRelated(b, o, deleted)
	if b.options.ClaimChanged != nil {
		b.options.ClaimChanged(o.key.Namespace, o.key.Name)
	}
}
