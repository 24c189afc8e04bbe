package pack

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// compile refuses a type within itself, so no input can nest deeper than its type does.
func compile(t reflect.Type, within []reflect.Type) (codec, error) {
	if slices.Contains(within, t) {
		return codec{}, fmt.Errorf("cannot pack %s, which contains itself", t)
	}
	within = append(within, t)
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return timeCodec, nil
	case kind == reflect.Bool:
		return boolCodec, nil
	case kind == reflect.String:
		return stringCodec, nil
	case reflect.Zero(t).CanInt():
		return intCodec, nil
	case reflect.Zero(t).CanUint():
		return uintCodec, nil
	case kind == reflect.Struct:
		return structCodec(t, within)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return bytesCodec, nil
	case kind == reflect.Slice:
		item, err := compile(t.Elem(), within)
		return sliceCodec(t, item), err
	case kind == reflect.Pointer:
		target, err := compile(t.Elem(), within)
		return pointerCodec(t, target), err
	case t == reflect.TypeFor[map[string]string]():
		return labelsCodec, nil
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		item, err := compile(t.Elem(), within)
		return mapCodec(t, item), err
	}
	return codec{}, fmt.Errorf("cannot pack %s", t)
}

// pointerCodec writes nothing for nil, and otherwise the target as a value of its own.
func pointerCodec(t reflect.Type, target codec) codec {
	return codec{
		write: func(out []byte, v reflect.Value) []byte {
			if v.IsNil() {
				return out
			}
			return target.appendValue(out, v.Elem())
		},
		read: func(content []byte, v reflect.Value) bool {
			if len(content) == 0 {
				return true
			}
			v.Set(reflect.New(t.Elem()))
			rest, ok := target.readValue(content, v.Elem())
			return ok && len(rest) == 0
		},
	}
}

func sliceCodec(t reflect.Type, item codec) codec {
	empty := reflect.MakeSlice(t, 0, 0)
	return codec{
		write: func(out []byte, v reflect.Value) []byte {
			for i := range v.Len() {
				out = item.appendValue(out, v.Index(i))
			}
			return out
		},
		read: func(content []byte, v reflect.Value) bool {
			count, ok := 0, true
			for rest := content; len(rest) > 0; count++ {
				if _, rest, ok = cut(rest); !ok {
					return false
				}
			}
			v.Set(empty)
			v.Grow(count)
			v.SetLen(count)
			for i := 0; i < count && ok; i++ {
				content, ok = item.readValue(content, v.Index(i))
			}
			return ok
		},
	}
}

func mapCodec(t reflect.Type, item codec) codec {
	return codec{
		write: func(out []byte, v reflect.Value) []byte {
			keys, value := v.MapKeys(), reflect.New(t.Elem()).Elem()
			slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
			for _, key := range keys {
				value.Set(v.MapIndex(key))
				out = item.appendValue(stringCodec.appendValue(out, key), value)
			}
			return out
		},
		read: func(content []byte, v reflect.Value) bool {
			v.Set(reflect.MakeMap(t))
			key, value, ok := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem(), true
			for len(content) > 0 && ok {
				value.SetZero()
				if content, ok = stringCodec.readValue(content, key); ok {
					content, ok = item.readValue(content, value)
				}
				v.SetMapIndex(key, value)
			}
			return ok
		},
	}
}

// labelsCodec is mapCodec without reflection, for the map that nearly every value has.
var labelsCodec = codec{
	write: func(out []byte, v reflect.Value) []byte {
		labels, _ := reflect.TypeAssert[map[string]string](v)
		keys := slices.AppendSeq(make([]string, 0, 16), maps.Keys(labels))
		slices.Sort(keys)
		for _, key := range keys {
			out = appendString(appendString(out, key), labels[key])
		}
		return out
	},
	read: func(content []byte, v reflect.Value) bool {
		labels := map[string]string{}
		for len(content) > 0 {
			key, rest, hasKey := cut(content)
			value, rest, hasValue := cut(rest)
			if !hasKey || !hasValue {
				return false
			}
			labels[string(key)], content = string(value), rest
		}
		v.Set(reflect.ValueOf(labels))
		return true
	},
}

func appendString(out []byte, s string) []byte {
	return append(binary.AppendUvarint(out, uint64(len(s))), s...)
}

type field struct {
	codec
	tag   uint16
	index int
}

// fieldsOf returns the fields that JSON would write. An embedded struct is one field.
func fieldsOf(t reflect.Type, within []reflect.Type) ([]field, error) {
	var fields []field
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "-" || !f.IsExported() && !f.Anonymous {
			continue
		}
		name = cmp.Or(f.Tag.Get("pack"), name)
		tag := uint16(crc32.ChecksumIEEE([]byte(name)))
		c, err := compile(f.Type, within)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s.%s: %w", t, f.Name, err)
		case !f.IsExported() && f.Type.Kind() != reflect.Struct:
			return nil, fmt.Errorf("cannot pack %s.%s, which cannot be set", t, f.Name)
		case name == "":
			return nil, fmt.Errorf("cannot pack %s.%s, which has no json or pack tag: a rename in Go would lose what is stored", t, f.Name)
		case slices.ContainsFunc(fields, func(other field) bool { return other.tag == tag }):
			return nil, fmt.Errorf("cannot pack %s.%s, whose name has the hash of another: rename it", t, f.Name)
		}
		fields = append(fields, field{c, tag, f.Index[0]})
	}
	if len(fields) == 0 && t.NumField() > 0 {
		return nil, fmt.Errorf("cannot pack %s, which shows none of its fields", t)
	}
	return fields, nil
}

func structCodec(t reflect.Type, within []reflect.Type) (codec, error) {
	fields, err := fieldsOf(t, within)
	tags := make([]uint16, len(fields))
	for i, f := range fields {
		tags[i] = f.tag
	}
	return codec{
		write: func(out []byte, v reflect.Value) []byte {
			for i := range fields {
				if value := v.Field(fields[i].index); !value.IsZero() {
					out = fields[i].appendValue(binary.BigEndian.AppendUint16(out, tags[i]), value)
				}
			}
			return out
		},
		read: func(content []byte, v reflect.Value) bool {
			for len(content) > 2 {
				value, rest, ok := cut(content[2:])
				if i := slices.Index(tags, binary.BigEndian.Uint16(content)); !ok || i >= 0 && !fields[i].read(value, v.Field(fields[i].index)) {
					return false
				}
				content = rest
			}
			return len(content) == 0
		},
	}, err
}
