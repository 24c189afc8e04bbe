package apiwatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/kube"
)

const (
	pageSize    = 250
	pageTimeout = time.Minute
	pageTries   = 4
	dialTimeout = 10 * time.Second
)

// Client has connections of its own, which it can drop when they go silent.
type Client struct {
	*kube.Clients
	// Verify, if set, is asked after each list and each granted watch, and told when that began. What they bring is dropped if it fails.
	Verify func(ctx context.Context, began time.Time) error

	dialer *connrotation.Dialer
	// reader is Core with the decoders of this package.
	reader *rest.RESTClient
	// plainLists is set once a streamed list has failed to end.
	plainLists atomic.Bool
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
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return answerReader{next} })
	clients, err := kube.NewClients(config)
	if err != nil {
		return nil, err
	}
	if config.ContentType == "" {
		config.ContentType = runtime.ContentTypeProtobuf
		config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	}
	config.GroupVersion, config.NegotiatedSerializer = new(clients.Core.APIVersion()), newCodecs()
	reader, err := rest.RESTClientForConfigAndClient(config, clients.Core.Client)
	return &Client{Clients: clients, dialer: dialer, reader: reader}, err
}

// Disconnect closes every connection. The next request makes a new one.
func (c *Client) Disconnect() { c.dialer.CloseAll() }

// stopStreaming moves every kind to plain lists. Dropping the connections ends the streamed ones that are under way.
func (c *Client) stopStreaming(log *slog.Logger) {
	if !c.plainLists.Swap(true) {
		log.Info("a streamed list did not end, as behind a proxy that drops bookmarks; using plain lists")
		c.Disconnect()
	}
}

// verify's error counts as no answer, since none came from the cluster that is being watched.
func (c *Client) verify(ctx context.Context, began time.Time) error {
	if c.Verify == nil {
		return nil
	}
	if err := c.Verify(ctx, began); err != nil {
		return &unansweredError{err}
	}
	return nil
}

// get makes no retries of its own, which would look like silence.
func (c *Client) get(scope Scope, options *metav1.ListOptions) *rest.Request {
	root := "/apis"
	if scope.Group == "" {
		root = "/api"
	}
	return c.reader.Get().AbsPath(root, scope.Group, scope.Version).MaxRetries(0).NamespaceIfScoped(scope.Namespace, scope.Namespace != "").
		Resource(scope.Resource).VersionedParams(options, kube.Parameters)
}

// List reads a page at a time, and returns the resourceVersion that the list stands at.
func (c *Client) List(ctx context.Context, scope Scope, visit func(runtime.Object) error) (string, error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, err := c.page(ctx, scope, &options)
		if err != nil {
			return "", kube.Explain(err, "list", scope.Resource, scope.Namespace)
		}
		if err := meta.EachListItem(page, visit); err != nil {
			return "", err
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

type listPage interface {
	runtime.Object
	metav1.ListInterface
}

// page rides out a dropped connection and a short pause, so that a long list need not start over.
func (c *Client) page(ctx context.Context, scope Scope, options *metav1.ListOptions) (listPage, error) {
	for try := 1; ; try++ {
		began := time.Now()
		timed, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := c.readPage(timed, scope, options)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			c.Disconnect()
		}
		wait := retryAfter(err)
		if unanswered(err) && time.Since(began) < lastRetry {
			wait = firstRetry
		}
		if wait == 0 || wait > failingWait || try == pageTries || !await.Sleep(ctx, wait) {
			return page, err
		}
	}
}

func (c *Client) readPage(ctx context.Context, scope Scope, options *metav1.ListOptions) (listPage, error) {
	object, err := kube.Scheme.New(scope.GroupVersion().WithKind(scope.Kind + "List"))
	page, ok := object.(listPage)
	if !ok {
		return nil, fmt.Errorf("no list of %s: %w", scope.Resource, err)
	}
	return page, send(ctx, func(ctx context.Context) error { return c.get(scope, options).Do(ctx).Into(page) })
}

// Unserved reports whether the API server lacks the resource.
func Unserved(err error) bool { return apierrors.IsNotFound(err) }
