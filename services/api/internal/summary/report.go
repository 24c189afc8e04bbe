package summary

import (
	"cmp"
	"context"
	"slices"
	"time"
	"unique"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
)

// topLength is that of the lists of noisiest workloads and recurring bugs.
const topLength = 10

// Query says what a report counts. Every field must be set.
type Query struct {
	Since, Until time.Time
	By           client.ReportBy
	Limit        int
	// Workloads and Teams select the incidents.
	Workloads func(client.WorkloadName) bool
	Teams     func(team string) bool
}

// counted is an incident of a report. A row never changes, so it can be read without the lock.
type counted struct {
	*row
	id   string
	open bool
}

// Report counts the incidents that opened in a period.
func (x *Index) Report(ctx context.Context, q Query) (client.Report, error) {
	whole, err := x.catchUp(ctx)
	if err != nil {
		return client.Report{}, err
	}
	open, err := x.open(ctx)
	if err != nil {
		return client.Report{}, err
	}
	all, begins := x.collect(q, open)
	report := client.Report{
		Since: q.Since.UTC().Truncate(time.Second), Until: q.Until.UTC().Truncate(time.Second), Begins: begins.UTC().Truncate(time.Second),
		CatchingUp: !whole, By: q.By, Total: figuresOf(all), Recurring: recurring(all),
	}
	workloads := groupsOf(all, client.ByWorkload)
	groups := workloads
	if q.By != client.ByWorkload {
		groups = groupsOf(all, q.By)
	}
	report.Groups, report.OmittedGroups, report.Noisiest = describe(groups, q.Limit), max(len(groups)-q.Limit, 0), describe(workloads, topLength)
	return report, nil
}

func (x *Index) collect(q Query, open map[string]bool) (all []counted, begins time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	teams := map[unique.Handle[traits]]bool{}
	// Rows have whole seconds. Both ends are rounded up, so that the present counts, and neighbouring periods share nothing.
	since, until := secondsOf(q.Since.Add(time.Second-1)), secondsOf(q.Until.Add(time.Second-1))
	x.each(q.Workloads, func(id string, r *row) {
		if r.opened < since || r.opened >= until {
			return
		}
		selected, ok := teams[r.traits]
		if !ok {
			selected = q.Teams(r.traits.Value().team)
			teams[r.traits] = selected
		}
		if selected {
			all = append(all, counted{r, id, r.resolved == 0 && open[id]})
		}
	})
	return all, instant.Latest(cmp.Or(x.cursor.Begins, x.now()), x.cursor.Dropped, x.cursor.Expired, x.cutoff())
}

type group struct {
	name string
	// workload is zero unless the group is one.
	workload client.WorkloadName
	members  []counted
	crashes  int
}

// groupsOf returns those with the most incidents first.
func groupsOf(all []counted, by client.ReportBy) []*group {
	type key struct {
		name     string
		workload unique.Handle[client.WorkloadName]
	}
	var groups []*group
	byKey := map[key]*group{}
	for _, c := range all {
		var k key
		switch by {
		case client.ByTeam:
			k.name = c.traits.Value().team
		case client.ByNamespace:
			k.name = c.workload.Value().Namespace
		case client.ByWorkload:
			k.workload = c.workload
		case client.ByCause:
			k.name = string(c.traits.Value().cause)
		case client.ByReason:
			k.name = string(c.traits.Value().reason)
		}
		g := byKey[k]
		if g == nil {
			if g = (&group{name: k.name}); by == client.ByWorkload {
				g.workload = c.workload.Value()
				g.name = g.workload.Path()
			}
			byKey[k], groups = g, append(groups, g)
		}
		g.members, g.crashes = append(g.members, c), g.crashes+int(c.crashes)
	}
	slices.SortFunc(groups, func(a, b *group) int {
		if worse := cmp.Or(len(b.members)-len(a.members), b.crashes-a.crashes); worse != 0 {
			return worse
		}
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.workload.Cluster, b.workload.Cluster), cmp.Compare(a.workload.Kind, b.workload.Kind))
	})
	return groups
}

func describe(groups []*group, limit int) []client.ReportGroup {
	described := make([]client.ReportGroup, min(len(groups), limit))
	for i := range described {
		g := groups[i]
		if described[i] = (client.ReportGroup{Name: g.name, ReportFigures: figuresOf(g.members)}); g.workload != (client.WorkloadName{}) {
			described[i].Workload = &g.workload
		}
	}
	return described
}

func figuresOf(members []counted) client.ReportFigures {
	f := client.ReportFigures{Incidents: len(members)}
	var toAcknowledge, toRecover []int
	for _, c := range members {
		f.Crashes += int(c.crashes)
		f.PagesSaved += int(c.pagesSaved)
		if c.critical {
			f.Critical++
		}
		if c.open {
			f.Open++
		}
		if c.acked != 0 {
			toAcknowledge = append(toAcknowledge, c.acked.since(c.opened))
		}
		if c.traits.Value().resolution == event.Recovered {
			toRecover = append(toRecover, c.resolved.since(c.began))
		}
	}
	f.Acknowledged, f.TimeToAcknowledge = len(toAcknowledge), durationsOf(toAcknowledge)
	f.Recovered, f.TimeToRecover = len(toRecover), durationsOf(toRecover)
	return f
}

func durationsOf(all []int) *client.Durations {
	n := len(all)
	if n == 0 {
		return nil
	}
	slices.Sort(all)
	sum := 0
	for _, one := range all {
		sum += one
	}
	return &client.Durations{MedianSeconds: (all[(n-1)/2] + all[n/2]) / 2, MeanSeconds: sum / n, P90Seconds: all[(9*n+9)/10-1]}
}
