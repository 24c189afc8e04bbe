package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// versionLabels change with every release, and say nothing about whose a pod is.
var versionLabels = []string{"app.kubernetes.io/version", "version", "helm.sh/chart"}

// hasLabels reports whether a set has all the wanted labels, whatever their versions.
func hasLabels(set, wanted map[string]string) bool {
	for key, value := range wanted {
		if have, ok := set[key]; (!ok || have != value) && !slices.Contains(versionLabels, key) {
			return false
		}
	}
	return true
}

func sameButVersion(a, b map[string]string) bool { return hasLabels(a, b) && hasLabels(b, a) }

// marks is what the labels and annotations of a workload and its namespace say.
type marks struct {
	Labels  map[string]string `json:"labels,omitempty"`
	Ignored string            `json:"ignored,omitempty"`
}

// known returns labels that are not nil, so that a pod with none differs from one whose labels are unknown.
func known(labels map[string]string) map[string]string {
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

// keepsMarks reports whether the workload's marks are those last seen, because it or its namespace cannot be listed.
func (w *workload) keepsMarks() bool {
	unlisted := !w.unlistedSince().IsZero() || !w.source.unlistedSince(kindNamespace, "").IsZero()
	return unlisted && (w.Spec != nil || w.OutOfSight)
}

// takeMarks takes those of the workload's snapshot. Only the end of a list says whether the watcher could see them all.
func (w *workload) takeMarks(shown marks, listed bool) {
	kept := shown
	if w.keepsMarks() || listed && (w.Spec != nil || w.OutOfSight) {
		kept = marks{withDefaults(shown.Labels, w.Labels), cmp.Or(shown.Ignored, optOut(w.Ignored))}
	}
	w.Labels, w.Ignored, w.Shown = kept.Labels, kept.Ignored, nil
	if len(kept.Labels) != len(shown.Labels) || kept.Ignored != shown.Ignored {
		w.Shown = &shown
	}
}

// completeLabels adds to a pod's labels those of its workload and namespace that the watcher cannot see just now.
func (w *workload) completeLabels(labels map[string]string) map[string]string {
	if !w.keepsMarks() {
		return labels
	}
	return withDefaults(labels, w.Labels)
}

// observed returns the labels that a failure of a pod keeps, whatever becomes of the pod's own.
func (w *workload) observed(labels map[string]string) map[string]string {
	return known(w.completeLabels(labels))
}

// lastLabels returns those of the pod's part in the open incident, and nil if it has not failed in that.
func (p *pod) lastLabels() map[string]string {
	switch inc := p.workload.Open; {
	case inc == nil || inc.ID != p.Incident:
		return nil
	case p.Labels == nil: // It failed before the incident had parts.
		return known(inc.ByLabels[0].Labels)
	}
	return p.Labels
}

// labelsFor returns the labels under which a failure of the pod goes into the incident.
func (p *pod) labelsFor(f *failure) map[string]string {
	labels, last := f.Labels, p.lastLabels()
	switch {
	case labels != nil:
	case p.Facts != nil:
		labels = known(p.Facts.Labels)
	case last != nil:
		return last
	default:
		labels = known(p.workload.Labels)
	}
	labels = p.workload.completeLabels(labels)
	// A release puts its version on the workload, and so on the old pods too. Their failures are no news for that.
	if last != nil && sameButVersion(labels, last) {
		return last
	}
	return labels
}
