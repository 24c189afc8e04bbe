package summary

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
	"unique"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/report"
)

// bugKey is equal for two incidents that have the same bug.
type bugKey struct {
	fingerprint string
	// workload is zero unless the bug is local.
	workload unique.Handle[client.WorkloadName]
}

func (b bug) in(r *row) bugKey {
	if b.Local {
		return bugKey{b.Fingerprint, r.workload}
	}
	return bugKey{fingerprint: b.Fingerprint}
}

func recurring(all []counted) []client.RecurringBug {
	byBug := map[bugKey][]*counted{}
	for i, c := range all {
		for b := range c.bugs.Value().all {
			byBug[b.in(c.row)] = append(byBug[b.in(c.row)], &all[i])
		}
	}
	byOpening := func(a, b *counted) int { return cmp.Or(cmp.Compare(a.opened, b.opened), cmp.Compare(a.id, b.id)) }
	bugs := []client.RecurringBug{}
	for key, members := range byBug {
		if len(members) < 2 {
			continue
		}
		workloads := map[unique.Handle[client.WorkloadName]]bool{}
		for _, c := range members {
			workloads[c.workload] = true
		}
		last := slices.MaxFunc(members, byOpening)
		bugs = append(bugs, client.RecurringBug{
			Fingerprint: key.fingerprint, Incidents: len(members), Workloads: len(workloads),
			FirstSeen: slices.MinFunc(members, byOpening).opened.time(), Last: last.past(last.id),
		})
	}
	slices.SortFunc(bugs, func(a, b client.RecurringBug) int {
		return cmp.Or(b.Incidents-a.Incidents, b.Last.OpenedAt.Compare(a.Last.OpenedAt), cmp.Compare(a.Fingerprint, b.Fingerprint), cmp.Compare(a.Last.ID, b.Last.ID))
	})
	return bugs[:min(len(bugs), topLength)]
}

// SeenBefore tells of the incidents of the selected workloads that had this one's bug, and had ended when it opened.
// It is nil if there are none. It does not wait long for summaries, which are no reason to hold back an incident.
func (x *Index) SeenBefore(ctx context.Context, inc *event.Incident, selects func(client.WorkloadName) bool) *client.SeenBefore {
	own := rowOf(new(summarize(inc, x.now())), position{})
	var wanted []bugKey
	for b := range own.bugs.Value().all {
		wanted = append(wanted, b.in(own))
	}
	briefly, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	if len(wanted) == 0 || !x.await(briefly, func() bool { return true }) {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	var seen client.SeenBefore
	var last counted
	x.each(selects, func(id string, r *row) {
		if id == inc.ID || r.resolved == 0 || r.resolved > own.opened || !r.hasAny(wanted) {
			return
		}
		seen.Count, seen.FirstSeen = seen.Count+1, instant.Earliest(seen.FirstSeen, r.opened.time())
		if last.row == nil || cmp.Or(cmp.Compare(r.resolved, last.resolved), cmp.Compare(id, last.id)) > 0 {
			last = counted{row: r, id: id}
		}
	})
	if seen.Count == 0 {
		return nil
	}
	seen.Last = last.past(last.id)
	seen.Summary = wordSeenBefore(seen, own.workload.Value())
	return &seen
}

func (r *row) hasAny(bugs []bugKey) bool {
	for b := range r.bugs.Value().all {
		if slices.Contains(bugs, b.in(r)) {
			return true
		}
	}
	return false
}

func wordSeenBefore(seen client.SeenBefore, here client.WorkloadName) string {
	last := seen.Last
	sentence := "The same bug was seen once before, on "
	if seen.Count > 1 {
		sentence = fmt.Sprintf("The same bug was seen %d times before, last on ", seen.Count)
	}
	sentence += last.OpenedAt.Format(time.DateOnly)
	if last.Workload != here {
		sentence += " in " + last.Workload.Path()
	}
	if last.Workload.Cluster != here.Cluster {
		sentence += " (" + last.Workload.Cluster + ")"
	}
	ending := "ended as " + string(last.Resolution)
	if last.Resolution == event.Recovered {
		ending = "recovered"
	}
	return fmt.Sprintf("%s. That incident %s after %s.", sentence, ending, report.Duration(last.LastedSeconds))
}
