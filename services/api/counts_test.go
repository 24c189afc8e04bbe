package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
)

// lateCrash is published just now, of a container that ended so long ago.
func (w *world) lateCrash(i *event.Incident, pod string, age time.Duration, missed int) {
	w.publish(event.Event{Type: event.TypeCrash, Time: ago(0), Crash: &event.Crash{
		About: i.About, Pod: pod, Container: "app", IncidentID: i.ID, Severity: i.Severity, FinishedAt: ago(age), MissedRestarts: missed,
	}})
}

func TestStatsCountTheRestartsThatNobodySaw(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cart, web := incident("shop/cart", event.OOMKilled, time.Minute), incident("shop/web", event.OOMKilled, time.Minute)
	w.crash(cart, "cart-1", time.Minute)
	w.lateCrash(cart, "cart-1", time.Second, 10)
	for range 3 {
		w.crash(web, "web-1", time.Minute)
	}
	stats := get[client.Stats](w.start(api.Config{}), "stats?since=1h&buckets=1")
	bucket, worst := stats.Buckets[0], stats.Workloads[0]
	equal(t, "in all", []int{stats.Total, stats.MissedRestarts}, []int{15, 10})
	equal(t, "in the chart", []int{bucket.Crashes, bucket.MissedRestarts, bucket.Causes[event.OOMKilled]}, []int{15, 10, 5})
	equal(t, "in the ranking", []int{worst.Crashes, worst.MissedRestarts}, []int{12, 10})
}

func TestACrashIsDatedWhenItEnded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	job := incident("shop/import", event.AbnormalExit, 0)
	w.lateCrash(job, "old", 20*time.Hour, 0)
	w.open(job)
	w.lateCrash(job, "clock-ahead", -time.Hour, 0)
	r := w.start(api.Config{})

	equal(t, "the last hour", crashPods(r, "since=1h"), []string{"clock-ahead"})
	equal(t, "before that", crashPods(r, "until=1h"), []string{"old"})
	equal(t, "the chart", each(get[client.Stats](r, "stats?since=24h&buckets=2&until="+ago(-time.Minute).Format(time.RFC3339)).Buckets,
		func(b client.Bucket) string { return fmt.Sprint(b.Crashes) }), []string{"1", "1"})
	listed, first := get[client.List[client.Crash]](r, "crashes").Items, get[client.IncidentDetail](r, "incidents/"+job.ID).Timeline[0]
	if !listed[1].Time.Equal(listed[1].FinishedAt) || !listed[0].Time.Before(listed[0].FinishedAt) || !first.At.Equal(listed[1].FinishedAt) {
		t.Errorf("listed at %v and %v, and in the timeline at %v", listed[0].Time, listed[1].Time, first.At)
	}
}
