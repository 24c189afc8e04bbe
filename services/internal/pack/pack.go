// Package pack is a binary encoding of Go values, for what is written for every snapshot. It is several times
// quicker than JSON, and as tolerant: fields may be added, removed and reordered.
//
// Every value is its length as a varint, then its content. A struct's content is its fields that are not zero,
// each after a two-byte hash of the name in its pack tag, or else in its json tag. A slice holds its items, and a map its keys
// and values in key order, so equal values give equal bytes. Times come back in UTC. A type that it cannot hold whole is refused.
package pack

import (
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"sync"
)

var errDamaged = errors.New("damaged or cut short")

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Append adds the value to out.
func Append[T any](out []byte, value *T) ([]byte, error) {
	c, err := codecFor[T]()
	if err != nil {
		return nil, err
	}
	return c.appendValue(out, reflect.ValueOf(value).Elem()), nil
}

// Encode returns the prefix followed by the value.
func Encode[T any](value *T, prefix ...byte) (_ []byte, err error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer, err = Append(append((*buffer)[:0], prefix...), value)
	return slices.Clone(*buffer), err
}

// Size returns the length of the value's encoding.
func Size[T any](value *T) (_ int, err error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer, err = Append((*buffer)[:0], value)
	return len(*buffer), err
}

// Decode returns a value that shares no memory with data.
func Decode[T any](data []byte) (*T, error) {
	c, err := codecFor[T]()
	if err != nil {
		return nil, err
	}
	value := new(T)
	if rest, ok := c.readValue(data, reflect.ValueOf(value).Elem()); !ok || len(rest) > 0 {
		return nil, errDamaged
	}
	return value, nil
}

// codec writes and reads the content of one type. Both take an addressable value, and read takes a zero one.
type codec struct {
	write func(out []byte, v reflect.Value) []byte
	read  func(content []byte, v reflect.Value) bool
}

var codecs sync.Map

func codecFor[T any]() (codec, error) {
	t := reflect.TypeFor[T]()
	if c, ok := codecs.Load(t); ok {
		return c.(codec), nil
	}
	c, err := compile(t, nil)
	if err == nil {
		codecs.Store(t, c)
	}
	return c, err
}

// appendValue leaves one byte for the length, and makes room if that turns out too little.
func (c codec) appendValue(out []byte, v reflect.Value) []byte {
	at := len(out)
	out = c.write(append(out, 0), v)
	size := len(out) - at - 1
	if size < 0x80 {
		out[at] = byte(size)
		return out
	}
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(out, at, at+1, binary.AppendUvarint(length[:0], uint64(size))...)
}

func (c codec) readValue(data []byte, v reflect.Value) (rest []byte, ok bool) {
	content, rest, ok := cut(data)
	return rest, ok && c.read(content, v)
}

// cut returns the content of the first value, and what follows it.
func cut(data []byte) (content, rest []byte, ok bool) {
	if len(data) > 0 && data[0] < 0x80 && int(data[0]) < len(data) {
		return data[1 : 1+data[0]], data[1+data[0]:], true
	}
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, nil, false
	}
	return data[n:][:size], data[n:][size:], true
}
