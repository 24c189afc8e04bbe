package deliver

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
)

// Metrics outlive a Service, since a name can be registered only once.
type Metrics struct {
	outcomes *prometheus.CounterVec
	sends    *prometheus.CounterVec
	duration *prometheus.HistogramVec
	sockets  *prometheus.GaugeVec
	clicks   *prometheus.CounterVec
}

// NewMetrics registers the metrics of delivery.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	with := promauto.With(registerer)
	return &Metrics{
		outcomes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "crashfeed_emitter_deliveries_total", Help: "What sinks did with events.",
		}, []string{"sink", "outcome"}),
		sends: with.NewCounterVec(prometheus.CounterOpts{
			Name: "crashfeed_emitter_sends_total", Help: "Attempts to send a message, by result: ok, failed or refused for good.",
		}, []string{"sink", "result"}),
		duration: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "crashfeed_emitter_send_duration_seconds", Help: "How long an attempt to send took.",
			Buckets: []float64{.005, .025, .1, .5, 2, 10},
		}, []string{"sink"}),
		sockets: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "crashfeed_emitter_slack_connected", Help: "1 while this replica hears the buttons of a Slack app, under the first sink that has its appToken.",
		}, []string{"sink"}),
		clicks: with.NewCounterVec(prometheus.CounterOpts{
			Name: "crashfeed_emitter_slack_clicks_total", Help: "Clicks on Slack's buttons, by result: stored, refused or failed.",
		}, []string{"sink", "result"}),
	}
}

func (m *Metrics) add(name string) {
	for _, outcome := range []client.Outcome{
		client.Delivered, client.Digested, client.Folded, client.Retrying, client.Held, client.Silenced, client.Unrouted, client.Skipped, client.Dead,
	} {
		m.outcomes.WithLabelValues(name, string(outcome))
	}
	for _, result := range []string{"ok", "failed", "refused"} {
		m.sends.WithLabelValues(name, result)
	}
	m.duration.WithLabelValues(name)
}

func (m *Metrics) remove(name string) {
	labels := prometheus.Labels{"sink": name}
	m.outcomes.DeletePartialMatch(labels)
	m.sends.DeletePartialMatch(labels)
	m.clicks.DeletePartialMatch(labels)
	m.duration.DeletePartialMatch(labels)
}

func (m *Metrics) sent(name string, took time.Duration, err error) {
	result := "ok"
	if sink.IsPermanent(err) {
		result = "refused"
	} else if err != nil {
		result = "failed"
	}
	m.sends.WithLabelValues(name, result).Inc()
	m.duration.WithLabelValues(name).Observe(took.Seconds())
}
