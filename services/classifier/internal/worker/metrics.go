package worker

import (
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Metrics are the classifier's.
type Metrics struct {
	// Owned is the number of partitions that this replica works.
	Owned prometheus.Gauge

	snapshots, reloads, rebuilds, resyncs prometheus.Counter
	republished, unsendable               prometheus.Counter
	events                                *prometheus.CounterVec
	commitSeconds                         prometheus.Histogram
	lag, lagSeconds                       *prometheus.GaugeVec
}

// NewMetrics registers them.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	const prefix = "crashfeed_classifier_"
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	perPartition := func(name, help string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{"partition"})
	}
	m := &Metrics{
		Owned:       with.NewGauge(prometheus.GaugeOpts{Name: prefix + "partitions_owned", Help: "Partitions that this replica works."}),
		snapshots:   counter("snapshots_total", "Snapshots read."),
		reloads:     counter("reloads_total", "Times that a partition was loaded again after a failure or a lost race."),
		rebuilds:    counter("rebuilds_total", "Times that a partition's memory was rebuilt from NATS."),
		resyncs:     counter("resync_requests_total", "Requests to a watcher for a full list."),
		republished: counter("republished_total", "Events that were published again because NATS had lost them."),
		unsendable:  counter("unsendable_total", "Times that NATS took an event at no size."),
		events:      with.NewCounterVec(prometheus.CounterOpts{Name: prefix + "events_total", Help: "Events published."}, []string{"kind"}),
		commitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "commit_seconds", Help: "Time to save one batch.", Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9),
		}),
		lag:        perPartition("lag_snapshots", "Snapshots that wait in the stream."),
		lagSeconds: perPartition("lag_seconds", "How long the last snapshot had waited, or 0 when none waits now."),
	}
	for _, kind := range []event.Type{event.TypeCrash, event.TypeOpened, event.TypeUpdated, event.TypeResolved} {
		m.events.WithLabelValues(kind.Kind())
	}
	return m
}

// progress records a batch by its size and its last message.
func (m *Metrics) progress(partition, size int, last *jetstream.MsgMetadata) {
	label, waited := strconv.Itoa(partition), 0.0
	if last.NumPending > 0 {
		waited = max(time.Since(last.Timestamp).Seconds(), 0)
	}
	m.snapshots.Add(float64(size))
	m.lag.WithLabelValues(label).Set(float64(last.NumPending))
	m.lagSeconds.WithLabelValues(label).Set(waited)
}

func (m *Metrics) release(partition int) {
	m.lag.DeleteLabelValues(strconv.Itoa(partition))
	m.lagSeconds.DeleteLabelValues(strconv.Itoa(partition))
}
