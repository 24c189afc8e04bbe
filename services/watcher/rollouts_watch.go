package watcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apiwatch"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
)

const (
	// reachWithin is how long the API server gets to give its first answer, and listWithin to list everything.
	reachWithin = 20 * time.Second
	listWithin  = 2 * time.Minute
	// podTerm keeps the last proof that pods are being watched within three seconds of the present.
	podTerm    = 2 * time.Second
	neededTerm = 10 * time.Second
)

var argoRollouts = &kubecache.KindInfo{GroupVersionKind: kube.RolloutKind, Resource: "rollouts"}

// revisionKinds names, for a kind of workload, the kind that holds its revisions.
var revisionKinds = map[string]string{
	kubecache.KindDeployment: kubecache.KindReplicaSet, argoRollouts.Kind: kubecache.KindReplicaSet,
	kubecache.KindStatefulSet: kubecache.KindControllerRevision, kubecache.KindDaemonSet: kubecache.KindControllerRevision,
}

// RolloutWatch says what WatchRollouts follows.
type RolloutWatch struct {
	Cluster *kube.Target
	// Kinds holds, by namespace, those of the RolloutKinds that must be seen there.
	Kinds  map[string][]string
	Policy *policy.Policy
	// LogsDenied is called at the start for each namespace whose logs may not be read. Its error ends the watch.
	LogsDenied func(error) error
}

// WatchRollouts feeds the observer until that or ctx ends it, or a right that it needs is missing. It only reads, and only
// within the namespaces. A break after the first list is no error: the ticks tell of it.
func WatchRollouts(ctx context.Context, options RolloutWatch, observer RolloutObserver) error {
	client, err := apiwatch.NewClient(options.Cluster.Config)
	if err != nil {
		return err
	}
	defer client.Disconnect()
	// Fetching logs must not share the fate of the watches' connections.
	requests, err := kube.NewClients(options.Cluster.Config)
	if err != nil {
		return err
	}
	argo, err := options.check(ctx, requests)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &rolloutWatcher{}
	logs := w.newFetcher(requests, options.Policy)
	w.feed = newRolloutFeed(options.Policy, observer, func(request kubecache.LogRequest) bool { return logs.Start(ctx, request) })
	for namespace, kinds := range options.Kinds {
		w.addWatches(client, namespace, kinds, argo)
	}
	var work sync.WaitGroup
	defer logs.Wait()
	defer work.Wait()
	defer cancel()
	work.Go(func() { slices.Concat(w.needed, w.others).Run(ctx) })
	if err := w.settle(ctx); err != nil {
		return err
	}
	w.do(func(now time.Time) {
		w.noteOptional(now)
		w.feed.list(now, snapshot.Synced{Unlisted: w.unlisted(), Context: options.Cluster.Context})
	})
	for err == nil && await.Sleep(ctx, rolloutTick) {
		err = w.tick()
	}
	return cmp.Or(err, context.Cause(ctx))
}

// check waits for the API server, and finds out what no watch would tell.
func (o *RolloutWatch) check(ctx context.Context, c *kube.Clients) (argo bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, reachWithin)
	defer cancel()
	// A list of Rollouts cannot tell that Argo is not installed: without the right, that is refused all the same.
	var served metav1.APIResourceList
	err = await.Retry(ctx, time.Second, func() error {
		body, err := c.Core.Get().AbsPath("/apis", argoRollouts.Group, argoRollouts.Version).SetHeader("Accept", "application/json").DoRaw(ctx)
		switch {
		case err == nil:
			return json.Unmarshal(body, &served)
		case apierrors.IsNotFound(err):
			return nil
		case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
			return await.Refusal("it refused the credentials: %w", err)
		}
		return err
	})
	if err != nil {
		return false, fmt.Errorf("cannot use the API server at %s: %w", o.Cluster.Config.Host, err)
	}
	for namespace := range o.Kinds {
		if err := c.CheckNamespace(ctx, namespace); err != nil {
			return false, err
		}
		// The right is checked before the pod is looked for, so any name will do.
		err := c.Core.Get().Namespace(namespace).Resource("pods").Name("crashfeed").SubResource("log").Param("limitBytes", "1").Do(ctx).Error()
		if apierrors.IsForbidden(err) {
			if err := o.LogsDenied(kube.Explain(err, "get", "pods/log", namespace)); err != nil {
				return false, err
			}
		}
	}
	return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == argoRollouts.Resource }), nil
}

type rolloutWatcher struct {
	// Without one of needed no verdict can be trusted. The others only add to diagnoses.
	needed, others apiwatch.Set

	mu   sync.Mutex
	feed *rolloutFeed
}

func (w *rolloutWatcher) do(change func(now time.Time)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(time.Now().UTC())
}

