package recorder

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/redact/podspec"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// subject is an object that an Event may be about, with the credentials to mask in such an Event.
type subject struct {
	kubecache.Key
	// mirror is the UID under which the kubelet knows a static pod.
	uid, mirror types.UID
	secrets     redact.Secrets
}

func subjectOf(kind string, object runtime.Object, m metav1.Object) subject {
	s := subject{
		Key: kubecache.Key{Kind: kind, Namespace: m.GetNamespace(), Name: m.GetName()},
		uid: m.GetUID(), mirror: types.UID(m.GetAnnotations()[corev1.MirrorPodAnnotationKey]),
	}
	if spec := podSpecOf(object); spec != nil {
		s.secrets = podspec.Secrets(s.Namespace, spec)
	}
	return s
}

func podSpecOf(object runtime.Object) *corev1.PodSpec {
	switch o := object.(type) {
	case *corev1.Pod:
		return &o.Spec
	case *appsv1.ReplicaSet:
		return &o.Spec.Template.Spec
	case *appsv1.Deployment:
		return &o.Spec.Template.Spec
	case *appsv1.StatefulSet:
		return &o.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return &o.Spec.Template.Spec
	case *appsv1.ControllerRevision:
		return &revisionPatch(&o.Data).Spec.Template.Spec
	case *batchv1.Job:
		return &o.Spec.Template.Spec
	case *batchv1.CronJob:
		return &o.Spec.JobTemplate.Spec.Template.Spec
	}
	return nil
}

// subjects holds the objects that exist, by namespace.
type subjects map[string]map[kubecache.Key]subject

func (all subjects) note(s subject, deleted bool) {
	switch {
	case s.Kind == kubecache.KindEvent:
	case !deleted:
		if all[s.Namespace] == nil {
			all[s.Namespace] = map[kubecache.Key]subject{}
		}
		all[s.Namespace][s.Key] = s
	case all[s.Namespace][s.Key].uid == s.uid:
		if delete(all[s.Namespace], s.Key); len(all[s.Namespace]) == 0 {
			delete(all, s.Namespace)
		}
	}
}

func (all subjects) find(about *corev1.ObjectReference) (s subject, known bool) {
	s, known = all[about.Namespace][kubecache.Key{Kind: about.Kind, Namespace: about.Namespace, Name: about.Name}]
	return s, known && (about.Kind != kubecache.KindPod || about.UID == "" || about.UID == s.uid || about.UID == s.mirror)
}

// inNamespace returns the credentials of a namespace after the given ones. They cover the pods of any owner.
func (all subjects) inNamespace(namespace string, own redact.Secrets) redact.Secrets {
	others := map[redact.Secrets]bool{}
	for _, other := range all[namespace] {
		others[other.secrets] = true
	}
	return redact.Join(slices.Insert(slices.Sorted(maps.Keys(others)), 0, own)...)
}
