package record

import (
	"errors"
	"testing"
)

func TestOnlyALaterVersionCountsAsNewer(t *testing.T) {
	for name, encode := range map[string]func(*Source) ([]byte, error){"Encode": Encode[Source], "Pack": Pack[Source]} {
		data, err := encode(&Source{Cluster: "prod"})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Decode[Source](data); err != nil || got.Cluster != "prod" {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
		// Damage is rebuilt from NATS, while a newer record must stay as it is.
		if _, err := Decode[Source](data[:len(data)-1]); err == nil || errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s, cut short: got %v", name, err)
		}
		data[0]++
		if got, err := Decode[Source](data); got != nil || !errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s, one version on: got %v, %v", name, got, err)
		}
	}
}
