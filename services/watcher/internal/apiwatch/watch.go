package apiwatch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

const (
	firstRetry   = 250 * time.Millisecond
	lastRetry    = 4 * time.Second
	refusedRetry = 10 * time.Second
	// slowRetry is for a kind that may be listed but not watched, where each try costs a list, and for an optional one.
	slowRetry = time.Minute
	// An API server that is starting refuses for a moment what it will allow.
	refusalsBelieved = 3
	// That is likelier still for a watch that has worked.
	lateRefusalsBelieved = 5
	warnEvery            = time.Minute
)

// Handler keeps what it needs of each object as a T. Its methods are called one at a time.
type Handler[T any] interface {
	Compact(runtime.Object) T
	// Replace is given each complete list.
	Replace([]T)
	// Take is given every change that follows.
	Take(object T, deleted bool)
}

// State is how a watch stands.
type State struct {
	// Listed is true from a list's end until the watch that follows it cannot be resumed.
	Listed bool
	// Lost is true while the watcher goes on without it. See Set.Review.
	Lost bool
	// Alive is when the watch last proved to work. All that it had observed by then has been handled.
	Alive time.Time
	// Problem is why it does not work now, and Refused says that retrying is not likely to help.
	Problem error
	Refused bool
	Lists   int

	// worked is set once a watch request was granted.
	worked bool
}

// Current reports whether the handler's picture is being kept up.
func (s State) Current() bool { return s.Listed && s.worked && s.Problem == nil }

// Watch keeps a Handler up to date with one scope, through a client-go reflector.
type Watch struct {
	Scope
	client *Client
	log    *slog.Logger
	store  store
	pace   pace

	mu        sync.Mutex
	state     State
	listedAt  time.Time
	downSince time.Time
	warned    time.Time
	// interrupted is true from a warning until the watch works again.
	interrupted bool
	// continuous is true after a request that brought something and lasted its term, so that no restore came between.
	continuous atomic.Bool
}

type store interface {
	cache.ReflectorStore
	item(runtime.Object) runtime.Object
}

// New does nothing until Run.
func New[T any](client *Client, scope Scope, handler Handler[T], log *slog.Logger) *Watch {
	w := &Watch{Scope: scope, client: client, log: log, pace: usualPace}
	if scope.Kind == kubecache.KindPod {
		w.pace = podPace
	}
	w.store = &handlerStore[T]{handler, w}
	return w
}

// RenewEvery sets how long each watch request lasts, in whole seconds, and so how often it proves alive. It comes before Run.
func (w *Watch) RenewEvery(term time.Duration) { w.pace.term = term }

// State is safe to call at any time.
func (w *Watch) State() State {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state
}

// Works reports whether the handler has the scope's present state, as far as is known.
func (w *Watch) Works() bool { return w.works(w.State()) }

// works waits to see a watch granted only for pods. Behind some proxies that takes a whole term.
func (w *Watch) works(state State) bool {
	return state.Current() || w.Kind != kubecache.KindPod && state.Listed && state.Problem == nil
}

func (w *Watch) change(edit func(*State)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(&w.state)
}

// Run lists and watches until ctx ends, whatever fails.
func (w *Watch) Run(ctx context.Context) {
	// The reflector's complaints reach the log through failed.
	ctx = klog.NewContext(ctx, klog.Logger{})
	source := &cache.ListWatch{ListWithContextFunc: w.list, WatchFuncWithContext: w.watch}
	delay, refusals := firstRetry, 0
	// The pauses are not await.Retry's, since the server may set them, and refusals are counted by them.
	for ctx.Err() == nil {
		began := time.Now()
		err := cache.NewReflectorWithOptions(source, nil, w.store, cache.ReflectorOptions{
			Name: w.Resource, Backoff: &wait.Backoff{Duration: firstRetry, Factor: 2, Jitter: 0.2, Steps: 10, Cap: lastRetry},
		}).ListAndWatchWithContext(ctx)
		w.change(func(s *State) { s.Listed = false })
		if time.Since(began) > 2*lastRetry {
			delay = firstRetry
		}
		pause := max(delay, retryAfter(err))
		delay = min(2*delay, lastRetry)
		if refusals++; !refusal(err) {
			refusals = 0
		}
		w.change(func(s *State) {
			s.Refused = refusals >= refusalsBelieved && (!s.worked || refusals >= lateRefusalsBelieved)
		})
		if w.State().Refused {
			pause = w.pauseAfterRefusal(err)
		}
		await.Sleep(ctx, pause)
	}
}

func refusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || Unserved(err)
}

func (w *Watch) pauseAfterRefusal(err error) time.Duration {
	switch denied, is := errors.AsType[*kube.DeniedError](err); {
	case apierrors.IsUnauthorized(err):
		return lastRetry
	case w.Optional, is && denied.Verb == "watch" && w.Kind != kubecache.KindPod:
		return slowRetry
	}
	return refusedRetry
}

func (w *Watch) granted() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state.worked, w.state.Problem, w.state.Refused = true, nil, false
	if w.interrupted {
		w.interrupted = false
		w.log.Info("watch resumed", "resource", w.Resource)
	}
}

func (w *Watch) failed(ctx context.Context, err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state.Problem = err
	if ctx.Err() == nil && !w.state.Refused && (w.state.worked || !refusal(err)) && time.Since(w.warned) > warnEvery {
		w.warned, w.interrupted = time.Now(), true
		w.log.Warn("watch interrupted; retrying", "resource", w.Resource, "error", err)
	}
	return err
}

// list is the fallback for a server that cannot stream one. It compacts each page before it asks for the next.
func (w *Watch) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	var list internalversion.List
	began := time.Now()
	version, err := w.client.List(ctx, w.Scope, func(object runtime.Object) error {
		list.Items = append(list.Items, w.store.item(object))
		return nil
	})
	if err == nil {
		err = w.client.verify(ctx, began)
	}
	if err != nil {
		return nil, w.failed(ctx, err)
	}
	list.ResourceVersion = version
	return &list, nil
}
