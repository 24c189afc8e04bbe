package timeline

import (
	"reflect"
	"time"
)

// shiftTimes moves every time that is set within a value.
func shiftTimes(v reflect.Value, by time.Duration) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			shiftTimes(v.Elem(), by)
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Struct {
			for i := range v.Len() {
				shiftTimes(v.Index(i), by)
			}
		}
	case reflect.Struct:
		if t, ok := reflect.TypeAssert[time.Time](v); ok {
			if t.Unix() > 0 {
				v.Set(reflect.ValueOf(t.Add(by)))
			}
			return
		}
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				shiftTimes(v.Field(i), by)
			}
		}
	default:
	}
}
