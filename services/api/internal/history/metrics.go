package history

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const (
	// The first maxOwnCauses causes from users' rules get a label; the rest share otherCause.
	maxOwnCauses = 20
	otherCause   = "Other"
)

var openIncidents = prometheus.NewDesc("crashfeed_api_open_incidents",
	"Open incidents, by main cause and severity. Every replica reports the same.", []string{"cause", "severity"}, nil)

type metrics struct {
	crashes   *prometheus.CounterVec
	skipped   prometheus.Counter
	countOpen func(count func(event.Cause, event.Severity))

	mu     sync.Mutex
	causes map[event.Cause]bool
}

func newMetrics(registry prometheus.Registerer, countOpen func(func(event.Cause, event.Severity))) *metrics {
	m := &metrics{
		crashes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "crashfeed_api_crashes_total", Help: "Crashes published while this replica ran, by cause.",
		}, []string{"cause"}),
		skipped: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "crashfeed_api_skipped_events_total", Help: "Messages on the events stream that could not be read.",
		}),
		countOpen: countOpen,
		causes:    map[event.Cause]bool{},
	}
	for _, cause := range event.Causes() {
		m.causes[cause] = true
		m.crashes.WithLabelValues(string(cause))
	}
	registry.MustRegister(m.crashes, m.skipped, m)
	return m
}

func (m *metrics) label(cause event.Cause) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.causes[cause] && len(m.causes) >= len(event.Causes())+maxOwnCauses {
		return otherCause
	}
	m.causes[cause] = true
	return string(cause)
}

func (m *metrics) countCrash(cause event.Cause) { m.crashes.WithLabelValues(m.label(cause)).Inc() }

func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- openIncidents }

func (m *metrics) Collect(samples chan<- prometheus.Metric) {
	type series struct {
		cause    string
		severity event.Severity
	}
	counts := map[series]float64{}
	for _, cause := range event.Causes() {
		for _, severity := range []event.Severity{event.Info, event.Warning, event.Critical} {
			counts[series{string(cause), severity}] = 0
		}
	}
	m.countOpen(func(cause event.Cause, severity event.Severity) {
		if severity.Rank() == 0 {
			severity = event.Info
		}
		counts[series{m.label(cause), severity}]++
	})
	for s, count := range counts {
		samples <- prometheus.MustNewConstMetric(openIncidents, prometheus.GaugeValue, count, s.cause, string(s.severity))
	}
}
