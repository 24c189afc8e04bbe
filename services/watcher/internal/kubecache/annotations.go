package kubecache

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// maxAnnotationKey holds any key that has a meaning.
const maxAnnotationKey = 80

// tuning returns the annotations by which a team tunes its workload. Their On is set only in a chain.
func (f *filter) tuning(m *metav1.ObjectMeta) packed[snapshot.Annotations] {
	var keys []string
	for key := range m.Annotations {
		if policy.Tunes(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	var list []snapshot.Annotation
	for _, key := range first(keys, policy.MaxAnnotations) {
		value := m.Annotations[key]
		a := snapshot.Annotation{Key: text.Cut(text.Line(key), maxAnnotationKey), TooLong: len(value) > policy.MaxAnnotationBytes}
		if !a.TooLong {
			a.Value = text.Line(f.redacted(value))
		}
		list = append(list, a)
	}
	return packedOf(snapshot.NewAnnotations(list))
}

// optOut cites the object's own ignore annotation, if that counts.
func (r *rules) optOut(m *marks, kind string) string {
	if !slices.ContainsFunc(m.tuning.unpack().All(), r.OptsOut) {
		return ""
	}
	return policy.IgnoreAnnotation + " on the " + kind
}

// annotationsOf joins those of the layers. An ignore annotation that counts is left out, since the chain's Ignored tells of it.
func (r *rules) annotationsOf(layers []layer) *snapshot.Annotations {
	var list []snapshot.Annotation
	for _, l := range layers {
		for _, a := range l.tuning.unpack().All() {
			if a.On = l.kind; !r.OptsOut(a) {
				list = append(list, a)
			}
		}
	}
	return snapshot.NewAnnotations(list)
}
