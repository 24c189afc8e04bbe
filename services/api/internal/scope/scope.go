// Package scope says which clusters and namespaces a caller's grants reach.
package scope

import (
	"slices"
	"strings"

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
	return slices.ContainsFunc(s, func(a Area) bool {
		return selector.Granted(a.Clusters, cluster) && selector.Granted(a.Namespaces, namespace)
	})
}

// Sees is Owns, but also true for what has no namespace in any cluster of the scope: its nodes, and its watchers.
func (s Scope) Sees(cluster, namespace string) bool {
	if namespace != "" {
		return s.Owns(cluster, namespace)
	}
	return slices.ContainsFunc(s, func(a Area) bool { return selector.Granted(a.Clusters, cluster) })
}

// Contains reports whether the scope owns everything that two globs can match. An empty one stands for any name, or none.
func (s Scope) Contains(clusterGlob, namespaceGlob string) bool {
	return slices.ContainsFunc(s, func(a Area) bool { return covers(a.Clusters, clusterGlob) && covers(a.Namespaces, namespaceGlob) })
}

// covers may say no to an unusual pair of globs for which the answer is yes, and never the other way round.
func covers(globs []string, inner string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		// Read as text, the inner glob's * would pass for the one character that a ? stands for.
		return glob == all || glob == inner || selector.Glob(glob, inner) && (!strings.Contains(glob, "?") || !strings.Contains(inner, "*"))
	})
}

// Overlaps reports whether any of the namespaces, in any of the clusters, may be in the scope. An empty list stands for all.
func (s Scope) Overlaps(clusterGlobs, namespaceGlobs []string) bool {
	return slices.ContainsFunc(s, func(a Area) bool { return anyMeet(a.Clusters, clusterGlobs) && anyMeet(a.Namespaces, namespaceGlobs) })
}

func anyMeet(some, others []string) bool {
	return len(others) == 0 || slices.ContainsFunc(some, func(one string) bool {
		return slices.ContainsFunc(others, func(other string) bool { return meet(one, other) })
	})
}

// meet reports whether some name matches both globs.
func meet(a, b string) bool {
	// reached[i][j] says that a[:i] and b[:j] can match the same text.
	reached := make([][]bool, len(a)+2)
	for i := range reached {
		reached[i] = make([]bool, len(b)+2)
	}
	reached[0][0] = true
	for i := range len(a) + 1 {
		for j := range len(b) + 1 {
			switch {
			case !reached[i][j]:
			case strings.HasPrefix(a[i:], "*") || strings.HasPrefix(b[j:], "*"):
				reached[i+1][j], reached[i][j+1] = true, true
			case i < len(a) && j < len(b) && (a[i] == b[j] || a[i] == '?' || b[j] == '?'):
				reached[i+1][j+1] = true
			}
		}
	}
	return reached[len(a)][len(b)]
}
