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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

const (
	maxNames  = 500
	perSecond = 10
	timeout   = 10 * time.Second
)

// Annotator is safe for concurrent use once its fields are set.
type Annotator struct {
	Client *rest.RESTClient
	// Use is kubecache.Builder.ClaimUse.
	Use func(namespace, claim string) (users []string, annotation string, exists bool)
	Log *slog.Logger

	mu sync.Mutex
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

// Lead keeps claims right until ctx ends. It begins by calling announce, which must pass every claim to Changed.
func (a *Annotator) Lead(ctx context.Context, announce func()) {
	queue := workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](time.Second, 10*time.Minute))
	context.AfterFunc(ctx, queue.ShutDown)
	a.mu.Lock()
	a.queue = queue
	a.mu.Unlock()
	announce()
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
	users, have, exists := a.Use(name.Namespace, name.Name)
	want := strings.Join(users[:min(len(users), maxNames)], ",")
	if !exists || have == want {
		return nil
	}
	var patch struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.Annotations = map[string]*string{kubecache.InUseAnnotation: nil}
	if want != "" {
		patch.Metadata.Annotations[kubecache.InUseAnnotation] = &want
	}
	body, err := json.Marshal(patch)
	if err == nil {
		err = pace.Wait(ctx)
	}
	if err != nil {
		return err
	}
	resource := kubecache.KindNamed(kubecache.KindClaim).Resource
	err = a.Client.Patch(types.MergePatchType).Namespace(name.Namespace).Resource(resource).Name(name.Name).Body(body).Timeout(timeout).Do(ctx).Error()
	if apierrors.IsForbidden(err) {
		a.denied.Do(func() {
			a.Log.Warn("cannot annotate claims", "error", kube.Explain(err, "patch", resource, name.Namespace))
		})
	}
	return err
}
