package kube

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// DeniedError is a missing RBAC right.
type DeniedError struct {
	Verb, Resource string
	// Namespace is empty for a right on the whole cluster.
	Namespace string
	cause     error
}

func (e *DeniedError) Error() string {
	scope := "across the cluster"
	if e.Namespace != "" {
		scope = "in namespace " + e.Namespace
	}
	return fmt.Sprintf("missing RBAC right: %s %s %s", e.Verb, e.Resource, scope)
}

func (e *DeniedError) Unwrap() error { return e.cause }

// Explain says which request failed. A Forbidden answer becomes a *DeniedError, and nil stays nil.
func Explain(err error, verb, resource, namespace string) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return &DeniedError{Verb: verb, Resource: resource, Namespace: namespace, cause: err}
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s %s: the cluster refused the credentials: %w", verb, resource, err)
	}
	return fmt.Errorf("%s %s: %w", verb, resource, err)
}
