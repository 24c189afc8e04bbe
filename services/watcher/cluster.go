package watcher

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/claims"
	"github.com/crashfeed/crashfeed/services/watcher/internal/clustername"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
	"github.com/crashfeed/crashfeed/services/watcher/internal/owners"
	"github.com/crashfeed/crashfeed/services/watcher/internal/sender"
)

// cluster is a sender's origin when that is an API server.
type cluster struct {
	env       service.Env
	sender    *sender.Sender
	compactor *kubecache.Compactor
	client    *apiwatch.Client
	// optional holds the watches of the kinds that only diagnoses need. Nothing waits for them or reports them as unseen.
	watches, optional apiwatch.Set
	logs              *logtail.Fetcher
	owners            *owners.Fetcher
	annotator         *claims.Annotator
	identity          *identityCheck
	// settled is closed once each watch works or is lost.
	settled chan struct{}
	clock   *clock
}

func newCluster(ctx context.Context, config Config, env service.Env, snd *sender.Sender) (*cluster, error) {
	c := &cluster{env: env, sender: snd, compactor: kubecache.NewCompactor(env.Policy.Current(), true), settled: make(chan struct{})}
	c.clock = newClock(machineTime)
	var err error
	dated := rest.CopyConfig(config.Kube)
	dated.Wrap(func(next http.RoundTripper) http.RoundTripper { return dateReader{next, c.clock} })
	if c.client, err = apiwatch.NewClient(dated); err != nil {
		return nil, err
	}
	c.identity = newIdentityCheck(c.client.Clients, config.home(), env.Log)
	c.client.Verify = c.identity.verify
	c.owners, err = owners.New(config.Kube, func(namespace string, ref event.Ref, m *metav1.ObjectMeta) {
		snd.Do(func(b *kubecache.Builder, now time.Time) { b.SetCustomOwner(now, namespace, ref, m) })
	}, env.Log)
	if err != nil {
		return nil, err
	}
	c.logs = &logtail.Fetcher{
		// The watches keep this connection open. One of its own would be idle, and so closed, before most crashes.
		Client: c.client.Core, Policy: env.Policy, Log: env.Log,
		Locate: func(request kubecache.LogRequest) (previous, ok bool) {
			snd.Do(func(b *kubecache.Builder, _ time.Time) { previous, ok = b.Locate(request) })
			return previous, ok
		},
		Answer: func(request kubecache.LogRequest, text string) {
			snd.Do(func(b *kubecache.Builder, now time.Time) { b.Log(now, request, text) })
		},
	}
	options := kubecache.Options{
		Cluster: config.Cluster, Source: config.Source, FetchOwner: c.owners.Ask,
		FetchLog: func(request kubecache.LogRequest) bool { return c.logs.Start(ctx, request) },
	}
	if config.AnnotateClaims {
		requests, err := kube.NewClients(config.Kube)
		if err != nil {
			return nil, err
		}
		use := func(namespace, claim string) (users []string, annotation string, exists bool) {
			snd.Do(func(b *kubecache.Builder, _ time.Time) { users, annotation, exists = b.ClaimUse(namespace, claim) })
			return users, annotation, exists
		}
		c.annotator = &claims.Annotator{Client: requests.Core, Log: env.Log, Use: use}
		options.ClaimChanged = c.annotator.Changed
	}
	snd.Origin, snd.Builder = c, kubecache.New(c.compactor, options)
	for _, scope := range apiwatch.Scopes(config.Namespaces) {
		if w := apiwatch.New(c.client, scope, scopeHandler{c, scope}, env.Log); scope.Optional {
			c.optional = append(c.optional, w)
			snd.Builder.SetComplete(time.Time{}, scope.Kind, scope.Namespace, false)
		} else {
			c.watches = append(c.watches, w)
		}
	}
	snd.Namespaces, snd.Context = config.Namespaces, cmp.Or(config.CommandContext, config.Context)
	measureSender(env.Metrics, snd)
	measureCluster(env.Metrics, c)
	env.Health.Check(healthCondition, func() error { return cmp.Or(c.watches.Problem(), errors.New("reading the cluster")) })
	return c, nil
}

func (c *cluster) lead(ctx context.Context, names clustername.Name, entitled func() bool) error {
	epoch, err := names.NextEpoch(ctx, c.identity.get())
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.annotator != nil {
		announce := func() { c.sender.Do(func(b *kubecache.Builder, _ time.Time) { b.AnnounceClaims() }) }
		work.Go(func() { c.annotator.Lead(ctx, announce) })
	}
	return c.sender.Lead(ctx, epoch, entitled)
}

func (c *cluster) Now() time.Time                  { return c.clock.now() }
func (c *cluster) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }
func (c *cluster) Current() bool                   { return c.watches.Problem() == nil }
func (c *cluster) Problem() error                  { return cmp.Or(c.watches.Problem(), c.watches.LostPods()) }

func (c *cluster) Alive(unlisted []snapshot.Unlisted) time.Time {
	return c.Now().Add(-time.Since(c.watches.AliveBut(unlisted)))
}

// scopeHandler takes one watch's objects to the builder.
type scopeHandler struct {
	*cluster
	scope apiwatch.Scope
}

func (h scopeHandler) Compact(object runtime.Object) (compact kubecache.Object) {
	if pod, ok := object.(*corev1.Pod); ok {
		h.sender.Do(func(b *kubecache.Builder, _ time.Time) { compact = b.Kept(pod) })
	}
	if compact == nil {
		compact = h.compactor.Compact(object)
	}
	return compact
}

func (h scopeHandler) Take(object kubecache.Object, deleted bool) {
	if object != nil {
		h.sender.Do(func(b *kubecache.Builder, now time.Time) { b.Take(now, object, deleted) })
	}
}

func (h scopeHandler) Replace(objects []kubecache.Object) {
	listed := make(map[kubecache.Key]struct{}, len(objects))
	rewound := false
	for i, object := range objects {
		// The builder makes its own copy, so a long list is let go of piece by piece.
		objects[i] = nil
		if object != nil {
			listed[object.Key()] = struct{}{}
			h.sender.Do(func(b *kubecache.Builder, now time.Time) {
				rewound = b.NoteRewind(now, object) || rewound
				b.Take(now, object, false)
			})
		}
	}
	h.sender.Do(func(b *kubecache.Builder, now time.Time) { b.Prune(now, h.scope.Kind, h.scope.Namespace, listed) })
	if rewound {
		h.sender.ListAgain()
	}
}
