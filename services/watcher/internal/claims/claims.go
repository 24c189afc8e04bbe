// Package claims keeps on each PersistentVolumeClaim an annotation that names the pods which use it.
package claims

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
)

// Annotation holds the pods' names, sorted and separated by commas.
const Annotation = "crashfeed.io/in-use-pods"

const (
	maxNames  = 500
	perSecond = 10
	timeout   = 10 * time.Second
)

// Claim is what is kept of one.
type Claim struct {
	types.NamespacedName
	annotation string
}

// Annotator is safe for concurrent use once its fields are set.
type Annotator struct {
	Client *rest.RESTClient
	// Users returns the sorted names of a claim's pods.
	Users func(namespace, claim string) []string
	Log   *slog.Logger

	mu    sync.Mutex
	known map[types.NamespacedName]string
	// queue is nil on a standby.
	queue  workqueue.TypedRateLimitingInterface[types.NamespacedName]
	denied sync.Once
}

// Changed says that a claim's users may differ. It does not block.
func (a *Annotator) Changed(namespace, claim string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.queue != nil {
		a.queue.Add(types.NamespacedName{Namespace: namespace, Name: claim})
	}
}

// Handler follows the claims of a namespace, or with none of all.
func (a *Annotator) Handler(namespace string) apiwatch.Handler[Claim] { return handler{a, namespace} }

type handler struct {
	*Annotator
	namespace string
}

func (handler) Compact(object runtime.Object) Claim {
	claim, ok := object.(*corev1.PersistentVolumeClaim)
	if !ok {
		return Claim{}
	}
	return Claim{types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}, claim.Annotations[Annotation]}
}

func (h handler) Replace(claims []Claim) {
	h.mu.Lock()
	for name := range h.known {
		if h.namespace == "" || name.Namespace == h.namespace {
			delete(h.known, name)
		}
	}
	h.mu.Unlock()
	for _, claim := range claims {
		h.Take(claim, false)
	}
}

func (h handler) Take(claim Claim, deleted bool) {
	h.mu.Lock()
	if h.known == nil {
		h.known = map[types.NamespacedName]string{}
	}
	if h.known[claim.NamespacedName] = claim.annotation; deleted {
		delete(h.known, claim.NamespacedName)
	}
	h.mu.Unlock()
	h.Changed(claim.Namespace, claim.Name)
}

// Lead corrects every claim, and keeps them right until ctx ends.
func (a *Annotator) Lead(ctx context.Context) {
	queue := workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](time.Second, 10*time.Minute))
	context.AfterFunc(ctx, queue.ShutDown)
	a.mu.Lock()
	a.queue = queue
	for name := range a.known {
		queue.Add(name)
	}
	a.mu.Unlock()
	pace := rate.NewLimiter(perSecond, perSecond)
	for {
		name, closed := queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		if err := a.annotate(ctx, name, pace); err != nil {
			queue.AddRateLimited(name)
		} else {
			queue.Forget(name)
		}
		queue.Done(name)
	}
}

func (a *Annotator) annotate(ctx context.Context, name types.NamespacedName, pace *rate.Limiter) error {
	users := a.Users(name.Namespace, name.Name)
	want := strings.Join(users[:min(len(users), maxNames)], ",")
	a.mu.Lock()
	have, exists := a.known[name]
	a.mu.Unlock()
	if !exists || have == want {
		return nil
	}
	var patch struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.Annotations = map[string]*string{Annotation: nil}
	if want != "" {
		patch.Metadata.Annotations[Annotation] = &want
	}
	body, err := json.Marshal(patch)
	if err == nil {
		err = pace.Wait(ctx)
	}
	if err != nil {
		return err
	}
	resource := apiwatch.Claims.Name
	err = a.Client.Patch(types.MergePatchType).Namespace(name.Namespace).Resource(resource).Name(name.Name).Body(body).Timeout(timeout).Do(ctx).Error()
	if apierrors.IsForbidden(err) {
		a.denied.Do(func() {
			a.Log.Warn("cannot annotate claims", "error", kube.Explain(err, "patch", resource, name.Namespace))
		})
	}
	return err
}
