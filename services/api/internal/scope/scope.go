// Package scope says which clusters and namespaces a caller's grants reach.
package scope

import (
	"slices"

	"github.com/crashfeed/crashfeed/services/internal/selector"
)

// all is the glob that stands for every cluster, or for every namespace and what has none.
const all = "*"

// Area is what one grant reaches: each of the namespaces in each of the clusters. Both hold names or globs.
type Area struct {
	Clusters   []string `json:"clusters"`
	Namespaces []string `json:"namespaces"`
}

// Scope reaches what any of its areas does. The zero value reaches nothing.
type Scope []Area

// Everything reaches every cluster, namespace and node.
func Everything() Scope { return Scope{{Clusters: []string{all}, Namespaces: []string{all}}} }

// IsEverything reports whether nothing lies outside the scope.
func (s Scope) IsEverything() bool {
	return slices.ContainsFunc(s, func(a Area) bool { return slices.Contains(a.Clusters, all) && slices.Contains(a.Namespaces, all) })
}

// Owns reports whether the namespace is in the scope. What has no namespace, such as a node, belongs to those who have all of them.
func (s Scope) Owns(cluster, namespace string) bool {
	return slices.ContainsFunc(s, func(a Area) bool { return matches(a.Clusters, cluster) && matches(a.Namespaces, namespace) })
}

// Sees is Owns, but also true for what has no namespace in any cluster of the scope: its nodes, and its watchers.
func (s Scope) Sees(cluster, namespace string) bool {
	if namespace != "" {
		return s.Owns(cluster, namespace)
	}
	return slices.ContainsFunc(s, func(a Area) bool { return matches(a.Clusters, cluster) })
}

func matches(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return glob == all || selector.Glob(glob, name) })
}
