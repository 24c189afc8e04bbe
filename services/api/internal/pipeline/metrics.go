package pipeline

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// scrapeWait is how long a scrape waits for a new reading before it makes do with the last.
const scrapeWait = 3 * time.Second

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("crashfeed_api_"+name, help+" Every replica reports the same.", labels, nil)
}

var (
	classifierLagSnapshots = gauge("classifier_lag_snapshots", "Snapshots that wait for the classifier.")
	classifierLagSeconds   = gauge("classifier_lag_seconds", "How long the oldest snapshot has waited for the classifier.")
	sinkLagEvents          = gauge("sink_lag_events", "Events that wait for a sink.", "sink")
	sinkLagSeconds         = gauge("sink_lag_seconds", "How long the oldest event has waited for a sink.", "sink")
	sinkFailing            = gauge("sink_failing", "1 from a send that failed until the next one that works.", "sink")
	subscriberLagEvents    = gauge("subscriber_lag_events", "Events that a durable subscriber has yet to acknowledge.", "subscriber")
	subscriberLagSeconds   = gauge("subscriber_lag_seconds", "How long the oldest event has waited for a durable subscriber.", "subscriber")
	sourceBlind            = gauge("source_blind", "1 while a source's failures may pass unseen.", "cluster", "source")
	problems               = gauge("problems", "Problems in the pipeline's status. There is no series while there is none.", "stage", "reason")
)

// Describe implements prometheus.Collector.
func (*Monitor) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		classifierLagSnapshots, classifierLagSeconds, sinkLagEvents, sinkLagSeconds, sinkFailing,
		subscriberLagEvents, subscriberLagSeconds, sourceBlind, problems,
	} {
		descriptions <- d
	}
}

// Collect implements prometheus.Collector.
func (m *Monitor) Collect(samples chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeWait)
	defer cancel()
	_, _ = m.Status(ctx) // If it is late, the last reading stands.
	status := m.latest.Load()
	if status == nil {
		return
	}
	sample := func(d *prometheus.Desc, value float64, labels ...string) {
		samples <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	if len(status.Partitions) > 0 {
		var pending, oldest float64
		for _, p := range status.Partitions {
			pending, oldest = pending+float64(p.Pending), max(oldest, p.LagSeconds)
		}
		sample(classifierLagSnapshots, pending)
		sample(classifierLagSeconds, oldest)
	}
	for _, sink := range status.Sinks {
		sample(sinkLagEvents, float64(sink.Pending), sink.Name)
		sample(sinkLagSeconds, sink.LagSeconds, sink.Name)
		sample(sinkFailing, oneIf(!sink.FailingSince.IsZero()), sink.Name)
	}
	for _, subscriber := range status.Subscribers {
		sample(subscriberLagEvents, float64(subscriber.Pending), subscriber.Name)
		sample(subscriberLagSeconds, subscriber.LagSeconds, subscriber.Name)
	}
	for _, source := range status.Sources {
		sample(sourceBlind, oneIf(source.Health == client.Blind), source.Cluster, source.Name)
	}
	counts := map[client.Problem]float64{}
	for _, p := range status.Problems {
		counts[client.Problem{Stage: p.Stage, Reason: p.Reason}]++
	}
	for p, count := range counts {
		sample(problems, count, string(p.Stage), string(p.Reason))
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
