package apiwatch

import (
	"context"
	"errors"
	"net"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

const (
	pageSize    = 250
	pageTimeout = time.Minute
	dialTimeout = 10 * time.Second
)

// Client has connections of its own, which it can drop when they go silent.
type Client struct {
	*kube.Clients
	dialer *connrotation.Dialer
}

// NewClient does not limit the request rate.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	dialer := connrotation.NewDialer(dial)
	config.Dial, config.QPS, config.RateLimiter, config.Timeout = dialer.DialContext, -1, nil, 0
	clients, err := kube.NewClients(config)
	return &Client{clients, dialer}, err
}

// Disconnect closes every connection. The next request makes a new one.
func (c *Client) Disconnect() { c.dialer.CloseAll() }

func (c *Client) get(scope Scope, options *metav1.ListOptions) *rest.Request {
	group := c.Core
	switch scope.Group {
	case appsv1.GroupName:
		group = c.Apps
	case batchv1.GroupName:
		group = c.Batch
	}
	return group.Get().NamespaceIfScoped(scope.Namespace, scope.Namespace != "").Resource(scope.Name).VersionedParams(options, kube.Parameters)
}

// List reads a page at a time, and returns the resourceVersion that the list stands at.
func (c *Client) List(ctx context.Context, scope Scope, visit func(runtime.Object) error) (string, error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, err := c.page(ctx, scope, &options)
		if err != nil {
			return "", kube.Explain(err, "list", scope.Name, scope.Namespace)
		}
		list, err := meta.ListAccessor(page)
		if err == nil {
			err = meta.EachListItem(page, visit)
		}
		if err != nil {
			return "", err
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

func (c *Client) page(ctx context.Context, scope Scope, options *metav1.ListOptions) (runtime.Object, error) {
	page, err := kube.Scheme.New(scope.GroupVersion().WithKind(scope.Kind + "List"))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	err = c.get(scope, options).Do(ctx).Into(page)
	if errors.Is(err, context.DeadlineExceeded) {
		c.Disconnect()
	}
	return page, err
}

// Unserved reports whether the API server lacks the resource.
func Unserved(err error) bool { return apierrors.IsNotFound(err) }
