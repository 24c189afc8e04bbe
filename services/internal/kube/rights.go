package kube

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// Right is what may be done with one resource, such as "pods" or "pods/log".
type Right struct {
	Verbs           []string
	Group, Resource string
	// Namespace is empty for the whole cluster.
	Namespace string
}

// Require asks the cluster for a right without using it. It returns a *DeniedError with the verbs that are missing.
func (c *Clients) Require(ctx context.Context, right Right) error {
	resource, subresource, _ := strings.Cut(right.Resource, "/")
	var missing []string
	for _, verb := range right.Verbs {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Namespace: right.Namespace, Verb: verb, Group: right.Group, Resource: resource, Subresource: subresource,
		}
		if err := c.Authorization.Post().Resource("selfsubjectaccessreviews").Body(review).Do(ctx).Into(review); err != nil {
			return fmt.Errorf("review access: %w", err)
		}
		if !review.Status.Allowed {
			missing = append(missing, verb)
		}
	}
	if len(missing) > 0 {
		return &DeniedError{Verb: strings.Join(missing, ", "), Resource: right.Resource, Namespace: right.Namespace}
	}
	return nil
}
