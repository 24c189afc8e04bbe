package pack

import (
	"encoding/binary"
	"reflect"
	"time"
)

var (
	boolCodec = codec{
		write: func(out []byte, v reflect.Value) []byte {
			if v.Bool() {
				return append(out, 1)
			}
			return out
		},
		read: func(content []byte, v reflect.Value) bool {
			v.SetBool(len(content) > 0)
			return len(content) <= 1
		},
	}
	intCodec = codec{
		write: func(out []byte, v reflect.Value) []byte { return binary.AppendVarint(out, v.Int()) },
		read: func(content []byte, v reflect.Value) bool {
			number, n := binary.Varint(content)
			v.SetInt(number)
			return n > 0 && n == len(content) && !v.OverflowInt(number)
		},
	}
	uintCodec = codec{
		write: func(out []byte, v reflect.Value) []byte { return binary.AppendUvarint(out, v.Uint()) },
		read: func(content []byte, v reflect.Value) bool {
			number, n := binary.Uvarint(content)
			v.SetUint(number)
			return n > 0 && n == len(content) && !v.OverflowUint(number)
		},
	}
	stringCodec = codec{
		write: func(out []byte, v reflect.Value) []byte { return append(out, v.String()...) },
		read: func(content []byte, v reflect.Value) bool {
			v.SetString(string(content))
			return true
		},
	}
	bytesCodec = codec{
		write: func(out []byte, v reflect.Value) []byte { return append(out, v.Bytes()...) },
		read: func(content []byte, v reflect.Value) bool {
			v.SetBytes(append([]byte{}, content...))
			return true
		},
	}
	timeCodec = codec{write: writeTime, read: readTime}
)

// writeTime writes Unix seconds, then nanoseconds if there are any.
func writeTime(out []byte, v reflect.Value) []byte {
	t := v.Addr().Interface().(*time.Time)
	if out = binary.AppendVarint(out, t.Unix()); t.Nanosecond() == 0 {
		return out
	}
	return binary.AppendVarint(out, int64(t.Nanosecond()))
}

func readTime(content []byte, v reflect.Value) bool {
	seconds, n := binary.Varint(content)
	if n <= 0 {
		return false
	}
	nanoseconds, m := binary.Varint(content[n:])
	*v.Addr().Interface().(*time.Time) = time.Unix(seconds, nanoseconds).UTC()
	return n+m == len(content)
}
