package kubeevents

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// errNotInDefault is for the Event of a cluster-scoped owner. Only discovery tells that, so Handle cannot leave it out.
var errNotInDefault = errors.New("the Event belongs in the namespace default, which gets none")

// api writes marks as core/v1 Events.
type api struct {
	core    *rest.RESTClient
	limiter *rate.Limiter
	// coversDefault is true if the writer may use the namespace default, where the Events of cluster-scoped objects go.
	coversDefault bool

	mu sync.Mutex
	// clusterScoped holds what discovery said of each custom kind, by "apiVersion/kind".
	clusterScoped map[string]bool
}

// write raises an Event to the mark, and creates it if it is missing or has expired. It never lowers one.
func (a *api) write(ctx context.Context, m mark) error {
	if err := a.limiter.Wait(ctx); err != nil {
		return err
	}
	want, err := a.object(ctx, m)
	if err != nil {
		return err
	}
	if want.InvolvedObject.Namespace == "" && !a.coversDefault {
		return errNotInDefault
	}
	if m.count == 1 {
		// Whatever exists under the name counts at least as much, but it may lack the lead.
		if err := a.create(ctx, want); !apierrors.IsAlreadyExists(err) {
			return err
		}
		if m.lead == nil {
			return nil
		}
	}
	var have corev1.Event
	err = a.core.Get().Namespace(want.Namespace).Resource("events").Name(want.Name).Do(ctx).Into(&have)
	switch {
	case apierrors.IsNotFound(err) && m.count == 0:
		return nil
	case apierrors.IsNotFound(err):
		return a.create(ctx, want)
	case err != nil:
		return kube.Explain(err, "get", "events", want.Namespace)
	}
	had, rest := have.Annotations[leadAnnotation], m.message
	lead := *cmp.Or(m.lead, &had)
	if have.Count >= want.Count {
		if lead == had {
			return nil
		}
		want.Count, want.LastTimestamp = have.Count, have.LastTimestamp
		rest = strings.TrimSpace(strings.TrimPrefix(have.Message, had))
	}
	want.Message = led(lead, rest)
	return a.raise(ctx, &have, want, lead)
}

func (a *api) create(ctx context.Context, e *corev1.Event) error {
	err := a.core.Post().Namespace(e.Namespace).Resource("events").Body(e).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return kube.Explain(err, "create", "events", e.Namespace)
}

func (a *api) raise(ctx context.Context, have, want *corev1.Event, lead string) error {
	type metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations"`
	}
	last := want.LastTimestamp
	if last.Before(&have.LastTimestamp) {
		last = have.LastTimestamp
	}
	patch, err := json.Marshal(struct {
		Metadata      metadata    `json:"metadata"`
		Count         int32       `json:"count"`
		Message       string      `json:"message"`
		LastTimestamp metav1.Time `json:"lastTimestamp"`
	}{metadata{have.ResourceVersion, map[string]string{leadAnnotation: lead}}, want.Count, want.Message, last})
	if err != nil {
		return err
	}
	err = a.core.Patch(types.MergePatchType).Namespace(want.Namespace).Resource("events").Name(want.Name).Body(patch).Do(ctx).Error()
	return kube.Explain(err, "patch", "events", want.Namespace)
}

func (a *api) object(ctx context.Context, m mark) (*corev1.Event, error) {
	e := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: m.name(), Namespace: m.namespace},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: m.target.APIVersion, Kind: m.target.Kind, Namespace: m.namespace, Name: m.target.Name, UID: types.UID(m.target.UID),
		},
		Type: m.kind, Reason: m.reason, Message: m.message, Count: int32(min(m.count, math.MaxInt32)), //nolint:gosec // Bounded here.
		Source: corev1.EventSource{Component: component}, ReportingController: component,
		FirstTimestamp: metav1.NewTime(m.at), LastTimestamp: metav1.NewTime(m.at),
	}
	if m.instance != nil {
		e.Labels = map[string]string{instanceIndexLabel: strconv.Itoa(*m.instance)}
	}
	if m.incident != "" {
		e.Annotations = map[string]string{incidentAnnotation: m.incident}
		if lead := *cmp.Or(m.lead, new("")); lead != "" {
			e.Message, e.Annotations[leadAnnotation] = led(lead, m.message), lead
		}
	}
	// kubectl finds the Events of a cluster-scoped object only if they name no namespace for it.
	clusterScoped, err := a.isClusterScoped(ctx, m.target)
	if clusterScoped || m.namespace == "" {
		e.Namespace, e.InvolvedObject.Namespace = metav1.NamespaceDefault, ""
	}
	return e, err
}

func (a *api) isClusterScoped(ctx context.Context, target event.Ref) (bool, error) {
	switch group, _, grouped := strings.Cut(target.APIVersion, "/"); {
	case !grouped:
		return slices.Contains([]string{"Node", "Namespace", "PersistentVolume"}, target.Kind), nil
	case group == "apps" || group == "batch":
		return false, nil
	}
	key := target.APIVersion + "/" + target.Kind
	a.mu.Lock()
	scoped, known := a.clusterScoped[key]
	a.mu.Unlock()
	if known {
		return scoped, nil
	}
	body, err := a.core.Get().AbsPath("/apis", target.APIVersion).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		// Most owners are namespaced, and an Event there is better than none.
		return false, nil
	}
	var list metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return false, kube.Explain(err, "discover", target.APIVersion, "")
	}
	scoped = slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == target.Kind && !r.Namespaced })
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clusterScoped[key] = scoped
	return scoped, nil
}
