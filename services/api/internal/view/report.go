package view

import (
	"context"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/summary"
)

// Report counts only the incidents that the caller sees.
func (v *View) Report(ctx context.Context, q summary.Query) (client.Report, error) {
	asked := q.Workloads
	q.Workloads = func(w client.WorkloadName) bool { return v.seesWorkload(w) && asked(w) }
	return v.from.Summaries.Report(ctx, q)
}

// SeenBefore tells of the earlier incidents with the same bug that the caller sees. It is nil if there are none.
func (v *View) SeenBefore(ctx context.Context, incident *event.Incident) *client.SeenBefore {
	return v.from.Summaries.SeenBefore(ctx, incident, v.seesWorkload)
}

func (v *View) seesWorkload(w client.WorkloadName) bool { return v.sees(w.Cluster, w.Namespace) }
