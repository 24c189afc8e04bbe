package apiwatch

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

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
		state.Listed, state.Alive = true, arrived
		state.Lists++
	})
	return nil
}
