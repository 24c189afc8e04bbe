package story

import (
	"slices"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func annotations(kind string, pairs []string) (list []snapshot.Annotation) {
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, snapshot.Annotation{Key: "crashfeed.io/" + pair[0], Value: pair[1], On: kind})
	}
	return list
}

// Annotate replaces the workload's annotations, given as keys without their prefix and values, and sends it and its pods.
func (w *Workload) Annotate(pairs ...string) *Workload {
	w.Annotations = snapshot.NewAnnotations(annotations(w.Chain.Workload.Kind, pairs))
	w.Update()
	for _, p := range w.story.pods {
		if p.owner == w {
			p.Update()
		}
	}
	return w
}

// Annotated replaces a pod's own annotations, given as for Workload.Annotate.
func Annotated(pairs ...string) Option {
	return func(p *Pod) { p.annotations = annotations("Pod", pairs) }
}
