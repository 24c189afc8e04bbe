package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

const worstWorkloads = 10

// Stats counts the matching crashes in equal buckets. Since must be set and lie before Until, which is by default now.
func (h *History) Stats(ctx context.Context, f Filter, now time.Time, buckets int) (client.Stats, error) {
	stats := client.Stats{Since: f.Since.UTC(), Until: cmp.Or(f.Until, now).UTC(), Buckets: make([]client.Bucket, buckets)}
	width := max(stats.Until.Sub(stats.Since)/time.Duration(buckets), 1)
	for n := range stats.Buckets {
		stats.Buckets[n] = client.Bucket{Start: stats.Since.Add(width * time.Duration(n)), Causes: map[event.Cause]int{}}
	}
	if err := h.lock(ctx); err != nil {
		return stats, err
	}
	defer h.mu.Unlock()
	m := f.matcher()
	if h.completeSince > m.since {
		stats.CompleteSince = time.Unix(0, h.completeSince).UTC()
	}
	workloads := map[client.WorkloadName]client.WorkloadCrashes{}
	for _, e := range h.entries {
		if !m.crash(&e) {
			continue
		}
		// A crash from a clock that runs ahead counts as now.
		bucket := &stats.Buckets[min(uint64(e.ended-m.since)/uint64(width), uint64(buckets-1))]
		missed := int(e.missed)
		bucket.Crashes, bucket.MissedRestarts = bucket.Crashes+1+missed, bucket.MissedRestarts+missed
		bucket.Causes[e.cause.Value()]++
		stats.Total, stats.MissedRestarts = stats.Total+1+missed, stats.MissedRestarts+missed

		s := e.subject.workload.Value()
		w := client.WorkloadCrashes{
			Cluster: s.Cluster, Namespace: s.Namespace, Kind: s.Kind, Name: s.Name, Cause: e.cause.Value(),
			Crashes: workloads[s].Crashes + 1 + missed, MissedRestarts: workloads[s].MissedRestarts + missed,
		}
		if e.incident != nil {
			w.IncidentID = e.incident.id
		}
		workloads[s] = w
	}
	worst := slices.SortedFunc(maps.Values(workloads), func(a, b client.WorkloadCrashes) int {
		return cmp.Or(b.Crashes-a.Crashes, cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Kind, b.Kind))
	})
	stats.Workloads = append([]client.WorkloadCrashes{}, worst[:min(len(worst), worstWorkloads)]...)
	return stats, nil
}
