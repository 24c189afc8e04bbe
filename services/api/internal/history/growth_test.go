//go:build unix

package history

import (
	"fmt"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/scope"
	"github.com/crashfeed/crashfeed/services/internal/growthtest"
)

// BenchmarkGrowth indexes the members of one outage, and answers ten requests for it, each after a change.
func BenchmarkGrowth(b *testing.B) {
	growthtest.Compare(b, "members of an outage", 200, func(b *testing.B, members int) func() {
		h := &History{index: newIndex(), loaded: true}
		add := func(n, version int) {
			e := versionOf(n, version, event.Open)
			e.Incident.Workload.Name, e.Incident.OpenedAt = fmt.Sprint("service-", n), time.Unix(int64(1+n*7919%members), 0)
			e.Incident.Diagnosis = &event.Diagnosis{Reason: event.DependencyUnreachable, Culprit: event.Culprit{Kind: event.KindEndpoint, Name: "db.example.com:443"}}
			h.add(e, uint64(len(h.entries)+1), 0)
		}
		return func() {
			for n := range members {
				add(n, 1)
			}
			for n := range 10 {
				add(n, 2)
				g, err := h.Grouping(b.Context(), Sight{Scope: scope.Everything()})
				if err != nil || len(g.outages) != 1 || len(g.outages[0].Public().Members) == 0 {
					b.Fatalf("got %v, %v, want one outage", g, err)
				}
			}
		}
	})
}
