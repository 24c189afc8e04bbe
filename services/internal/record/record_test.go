package record_test

import (
	"errors"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/record/recordtest"
)

func TestStoredNames(t *testing.T) {
	recordtest.Pin(t, record.SourceKind)
	recordtest.Pin(t, record.VerdictsKind)
	recordtest.Pin(t, record.IncidentKind)
}

func TestOnlyALaterVersionCountsAsNewer(t *testing.T) {
	for _, packed := range []bool{false, true} {
		kind := record.Kind[record.Source]{Name: "source", Version: 1, Packed: packed}
		data, err := kind.Encode(&record.Source{Cluster: "prod"})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := kind.Decode(data); err != nil || got.Cluster != "prod" {
			t.Errorf("packed %t: got %v, %v", packed, got, err)
		}
		// Damage is rebuilt from NATS, while a newer record must stay as it is.
		if _, err := kind.Decode(data[:len(data)-1]); err == nil || errors.Is(err, record.ErrNewerFormat) {
			t.Errorf("packed %t, cut short: got %v", packed, err)
		}
		data[0]++
		if got, err := kind.Decode(data); got != nil || !errors.Is(err, record.ErrNewerFormat) {
			t.Errorf("packed %t, one version on: got %v, %v", packed, got, err)
		}
	}
}

func TestAnEarlierVersionIsMigrated(t *testing.T) {
	first := record.Kind[string]{Name: "source", Version: 1}
	second := record.Kind[record.Source]{Name: "source", Version: 2, Migrate: func(data []byte) (*record.Source, error) {
		cluster, err := first.Decode(data)
		if err != nil {
			return nil, err
		}
		return &record.Source{Cluster: *cluster}, nil
	}}
	data, err := first.Encode(new("prod"))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := second.Decode(data); err != nil || got.Cluster != "prod" {
		t.Errorf("got %v, %v", got, err)
	}
}
