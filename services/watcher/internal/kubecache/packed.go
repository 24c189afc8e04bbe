package kubecache

import "github.com/crashfeed/crashfeed/services/internal/pack"

// packed is a T as bytes, for what is kept long and read seldom. It takes a fraction of the room, the collector has no
// pointers to follow in it, and equal values compare equal. The zero value stands for nil.
type packed[T any] string

func packedOf[T any](value *T) packed[T] {
	if value == nil {
		return ""
	}
	data, err := pack.Encode(value)
	if err != nil {
		panic(err) // Only a type can fail, and the tests pack each.
	}
	return packed[T](data)
}

// unpack makes a new value on each call.
func (p packed[T]) unpack() *T {
	if p == "" {
		return nil
	}
	value, err := pack.Decode[T]([]byte(p))
	if err != nil {
		panic(err) // The bytes never leave the process.
	}
	return value
}

// packedList is the zero value for an empty list.
func packedList[T any](list []T) packed[[]T] {
	if len(list) == 0 {
		return ""
	}
	return packedOf(&list)
}

func items[T any](list packed[[]T]) []T {
	if list == "" {
		return nil
	}
	return *list.unpack()
}

// shared returns the first of the read-only candidates that equals the value, or else a new one. Any may be nil.
func shared[T comparable](value T, candidates ...*T) *T {
	for _, c := range candidates {
		if c != nil && *c == value {
			return c
		}
	}
	return new(value)
}

// reuse gives up a text for an equal one that is kept anyway.
func reuse[S ~string](text *S, kept S) {
	if *text == kept {
		*text = kept
	}
}
