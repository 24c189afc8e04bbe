package policy

import (
	"slices"
	"strings"
)

// RoutesBy reports whether a sink's selector or channelFrom reads the label or annotation with that key.
func (p *Policy) RoutesBy(key string) bool { return slices.Contains(p.routedBy, key) }

// LabelRank orders the keys of an object that has more than an event can carry. The lowest are kept.
func (p *Policy) LabelRank(key string) int {
	switch {
	case p.RoutesBy(key):
		return 0
	case !strings.Contains(key, "/") && defaultLabels.Match(key), slices.Contains(p.Labels, key), key == IgnoreAnnotation,
		slices.Contains(recommendedLabels, strings.TrimPrefix(key, "app.kubernetes.io/")):
		return 1
	}
	// Keys that only a glob allows come last, since there can be any number of them.
	return 2
}

// recommendedLabels are those that Kubernetes defines under app.kubernetes.io/.
var recommendedLabels = []string{"name", "instance", "version", "component", "part-of", "managed-by"}
