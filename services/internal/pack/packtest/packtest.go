// Package packtest proves that a type's encoding leaves out none of its fields.
package packtest

import (
	"fmt"
	"reflect"
	"testing"
	"time"
)

// Full returns a value in which every exported field, at any depth, is set and differs from the others.
func Full[T any]() *T {
	value := new(T)
	fill(reflect.ValueOf(value).Elem(), new(int))
	return value
}

func fill(v reflect.Value, filled *int) {
	*filled++
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1_700_000_000+int64(*filled), int64(*filled)).UTC()))
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(fmt.Sprint("text ", *filled))
	case v.CanInt():
		v.SetInt(-int64(*filled%100 + 1))
	case v.CanUint():
		v.SetUint(uint64(*filled%100 + 1))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), filled)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), filled)
		fill(v.Index(1), filled)
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range 2 {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(key, filled)
			fill(value, filled)
			v.SetMapIndex(key, value)
		}
	default:
		for f, value := range v.Fields() {
			if f.IsExported() && f.Tag.Get("json") != "-" || f.Anonymous {
				fill(value, filled)
			}
		}
	}
}

// RoundTrip fails unless the value comes back as it was.
func RoundTrip[T any](t *testing.T, value *T, encode func(*T) ([]byte, error), decode func([]byte) (*T, error)) {
	t.Helper()
	data, err := encode(value)
	if err != nil {
		t.Fatal(err)
	}
	got, err := decode(data)
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(got, value) {
		t.Errorf("%T came back changed:\n got %+v\nwant %+v", value, got, value)
	}
}
