package watcher

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
	"github.com/crashfeed/crashfeed/services/watcher/internal/publish"
	"github.com/crashfeed/crashfeed/services/watcher/internal/sender"
)

// labelled names the cluster and the source in each series, so that an alert can say which one is blind.
func labelled(registry prometheus.Registerer, snd *sender.Sender) promauto.Factory {
	return promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"cluster": snd.Cluster, "source": snd.Source}, registry))
}

func measureSender(registry prometheus.Registerer, snd *sender.Sender) {
	with := labelled(registry, snd)
	snd.Metrics = publish.Metrics{
		Published: with.NewCounter(prometheus.CounterOpts{
			Name: "crashfeed_watcher_snapshots_total", Help: "Snapshots that NATS acknowledged."}),
		Merged: with.NewCounter(prometheus.CounterOpts{
			Name: "crashfeed_watcher_snapshots_merged_total", Help: "Snapshots that a full buffer merged into a later list."}),
		Shrunk: with.NewCounter(prometheus.CounterOpts{
			Name: "crashfeed_watcher_snapshots_shrunk_total", Help: "Snapshots that were too large for NATS, and were sent with less detail."}),
		Failures: with.NewCounter(prometheus.CounterOpts{
			Name: "crashfeed_watcher_publish_failures_total", Help: "Batches of snapshots that failed."}),
		Buffered: with.NewGauge(prometheus.GaugeOpts{
			Name: "crashfeed_watcher_snapshots_buffered", Help: "Snapshots that wait for NATS."}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "crashfeed_watcher_leader", Help: "1 while this replica publishes."}, func() float64 {
		if leading, _ := snd.Leading(); leading {
			return 1
		}
		return 0
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "crashfeed_watcher_pods", Help: "Pods that are being followed."}, func() (pods float64) {
		snd.Do(func(b *kubecache.Builder, _ time.Time) { pods = float64(b.Pods()) })
		return pods
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "crashfeed_watcher_alive_timestamp_seconds", Help: "When the pod watch last proved alive.",
	}, func() float64 {
		// By this machine's clock, which the origin's may not follow.
		return float64(max(time.Now().Add(-snd.SinceAlive()).Unix(), 0))
	})
}

func measureCluster(registry prometheus.Registerer, c *cluster) {
	with := labelled(registry, c.sender)
	c.logs.Requests = with.NewCounterVec(prometheus.CounterOpts{
		Name: "crashfeed_watcher_log_requests_total", Help: "Log tails that were wanted, by outcome."}, []string{"outcome"})
	for _, outcome := range logtail.Outcomes {
		c.logs.Requests.WithLabelValues(outcome)
	}
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "crashfeed_watcher_lists_total", Help: "Lists read from the API server, at start and after a watch expired.",
	}, func() (lists float64) {
		for _, w := range c.watches {
			lists += float64(w.State().Lists)
		}
		return lists
	})
}
