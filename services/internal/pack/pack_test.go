package pack

import (
	"bytes"
	"encoding/hex"
	"maps"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/pack/packtest"
)

type inner struct {
	Name string `json:"name"`
}

type sample struct {
	inner  `pack:"inner"`
	On     bool           `json:"on"`
	Small  int8           `json:"small"`
	Large  uint64         `json:"large"`
	Index  *int           `json:"index"`
	At     time.Time      `json:"at"`
	Raw    []byte         `json:"raw"`
	Items  []*inner       `json:"items"`
	Flags  []bool         `json:"flags"`
	Counts map[string]int `json:"counts"`
}

func encode[T any](value *T) ([]byte, error) { return Encode(value) }

func TestValuesComeBackAsTheyWere(t *testing.T) {
	for name, value := range map[string]*sample{
		"zero":               {},
		"full":               packtest.Full[sample](),
		"zeros that are set": {Index: new(0), Raw: []byte{}, Items: []*inner{nil, {}}, Flags: []bool{false, true}, Counts: map[string]int{"": 0}},
		"empty":              {Items: []*inner{}, Counts: map[string]int{}},
		"extremes":           {Small: math.MinInt8, Large: math.MaxUint64, At: time.Date(-5, 1, 1, 0, 0, 0, 999_999_999, time.UTC)},
		"long and not UTF-8": {inner: inner{strings.Repeat("\xff", 1<<15)}, Raw: make([]byte, 128)},
	} {
		t.Run(name, func(t *testing.T) { packtest.RoundTrip(t, value, encode, Decode) })
	}
}

// Stores and streams outlive a release.
func TestTheFormatStays(t *testing.T) {
	const want = "07640bc9097e060674657874203329c80101ea13010b29be01076701020111fd3c0692c49fd50c12db55020c0de94d180b0a7e0607746578742031360b0a7e06077465787420313941ba0401010101163b140774657874203234013307746578742032360137"
	for range 20 {
		data, err := Encode(packtest.Full[sample](), 7)
		if got := hex.EncodeToString(data); err != nil || got != want {
			t.Fatalf("got %s, %v\nwant %s", got, err, want)
		}
	}
}

func TestFieldsMayComeAndGo(t *testing.T) {
	type later struct {
		Added   string `json:"added"`
		Renamed uint64 `json:"large"`
		On      bool   `json:"on"`
	}
	old := packtest.Full[sample]()
	data, _ := Encode(old)
	if got, err := Decode[later](data); err != nil || *got != (later{Renamed: old.Large, On: true}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestDamageIsRefused(t *testing.T) {
	data, _ := Encode(packtest.Full[sample]())
	for size := range data {
		if _, err := Decode[sample](data[:size]); err == nil {
			t.Errorf("took the first %d of %d bytes", size, len(data))
		}
	}
	if _, err := Decode[sample](append(data, 0)); err == nil {
		t.Error("took a byte too many")
	}
	data, _ = Encode(new(300))
	if got, err := Decode[int8](data); err == nil {
		t.Errorf("read 300 as %d", *got)
	}
}

func refusal[T any]() error {
	_, err := Encode(new(T))
	return err
}

func TestWhatWouldBeLostIsRefused(t *testing.T) {
	type tree struct {
		Children []tree `json:"children"`
	}
	type hidden struct {
		*inner `pack:"inner"`
	}
	type twins struct {
		A int `json:"B"`
		B int `pack:"B"`
	}
	for name, err := range map[string]error{
		"an interface": refusal[[]any](), "a float": refusal[[]float64](), "numbers as keys": refusal[map[int]int](),
		"an opaque struct": refusal[big.Int](), "a field with no name": refusal[struct{ N int }](), "recursion": refusal[tree](), "a hidden pointer": refusal[hidden](), "one tag twice": refusal[twins](),
	} {
		if err == nil {
			t.Errorf("took %s", name)
		}
	}
}

func FuzzDecode(f *testing.F) {
	data, _ := Encode(packtest.Full[sample]())
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := Decode[sample](data)
		if err != nil {
			return
		}
		// The first pass drops what is unknown or spelled at length.
		for range 2 {
			data, _ = Encode(value)
			if value, err = Decode[sample](data); err != nil {
				t.Fatal(err)
			}
		}
		if again, _ := Encode(value); !bytes.Equal(again, data) {
			t.Errorf("%x became %x", data, again)
		}
	})
}

func TestLabelsAreStoredAsAnyOtherMap(t *testing.T) {
	type other map[string]string
	for _, labels := range []map[string]string{{}, {"": ""}, {"b": strings.Repeat("é", 64), strings.Repeat("a", 127): "", "c": "\xff"}} {
		want, err := Encode(new(other(labels)))
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := Encode(&labels); !bytes.Equal(got, want) {
			t.Errorf("%q is stored as %x, want %x", labels, got, want)
		}
		if got, err := Decode[map[string]string](want); err != nil || !maps.Equal(*got, labels) {
			t.Errorf("%q came back as %v, %v", labels, got, err)
		}
	}
	for _, damaged := range [][]byte{{2, 1, 'a'}, {4, 1, 'a', 2, 'b'}, {1, 5}} {
		if _, err := Decode[map[string]string](damaged); err == nil {
			t.Errorf("%x was read as labels", damaged)
		}
	}
}
