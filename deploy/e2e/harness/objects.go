package harness

import (
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// The calls in this file ride out a restart of the API server, as controllers do.

// Create posts an object to a collection, such as /api/v1/nodes, and overwrites it with what was stored.
func (k *Kube) Create(t testing.TB, collection string, object metav1.Object) {
	t.Helper()
	err := k.send(t, object, func() *rest.Request { return k.Client.Post().AbsPath(collection).Body(encode(t, object)) })
	if apierrors.IsAlreadyExists(err) {
		err = k.send(t, object, func() *rest.Request { return k.Client.Get().AbsPath(collection, object.GetName()) })
	}
	Must(t, err)
}

// Update replaces an object, or one of its subresources, whatever its resourceVersion.
func (k *Kube) Update(t testing.TB, collection string, object metav1.Object, subresource ...string) {
	t.Helper()
	object.SetResourceVersion("")
	Must(t, k.send(t, object, func() *rest.Request {
		return k.Client.Put().AbsPath(collection, object.GetName(), path.Join(subresource...)).Body(encode(t, object))
	}))
}

// Delete deletes an object if it is there. A pod with a grace period stays until it is deleted with none.
func (k *Kube) Delete(t testing.TB, collection, name string, graceSeconds int64) {
	t.Helper()
	options := encode(t, metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds})
	err := k.send(t, new(struct{}), func() *rest.Request { return k.Client.Delete().AbsPath(collection, name).Body(options) })
	if !apierrors.IsNotFound(err) {
		Must(t, err)
	}
}

// Get reads an object or a list.
func Get[T any](t testing.TB, k *Kube, path string) *T {
	t.Helper()
	object := new(T)
	Must(t, k.send(t, object, func() *rest.Request { return k.Client.Get().AbsPath(path) }))
	return object
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	body, err := json.Marshal(value)
	Must(t, err)
	return body
}

// send returns the API server's refusal, if it gives one.
func (k *Kube) send(t testing.TB, answer any, request func() *rest.Request) (refusal error) {
	t.Helper()
	Await(t, "the API server", func() error {
		k.up.RLock()
		defer k.up.RUnlock()
		result := request().SetHeader("Content-Type", "application/json").Do(t.Context())
		err := result.Error()
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && final(status) {
			refusal = err
			return nil
		}
		if err != nil {
			return err
		}
		body, _ := result.Raw()
		return json.Unmarshal(body, answer)
	})
	return refusal
}

// final is false for Forbidden too, which admission answers until its caches have filled.
func final(err *apierrors.StatusError) bool {
	code := err.Status().Code
	return code < http.StatusInternalServerError && code != http.StatusTooManyRequests && code != http.StatusForbidden
}
