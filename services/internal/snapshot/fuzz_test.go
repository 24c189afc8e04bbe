package snapshot

import (
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/pack/packtest"
)

func FuzzDecode(f *testing.F) {
	full := packtest.Full[Snapshot]()
	for _, s := range []Snapshot{
		{Pod: full.Pod}, {Workload: full.Workload}, {Node: full.Node}, {Event: full.Event}, {Log: full.Log}, {Tick: full.Tick}, {Synced: full.Synced},
	} {
		s.Cluster, s.Source, s.Position, s.At = full.Cluster, full.Source, full.Position, full.At
		data, err := Encode(&s)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Decode(data)
		if err != nil {
			return
		}
		if partition, one := s.Partition(8); one && (partition < 0 || partition >= 8) {
			t.Errorf("partition %d of 8", partition)
		}
		if data, err = Encode(s); err == nil {
			_, err = Decode(data)
		}
		if err != nil {
			t.Errorf("what was accepted does not travel again: %v", err)
		}
	})
}
