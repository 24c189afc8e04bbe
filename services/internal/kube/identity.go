package kube

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// exemptLevel is the key of the priority level "exempt". It is no namespace's name, and sorts after them all.
const exemptLevel = "~exempt"

// Identity tells one cluster from another. It holds the UIDs of objects that last as long as their cluster or its
// install: namespaces, by name, and a priority level. It is empty if none could be read.
type Identity map[string]string

// Identify reads kube-system, the caller's own namespace, which is all that a Role can grant, and the priority
// level, which needs no right. A missing right is no error. The context should have a deadline.
func (c *Clients) Identify(ctx context.Context, home string) (Identity, error) {
	identity := Identity{}
	for _, name := range slices.Compact([]string{metav1.NamespaceSystem, cmp.Or(home, metav1.NamespaceDefault)}) {
		if err := c.addNamespace(ctx, identity, name); err != nil {
			return nil, err
		}
	}
	c.addExemptLevel(ctx, identity)
	return identity, nil
}

// Reidentify is Identify in a single request, where that is enough to confirm or contradict what is known.
func (c *Clients) Reidentify(ctx context.Context, home string, known Identity) (Identity, error) {
	if identity := (Identity{}); known[metav1.NamespaceSystem] != "" {
		if err := c.addNamespace(ctx, identity, metav1.NamespaceSystem); err != nil || len(identity) > 0 {
			return identity, err
		}
	}
	return c.Identify(ctx, home)
}

func (c *Clients) addNamespace(ctx context.Context, identity Identity, name string) error {
	var namespace corev1.Namespace
	err := c.Core.Get().Resource("namespaces").Name(name).MaxRetries(0).Do(ctx).Into(&namespace)
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil && namespace.UID != "" {
		identity[name] = string(namespace.UID)
	}
	return Explain(err, "get", "namespaces", "")
}

// addExemptLevel relies on the header that names a request's priority level. That of /livez is the same for every user.
func (c *Clients) addExemptLevel(ctx context.Context, identity Identity) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Core.Get().AbsPath("/livez").URL().String(), nil)
	if err != nil {
		return
	}
	response, err := c.Core.Client.Do(request)
	if err != nil {
		return
	}
	_ = response.Body.Close()
	if uid := response.Header.Get("X-Kubernetes-PF-PriorityLevel-UID"); uid != "" {
		identity[exemptLevel] = uid
	}
}

// UID is kube-system's, else another namespace's, else the priority level's, else empty.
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
