package view

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/internal/selector"
)

// within puts the caller's scope in the filter, in place of any that it has.
func (v *View) within(f history.Filter) history.Filter {
	f.Scope = v.caller.Sees()
	return f
}

func (v *View) sight(pods labels.Selector) history.Sight {
	return history.Sight{Scope: v.caller.Sees(), Labels: pods}
}

// Incidents lists the matching incidents, newest first.
func (v *View) Incidents(ctx context.Context, f history.Filter, page history.Page) (client.List[event.Incident], error) {
	return v.from.History.Incidents(ctx, v.within(f), page)
}

// Story tells of one incident's selected pods, or of all if pods is nil. It returns history.ErrNotFound for another team's.
func (v *View) Story(ctx context.Context, id string, pods labels.Selector) (history.Story, error) {
	return v.from.History.Story(ctx, id, v.sight(pods))
}

// Crashes lists the matching crashes, the last published first.
func (v *View) Crashes(ctx context.Context, f history.Filter, page history.Page) (client.List[client.Crash], error) {
	return v.from.History.Crashes(ctx, v.within(f), page)
}

// Stats counts the matching crashes in equal buckets.
func (v *View) Stats(ctx context.Context, f history.Filter, now time.Time, buckets int) (client.Stats, error) {
	return v.from.History.Stats(ctx, v.within(f), now, buckets)
}

// Workloads returns the selected workloads that have an incident, open or ended.
func (v *View) Workloads(ctx context.Context, cluster string, w selector.Workload) ([]selector.Workload, error) {
	return v.from.History.Workloads(ctx, v.within(history.Filter{Cluster: cluster, Workload: selector.Selector{w}}))
}

// Grouping groups the incidents that the caller sees, as if there were no others.
func (v *View) Grouping(ctx context.Context, pods labels.Selector) (*history.Grouping, error) {
	return v.from.History.Grouping(ctx, v.sight(pods))
}

// Outages lists those of which any member matches, newest first.
func (v *View) Outages(ctx context.Context, f history.Filter, page history.Page) (client.List[client.Outage], error) {
	return v.from.History.Outages(ctx, v.within(f), page)
}

// Outage returns the one that an incident is a member of, or history.ErrNoOutage.
func (v *View) Outage(ctx context.Context, member string, pods labels.Selector) (client.Outage, error) {
	return v.from.History.Outage(ctx, member, v.sight(pods))
}
