// Package apiwatch lists and watches the API server, and knows when a watch last proved alive.
package apiwatch

import "github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"

// Scope is a kind in one namespace, or with none in the whole cluster.
type Scope struct {
	*kubecache.KindInfo
	Namespace string
}

// String says it in words, as in "nodes" or "pods in billing".
func (s Scope) String() string {
	if s.Namespace == "" {
		return s.Resource
	}
	return s.Resource + " in " + s.Namespace
}

// Scopes covers every kind in the namespaces, or with none in the whole cluster. Pods come first.
func Scopes(namespaces []string) []Scope {
	var scopes []Scope
	for _, kind := range kubecache.Kinds {
		if kind.Clustered || len(namespaces) == 0 {
			scopes = append(scopes, Scope{KindInfo: kind})
			continue
		}
		for _, namespace := range namespaces {
			scopes = append(scopes, Scope{kind, namespace})
		}
	}
	return scopes
}
