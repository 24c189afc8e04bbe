package apiwatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/crashfeed/crashfeed/services/watcher/internal/build"
)

const (
	firstRetry   = 250 * time.Millisecond
	lastRetry    = 4 * time.Second
	refusedRetry = time.Minute
	// An API server that is starting refuses for a moment what it will allow.
	refusalsBelieved = 3
	warnEvery        = time.Minute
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
	// Settled is true once a first list has arrived or was refused.
	Settled bool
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

	mu       sync.Mutex
	state    State
	listedAt time.Time
	warned   time.Time
}

type store interface {
	cache.ReflectorStore
	item(runtime.Object) runtime.Object
}

// New does nothing until Run.
func New[T any](client *Client, scope Scope, handler Handler[T], log *slog.Logger) *Watch {
	w := &Watch{Scope: scope, client: client, log: log, pace: usualPace}
	if scope.Kind == build.KindPod {
		w.pace = podPace
	}
	w.store = &handlerStore[T]{handler, w}
	return w
}

// State is safe to call at any time.
func (w *Watch) State() State {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state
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
	for ctx.Err() == nil {
		began := time.Now()
		err := cache.NewReflectorWithOptions(source, nil, w.store, cache.ReflectorOptions{
			Name: w.Name, Backoff: &wait.Backoff{Duration: firstRetry, Factor: 2, Jitter: 0.2, Steps: 10, Cap: lastRetry},
		}).ListAndWatchWithContext(ctx)
		w.change(func(s *State) { s.Listed = false })
		if time.Since(began) > 2*lastRetry {
			delay = firstRetry
		}
		pause := delay
		delay = min(2*delay, lastRetry)
		if refusals++; !refusal(err) {
			refusals = 0
		}
		if refusals >= refusalsBelieved && w.refuse() {
			pause = refusedRetry
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func refusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || Unserved(err)
}

// refuse marks a watch that has never worked. One that has is only broken.
func (w *Watch) refuse() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state.Refused, w.state.Settled = !w.state.worked, true
	return !w.state.worked
}

func (w *Watch) failed(ctx context.Context, err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state.Problem = err
	if ctx.Err() == nil && (w.state.worked || !refusal(err)) && time.Since(w.warned) > warnEvery {
		w.warned = time.Now()
		w.log.Warn("watch interrupted; retrying", "resource", w.Name, "error", err)
	}
	return err
}

// list is the fallback for a server that cannot stream one. It compacts each page before it asks for the next.
func (w *Watch) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	var list internalversion.List
	version, err := w.client.List(ctx, w.Scope, func(object runtime.Object) error {
		list.Items = append(list.Items, w.store.item(object))
		return nil
	})
	if err != nil {
		return nil, w.failed(ctx, err)
	}
	list.ResourceVersion = version
	return &list, nil
}

// item carries a T through the reflector.
type item[T any] struct {
	runtime.Object
	value T
}

// handlerStore stores nothing, so the handler sees every version and holds the only copy.
type handlerStore[T any] struct {
	handler Handler[T]
	watch   *Watch
}

func (s *handlerStore[T]) item(object runtime.Object) runtime.Object {
	return &item[T]{value: s.handler.Compact(object)}
}

func (s *handlerStore[T]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return s.item(object.(runtime.Object)), nil }
}

func (s *handlerStore[T]) Add(object any) error    { return s.take(object, false) }
func (s *handlerStore[T]) Update(object any) error { return s.take(object, false) }
func (s *handlerStore[T]) Delete(object any) error { return s.take(object, true) }
func (s *handlerStore[T]) Resync() error           { return nil }

func (s *handlerStore[T]) take(object any, deleted bool) error {
	s.handler.Take(s.handler.Compact(object.(runtime.Object)), deleted)
	return nil
}

func (s *handlerStore[T]) Replace(items []any, _ string) error {
	arrived := time.Now()
	values := make([]T, len(items))
	for i := range items {
		// The reflector keeps the items a while longer, and must not keep the values with them.
		carrier := items[i].(*item[T])
		values[i], *carrier = carrier.value, item[T]{}
	}
	s.handler.Replace(values)
	s.watch.change(func(state *State) {
		s.watch.listedAt = time.Now()
		state.Listed, state.Settled, state.Alive = true, true, arrived
		state.Lists++
	})
	return nil
}
