package summary

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

func TestAReportCountsWhatOpenedInItsPeriod(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for n, lasted := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute, 13 * time.Minute} {
		inc := incident(fmt.Sprint("cart", n), "shop", "cart", time.Duration(n+1)*day)
		inc.Labels = map[string]string{"team": "web"}
		r.publish(ended(inc, event.Recovered, lasted))
	}
	stuck := incident("stuck", "data", "db", day)
	stuck.Cause, stuck.Severity, stuck.CrashCount, stuck.Diagnosis = event.OOMKilled, event.Critical, 9, &event.Diagnosis{Reason: event.MemoryLimitTooLow}
	// A forgotten cluster's incidents end as deleted, which is no recovery.
	r.publish(stuck, ended(incident("gone", "shop", "web", day), event.Deleted, time.Hour), incident("before", "shop", "old", 31*day))
	on := r.start(true)
	month := func(by client.ReportBy) Query {
		q := everything(by)
		q.Since = start.Add(-30 * day)
		return q
	}
	equal(t, "total", on.report(month(client.ByTeam)).Total, client.ReportFigures{
		Incidents: 6, Critical: 1, Open: 1, Recovered: 4, Crashes: 14, TimeToRecover: &client.Durations{MedianSeconds: 180, MeanSeconds: 300, P90Seconds: 780},
	})
	for by, want := range map[client.ReportBy][]string{
		client.ByTeam: {"web 4", " 2"}, client.ByNamespace: {"shop 5", "data 1"}, client.ByWorkload: {"shop/cart 4", "data/db 1", "shop/web 1"},
		client.ByCause: {"AbnormalExit 5", "OOMKilled 1"}, client.ByReason: {" 5", "MemoryLimitTooLow 1"},
	} {
		found := on.report(month(by))
		equal(t, "by "+string(by), counts(found.Groups), want)
		equal(t, "noisiest", counts(found.Noisiest), []string{"shop/cart 4", "data/db 1", "shop/web 1"})
	}

	earlier, later := month(client.ByWorkload), month(client.ByWorkload)
	earlier.Until, later.Since, later.Limit = start.Add(-2*day), start.Add(-2*day), 1
	found := on.report(later)
	equal(t, "earlier, later, omitted", []int{on.report(earlier).Total.Incidents, found.Total.Incidents, found.OmittedGroups}, []int{2, 4, 2})
}

func TestTheSameBugIsKnownAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	with := func(fingerprint string, cause event.Cause, inc *event.Incident) *event.Incident {
		inc.Evidence.Fingerprint, inc.Cause = fingerprint, cause
		return inc
	}
	first := with("nil", event.AbnormalExit, incident("first", "shop", "cart", 9*day))
	second := with("nil", event.AbnormalExit, incident("second", "billing", "ledger", 5*day))
	moved := *second
	moved.Version, moved.Evidence.Fingerprint = 2, "other"
	now := with("nil", event.AbnormalExit, incident("now", "shop", "cart", time.Hour))
	killed := with("ready", event.OOMKilled, incident("killed", "data", "db", 3*day))
	r.publish(ended(first, event.Recovered, 12*time.Minute), second, ended(&moved, event.Deleted, time.Minute), now,
		with("nil", event.AbnormalExit, incident("meanwhile", "shop", "web", 2*time.Hour)),
		ended(killed, event.Recovered, time.Minute), ended(with("ready", event.OOMKilled, incident("unrelated", "data", "cache", 2*day)), event.Recovered, time.Minute))
	on := r.start(true)
	bugs := on.report(everything(client.ByTeam)).Recurring
	if len(bugs) != 1 || bugs[0].Fingerprint != "nil" || bugs[0].Incidents != 4 || bugs[0].Workloads != 3 || bugs[0].Last.ID != "now" || !bugs[0].FirstSeen.Equal(first.OpenedAt) {
		t.Errorf("recurring: %+v", bugs)
	}

	seen := func(inc *event.Incident, hidden string) string {
		if before := on.SeenBefore(t.Context(), inc, func(w client.WorkloadName) bool { return w.Namespace != hidden }); before != nil {
			return before.Summary
		}
		return ""
	}
	date := func(inc *event.Incident) string { return inc.OpenedAt.Format(time.DateOnly) }
	equal(t, "all", seen(now, ""), "The same bug was seen 2 times before, last on "+date(second)+" in billing/ledger. That incident ended as deleted after 60s.")
	equal(t, "a part", seen(now, "billing"), "The same bug was seen once before, on "+date(first)+". That incident recovered after 12m.")
	equal(t, "the first", seen(first, ""), "")
	equal(t, "killed again", seen(with("ready", event.OOMKilled, incident("again", "data", "db", 0)), ""),
		"The same bug was seen once before, on "+date(killed)+". That incident recovered after 60s.")
	equal(t, "killed at the same line", seen(with("ready", event.OOMKilled, incident("else", "data", "queue", 0)), ""), "")
}

// BenchmarkReport has 100,000 incidents of 5,000 workloads and 10,000 bugs go through the stream of events and the writer.
func BenchmarkReport(b *testing.B) {
	const incidents = 100_000
	r := newRig(b)
	var inc *event.Incident
	for n := range incidents {
		workload := n * 7919 % 5000
		inc = incident(fmt.Sprintf("%016x", n*2654435761), fmt.Sprint("namespace-", workload%200), fmt.Sprint("workload-", workload), day+time.Duration(n)*time.Minute)
		inc.Labels, inc.Evidence.Fingerprint = map[string]string{"team": fmt.Sprint("team-", workload%40)}, fmt.Sprintf("%012x", n%10_000)
		inc.Diagnosis = &event.Diagnosis{Reason: event.Reasons()[n%7]}
		r.publish(ended(inc, event.Recovered, time.Duration(n%3000)*time.Second))
	}
	began := time.Now()
	filling := r.start(true)
	equal(b, "incidents", filling.total().Incidents, incidents)
	filled := time.Since(began)
	filling.stop()

	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	began = time.Now()
	on := r.start(true)
	on.total()
	loaded := time.Since(began)
	for _, by := range client.ReportGroupings() {
		b.Run("by "+string(by), func(b *testing.B) {
			for b.Loop() {
				equal(b, "incidents", on.report(everything(by)).Total.Incidents, incidents)
			}
		})
	}
	b.Run("seen before", func(b *testing.B) {
		inc.OpenedAt = start
		for b.Loop() {
			equal(b, "count", on.SeenBefore(b.Context(), inc, everything("").Workloads).Count, 9)
		}
	})
	on.stop()
	filling.rows = nil
	size, withBoth := r.stream(bus.HistoryStream).CachedInfo().State.Bytes, heap()
	on.rows = nil
	withStream := heap()
	check(b, r.bus.JS.DeleteStream(b.Context(), bus.HistoryStream))
	b.Logf("filled in %s and loaded in %s; a summary takes %d bytes in the api's heap, %d in that of NATS, and %d on the stream",
		filled, loaded, (withBoth-withStream)/incidents, (withStream-heap())/incidents, size/incidents)
}