func (w *rolloutWatcher) newFetcher(c *kube.Clients, p *policy.Policy) *logtail.Fetcher {
	return &logtail.Fetcher{
		Client: c.Core, Policy: policy.Fixed(p), Log: slog.New(slog.DiscardHandler),
		Requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "unserved"}, []string{"outcome"}),
		Locate: func(request kubecache.LogRequest) (previous, ok bool) {
			w.do(func(time.Time) { previous, ok = w.feed.builder.Locate(request) })
			return previous, ok
		},
		Answer: func(request kubecache.LogRequest, text string) {
			w.do(func(now time.Time) { w.feed.builder.Log(now, request, text) })
		},
	}
}

func (w *rolloutWatcher) addWatches(client *apiwatch.Client, namespace string, workloadKinds []string, argo bool) {
	needed := append([]string{kubecache.KindPod, kubecache.KindEvent}, workloadKinds...)
	for _, kind := range workloadKinds {
		needed = append(needed, revisionKinds[kind])
	}
	kinds := slices.Clone(kubecache.Kinds)
	if argo && slices.Contains(needed, argoRollouts.Kind) {
		kinds = append(kinds, argoRollouts)
	}
	for _, kind := range kinds {
		if kind.Clustered {
			continue
		}
		scope := apiwatch.Scope{KindInfo: kind, Namespace: namespace}
		watch := apiwatch.New(client, scope, rolloutHandler{w.feed, w, scope}, slog.New(slog.DiscardHandler))
		switch {
		case !slices.Contains(needed, kind.Kind):
			w.others = append(w.others, watch)
			continue
		case kind.Kind == kubecache.KindPod:
			watch.RenewEvery(podTerm)
		default:
			watch.RenewEvery(neededTerm)
		}
		w.needed = append(w.needed, watch)
	}
}

// settle waits until each needed watch works, and each other one works or has met an error.
func (w *rolloutWatcher) settle(ctx context.Context) error {
	const poll = 20 * time.Millisecond
	starting := func(watch *apiwatch.Watch) bool { return !watch.Works() && watch.State().Problem == nil }
	for began := time.Now(); await.Sleep(ctx, poll); {
		refused, problem := w.problem()
		switch late := time.Since(began) > listWithin; {
		case refused, problem != nil && late:
			return problem
		case problem == nil && (late || !slices.ContainsFunc(w.others, starting)):
			return nil
		}
	}
	_, problem := w.problem()
	return fmt.Errorf("the cluster was not listed: %w", cmp.Or(problem, context.Cause(ctx)))
}

// problem says why a needed watch does not work, and whether that is a refusal that will last.
func (w *rolloutWatcher) problem() (refused bool, problem error) {
	for _, watch := range w.needed {
		state := watch.State()
		if state.Refused && state.Problem != nil {
			return true, state.Problem
		}
		// A list is not enough, since the right to watch may be missing.
		if !state.Current() {
			problem = cmp.Or(state.Problem, problem, errors.New("still listing "+watch.String()))
		}
	}
	return false, problem
}

func (w *rolloutWatcher) unlisted() (unlisted []snapshot.Unlisted) {
	for _, watch := range w.others {
		if !watch.Optional && !watch.Works() {
			unlisted = append(unlisted, snapshot.Unlisted{Kind: watch.Kind, Namespace: watch.Namespace})
		}
	}
	return unlisted
}

func (w *rolloutWatcher) noteOptional(now time.Time) {
	for _, watch := range w.others {
		if watch.Optional {
			w.feed.builder.SetComplete(now, watch.Kind, watch.Namespace, watch.Works())
		}
	}
}

func (w *rolloutWatcher) tick() (err error) {
	tick := snapshot.Tick{Alive: w.needed.Alive().UTC()}
	if refused, problem := w.problem(); refused {
		return problem
	} else if problem != nil {
		tick.Problem = problem.Error()
	}
	w.do(func(now time.Time) {
		w.noteOptional(now)
		err = w.feed.tick(now, tick)
	})
	return err
}

// rolloutHandler takes one watch's objects to the feed.
type rolloutHandler struct {
	*rolloutFeed
	watcher *rolloutWatcher
	scope   apiwatch.Scope
}

func (h rolloutHandler) Take(object kubecache.Object, deleted bool) {
	h.watcher.do(func(now time.Time) { h.take(now, object, deleted) })
}

func (h rolloutHandler) Replace(objects []kubecache.Object) {
	h.watcher.do(func(now time.Time) {
		listed := make(map[kubecache.Key]struct{}, len(objects))
		for _, object := range objects {
			if o := object.(withStatus); o.status != nil {
				listed[statusKey(o.status)] = struct{}{}
			} else if o.Object != nil {
				listed[o.Key()] = struct{}{}
			}
			h.take(now, object, false)
		}
		if h.scope.KindInfo != argoRollouts {
			h.builder.Prune(now, h.scope.Kind, h.scope.Namespace, listed)
		}
		for key, status := range h.statuses {
			if _, is := listed[key]; !is && key.Kind == h.scope.Kind && key.Namespace == h.scope.Namespace {
				h.takeStatus(*status, true)
			}
		}
	})
}
