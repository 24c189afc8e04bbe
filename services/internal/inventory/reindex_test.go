package inventory_test

import (
	"errors"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/store"
	"github.com/crashfeed/crashfeed/services/internal/store/storetest"
)

// addAsReleased stores pods with entries that start as those of release 0.1 did.
func addAsReleased(t testing.TB, s store.Store, pods ...client.Pod) {
	t.Helper()
	for _, p := range pods {
		write := inventory.Put(p.Cluster, observed(p).Listing())
		write.Index = []string{"t", "a" + p.Name, "r", "c", "n", "s", "w", "o", "l"}
		apply(t, s, partitionOf(p), write)
	}
}

func TestAnInterruptedUpgradeListsEveryPodAndEndsWithThreeEntriesEach(t *testing.T) {
	checkInterruptedUpgrade(t, storetest.New(t), 700)
}

func checkInterruptedUpgrade(t *testing.T, s store.Store, count int) {
	var pods []client.Pod
	for i := range count {
		pod := item(i)
		pod.Namespace, pod.Status = "shop", "Running"
		pods = append(pods, pod)
	}
	addAsReleased(t, s, pods...)
	partition, everything := partitionOf(pods[0]), inventory.Query{Limit: 1000}
	before := list(t, s, everything)
	same(t, "pods before", [2]int{count, min(count, 1000)}, [2]int{before.Total, len(before.Items)})

	commits, killed := 0, errors.New("killed")
	commit := func(writes []store.Write) error {
		if commits++; commits == 2 {
			return killed
		}
		apply(t, s, partition, writes...)
		return nil
	}
	if err := inventory.Reindex(t.Context(), s, partition, commit); !errors.Is(err, killed) {
		t.Fatalf("got %v, want the commit's error", err)
	}
	same(t, "pods halfway", before, list(t, s, everything))
	must(t, inventory.Reindex(t.Context(), s, partition, commit))
	same(t, "pods after", before, list(t, s, everything))
	entries, err := s.Count(t.Context(), store.Pods, []store.Range{{Partition: partition}})
	must(t, err)
	same(t, "entries", []int{3 * count}, entries)
	must(t, inventory.Reindex(t.Context(), s, partition, func([]store.Write) error { return errors.New("it ran again") }))
}
