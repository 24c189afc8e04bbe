package snapshot

import (
	"errors"
	"reflect"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/pack/packtest"
)

func TestEveryFieldOfEveryBodyTravels(t *testing.T) {
	full := packtest.Full[Snapshot]()
	for body := range reflect.TypeFor[Snapshot]().Fields() {
		if body.Type.Kind() != reflect.Pointer {
			continue
		}
		s := *full
		for other, value := range reflect.ValueOf(&s).Elem().Fields() {
			if other.Type.Kind() == reflect.Pointer && other.Name != body.Name {
				value.SetZero()
			}
		}
		t.Run(body.Name, func(t *testing.T) { packtest.RoundTrip(t, &s, Encode, Decode) })
	}
}

func TestDecodeRefusals(t *testing.T) {
	twoBodies, _ := Encode(&Snapshot{Cluster: "prod", Forget: &Forget{}, Tick: &Tick{}})
	for _, data := range []string{"", "{}", "\xc1", "\xc1\x00\x00", "\xc1\x01", "\xc1\x01\x00", string(twoBodies)} {
		if _, err := Decode([]byte(data)); err == nil || errors.Is(err, ErrNewerFormat) {
			t.Errorf("%q: got %v", data, err)
		}
	}
	if _, err := Decode([]byte{magic, Version + 1}); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("a later version: got %v", err)
	}
}
