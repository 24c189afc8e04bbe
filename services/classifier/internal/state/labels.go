package state

import (
	"cmp"
	"maps"
	"strings"

	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// metadata is what the labels and annotations of a workload and its namespace say.
type metadata struct {
	Labels      map[string]string     `json:"labels,omitempty"`
	Ignored     string                `json:"ignored,omitempty"`
	Annotations *snapshot.Annotations `json:"annotations,omitempty"`
}

// Known returns labels that are not nil, so that a pod with none differs from one whose labels are unknown.
func Known(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return labels
}

// withDefaults returns the labels, and those of the defaults whose keys they lack.
func withDefaults(labels, defaults map[string]string) map[string]string {
	for key := range defaults {
		if _, has := labels[key]; !has {
			merged := maps.Clone(defaults)
			maps.Copy(merged, labels)
			return merged
		}
	}
	return labels
}

// optOut keeps an exemption that an annotation made. The policy's own reach us with every snapshot.
func optOut(ignored string) string {
	if strings.HasPrefix(ignored, policy.IgnoreAnnotation) {
		return ignored
	}
	return ""
}

// KeepsMetadata reports whether the workload's labels and opt-out are those last seen, because it or its namespace cannot be listed.
func (w *Workload) KeepsMetadata() bool {
	unlisted := !w.UnlistedSince().IsZero() || !w.Source.UnlistedSince(kindNamespace, "").IsZero()
	return unlisted && (w.Spec != nil || w.SpecUnlisted)
}

// takeMetadata takes those of the workload's snapshot. Only the end of a list says whether the watcher could see them all.
func (w *Workload) takeMetadata(shown metadata, listed bool) {
	kept := shown
	if w.KeepsMetadata() || listed && (w.Spec != nil || w.SpecUnlisted) {
		unseen := func(kind string) bool { return listed || w.cannotSee(kind) }
		kept.Labels, kept.Annotations = withDefaults(shown.Labels, w.Labels), w.withUnseen(shown.Annotations, unseen)
		if _, kind, _ := strings.Cut(w.Ignored, " on the "); unseen(kind) {
			kept.Ignored = cmp.Or(shown.Ignored, optOut(w.Ignored))
		}
	}
	w.Labels, w.Ignored, w.Shown = kept.Labels, kept.Ignored, nil
	w.setOwnAnnotations(kept.Annotations)
	if len(kept.Labels) != len(shown.Labels) || kept.Ignored != shown.Ignored || !kept.Annotations.Equal(shown.Annotations) {
		w.Shown = &shown
	}
}

// CompleteLabels adds to a pod's labels those of its workload and namespace that the watcher cannot see just now.
func (w *Workload) CompleteLabels(labels map[string]string) map[string]string {
	if !w.KeepsMetadata() {
		return labels
	}
	return withDefaults(labels, w.Labels)
}

// Observed returns the labels that a failure of a pod keeps, whatever becomes of the pod's own.
func (w *Workload) Observed(labels map[string]string) map[string]string {
	return Known(w.CompleteLabels(labels))
}

// LastLabels returns those of the pod's part in the open incident, and nil if it has not failed in that.
func (p *Pod) LastLabels() map[string]string {
	switch inc := p.Workload.Open; {
	case inc == nil || inc.ID != p.Incident:
		return nil
	case p.Labels == nil: // It failed before the incident had parts.
		return Known(inc.ByLabels[0].Labels)
	}
	return p.Labels
}

// LabelsFor returns the labels under which a failure of the pod goes into the incident.
func (p *Pod) LabelsFor(f *incident.Failure) map[string]string {
	labels, last := f.Labels, p.LastLabels()
	switch {
	case labels != nil:
	case p.Snapshot != nil:
		labels = Known(p.Snapshot.Labels)
	case last != nil:
		return last
	default:
		labels = Known(p.Workload.Labels)
	}
	labels = p.Workload.CompleteLabels(labels)
	// A release puts its version on the workload, and so on the old pods too. Their failures are no news for that.
	if last != nil && incident.SameButVersion(labels, last) {
		return last
	}
	return labels
}
