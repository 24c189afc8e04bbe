package snapshot

import (
	"reflect"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/pack/packtest"
)

func TestChainsDifferInEveryField(t *testing.T) {
	full := packtest.Full[Chain]()
	if !full.Equal(packtest.Full[Chain]()) {
		t.Error("equal chains differ")
	}
	for field := range reflect.TypeFor[Chain]().Fields() {
		other := *full
		reflect.ValueOf(&other).Elem().FieldByIndex(field.Index).SetZero()
		if full.Equal(&other) {
			t.Errorf("%s is not compared", field.Name)
		}
	}
}
