package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Identity tells one cluster from another. It holds, by name, the UIDs of namespaces that last as long as their
// cluster or its install. It is empty if none may be read.
type Identity map[string]string

// Identify reads kube-system and the caller's own namespace, which is all that a Role can grant.
// A missing right is no error. The context should have a deadline.
func (c *Clients) Identify(ctx context.Context, home string) (Identity, error) {
	identity := Identity{}
	for _, name := range slices.Compact([]string{metav1.NamespaceSystem, cmp.Or(home, metav1.NamespaceDefault)}) {
		var namespace corev1.Namespace
		switch err := c.Core.Get().Resource("namespaces").Name(name).MaxRetries(0).Do(ctx).Into(&namespace); {
		case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		case err != nil:
			return nil, Explain(err, "get", "namespaces", "")
		case namespace.UID != "":
			identity[name] = string(namespace.UID)
		}
	}
	return identity, nil
}

// UID is kube-system's, else another namespace's, else empty.
func (i Identity) UID() string {
	if uid := i[metav1.NamespaceSystem]; uid != "" || len(i) == 0 {
		return uid
	}
	return i[slices.Min(slices.Collect(maps.Keys(i)))]
}

// Confirms reports whether the two are known to be of one cluster.
func (i Identity) Confirms(other Identity) bool {
	for namespace, uid := range i {
		if other[namespace] == uid {
			return true
		}
	}
	return false
}

// Contradicts reports whether the two are known to be of different clusters. One UID in common outweighs
// any that differ, since a namespace other than kube-system may have been made anew.
func (i Identity) Contradicts(other Identity) bool {
	for namespace := range i {
		if other[namespace] != "" {
			return !i.Confirms(other)
		}
	}
	return false
}
