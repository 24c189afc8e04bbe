package engine_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// The engine keeps a pod's snapshot without copying it, and its caller may go on using that.
func TestPodsSnapshotsStayAsTheyWereAndTheirInventoryOutOfTheRecords(t *testing.T) {
	t.Parallel()
	inventory := json.RawMessage(`"only for the inventory"`)
	for _, sc := range scenarios() {
		p, snapshots := sc.build(t)
		e, before := engine.New(p, engine.Options{}), map[*snapshot.Pod][]byte{}
		for _, s := range snapshots {
			if s.Pod == nil {
				e.Step(s)
				continue
			}
			s.Pod.Inventory = inventory
			before[s.Pod] = must(json.Marshal(s.Pod))(t)
			e.Step(s)
			for _, r := range must(e.Changes())(t).State {
				if bytes.Contains(r.Value, inventory) {
					t.Fatalf("%s: record %s holds the inventory's entry", sc.name, r.Key)
				}
			}
		}
		for pod, want := range before {
			if got := must(json.Marshal(pod))(t); !bytes.Equal(got, want) {
				t.Fatalf("%s: a snapshot was changed\nfrom %s\n  to %s", sc.name, want, got)
			}
		}
	}
}
