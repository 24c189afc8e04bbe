package kube

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ServerTime reads the API server's own clock, to the second, from the SelfSubjectReview that it dates. Anyone may
// ask for one, as kubectl auth whoami does, and nothing is stored. Servers before 1.28 have none.
func (c *Clients) ServerTime(ctx context.Context) (time.Time, error) {
	data, err := c.Core.Post().AbsPath("/apis/authentication.k8s.io/v1/selfsubjectreviews").MaxRetries(0).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).
		Body([]byte(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`)).DoRaw(ctx)
	var review metav1.PartialObjectMetadata
	if err == nil {
		err = json.Unmarshal(data, &review)
	}
	if err == nil && review.CreationTimestamp.IsZero() {
		err = errors.New("the answer has no time")
	}
	return review.CreationTimestamp.Time, Explain(err, "create", "selfsubjectreviews", "")
}
