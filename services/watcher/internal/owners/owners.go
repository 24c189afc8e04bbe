// Package owners reads the metadata of custom resources that own pods or workloads.
package owners

import (
	"context"
	"encoding/json"
	"log/slog"
	"path"
	"strings"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// RefreshEvery is how often an owner should be asked for again. A refusal is remembered for as long.
const RefreshEvery = 10 * time.Minute

const (
	maxQueued = 20_000
	perSecond = 20
	timeout   = 10 * time.Second
	retries   = 5
)

type request struct {
	namespace string
	ref       event.Ref
}

// Fetcher works through requests in the background.
type Fetcher struct {
	discovery *rest.RESTClient
	metadata  metadata.Interface
	found     func(namespace string, ref event.Ref, m *metav1.ObjectMeta)
	log       *slog.Logger
	queue     workqueue.TypedRateLimitingInterface[request]

	// These are Run's own, and start over after RefreshEvery.
	kinds   map[schema.GroupVersionKind]*metav1.APIResource
	refused map[request]bool
	since   time.Time
	warned  map[string]bool
}

// New returns a Fetcher that calls found with each owner that it could read.
func New(config *rest.Config, found func(string, event.Ref, *metav1.ObjectMeta), log *slog.Logger) (*Fetcher, error) {
	clients, err := kube.NewClients(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS = -1
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[request](time.Second, time.Minute)
	return &Fetcher{
		discovery: clients.Core, metadata: client, found: found, log: log,
		queue: workqueue.NewTypedRateLimitingQueue(backoff), warned: map[string]bool{},
	}, nil
}

// Ask does not block. A Secret is never read, even for its metadata.
func (f *Fetcher) Ask(namespace string, ref event.Ref) {
	if ref.Kind != "Secret" && f.queue.Len() < maxQueued {
		f.queue.Add(request{namespace, ref})
	}
}

// Run works until ctx ends.
func (f *Fetcher) Run(ctx context.Context) {
	context.AfterFunc(ctx, f.queue.ShutDown)
	pace := rate.NewLimiter(perSecond, 5*perSecond)
	for {
		r, closed := f.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		if err := f.fetch(ctx, r, pace); err != nil && f.queue.NumRequeues(r) < retries {
			f.queue.AddRateLimited(r)
		} else {
			f.queue.Forget(r)
		}
		f.queue.Done(r)
	}
}

// fetch returns an error only if another try may do better.
func (f *Fetcher) fetch(ctx context.Context, r request, pace *rate.Limiter) error {
	if time.Since(f.since) > RefreshEvery {
		f.kinds, f.refused, f.since = map[schema.GroupVersionKind]*metav1.APIResource{}, map[request]bool{}, time.Now()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	kind := schema.FromAPIVersionAndKind(r.ref.APIVersion, r.ref.Kind)
	right := request{r.namespace, event.Ref{APIVersion: r.ref.APIVersion, Kind: r.ref.Kind}}
	resource, err := f.resource(ctx, kind)
	if resource == nil || f.refused[right] {
		return err
	}
	if err := pace.Wait(ctx); err != nil {
		return err
	}
	namespace := r.namespace
	if !resource.Namespaced {
		namespace = ""
	}
	object, err := f.metadata.Resource(kind.GroupVersion().WithResource(resource.Name)).Namespace(namespace).Get(ctx, r.ref.Name, metav1.GetOptions{})
	switch name := strings.TrimSuffix(resource.Name+"."+kind.Group, "."); {
	case err == nil:
		f.found(r.namespace, r.ref, &object.ObjectMeta)
	case apierrors.IsForbidden(err):
		f.refused[right] = true
		if !f.warned[name] {
			f.log.Info("owner chains end at a kind that cannot be read", "reason", kube.Explain(err, "get", name, namespace))
		}
		f.warned[name] = true
	case !apierrors.IsNotFound(err):
		return err
	}
	return nil
}

// resource is nil for a kind that the server does not serve.
func (f *Fetcher) resource(ctx context.Context, kind schema.GroupVersionKind) (*metav1.APIResource, error) {
	if resource, known := f.kinds[kind]; known || kind.Version == "" {
		return resource, nil
	}
	root := "/apis"
	if kind.Group == "" {
		root = "/api"
	}
	data, err := f.discovery.Get().AbsPath(path.Join(root, kind.Group, kind.Version)).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	var list metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	f.kinds[kind] = nil
	for _, resource := range list.APIResources {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			f.kinds[kind] = &resource
		}
	}
	return f.kinds[kind], nil
}
