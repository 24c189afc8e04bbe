package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

// CheckNamespace returns an error, which names the nearest, only if the cluster says that the namespace does not exist.
// A list of pods cannot tell, since it is just empty.
func (c *Clients) CheckNamespace(ctx context.Context, name string) error {
	if !apierrors.IsNotFound(c.Core.Get().Resource("namespaces").Name(name).Do(ctx).Error()) {
		return nil
	}
	var all corev1.NamespaceList
	_ = c.Core.Get().Resource("namespaces").Do(ctx).Into(&all) // Without the list there is only no suggestion.
	var names []string
	for _, namespace := range all.Items {
		names = append(names, namespace.Name)
	}
	return fmt.Errorf("namespace %q does not exist%s", name, text.Nearest(name, names))
}
