package cursor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

// KubernetesEvents is the sink label of the reader that writes Kubernetes Events. No sink can have that name.
const KubernetesEvents = "_kubernetes"

var (
	lagEvents = prometheus.NewDesc("crashfeed_emitter_lag_events",
		"Events in this replica's partitions that are unread or undelivered.", []string{"sink"}, nil)
	lagSeconds = prometheus.NewDesc("crashfeed_emitter_lag_seconds",
		"Age of the oldest event that this replica has read and not delivered.", []string{"sink"}, nil)
	partitionsOwned = prometheus.NewDesc("crashfeed_emitter_partitions_owned",
		"Partitions that this replica reads for a sink.", []string{"sink"}, nil)
)

// Readers knows what a replica is reading, for its readiness and its metrics. The zero value is ready to use.
type Readers struct {
	mu         sync.Mutex
	running    map[*Reader]struct{}
	problems   map[ID]error
	sinks      []string
	unrecorded int
}

// Expect names the sinks whose metrics exist even while this replica owns none of their partitions.
func (rs *Readers) Expect(sinks []string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.sinks = sinks
}

// Keep runs a reader until ctx ends, and again after each failure. Work calls reading once its reader is under way.
func (rs *Readers) Keep(ctx context.Context, s Stream, id ID, work func(ctx context.Context, reading func(*Reader)) error) {
	rs.set(id, nil, errors.New("starting"))
	defer rs.set(id, nil, nil)
	task := s.Task(id.String())
	defer task.End()
	for logged := ""; ctx.Err() == nil; {
		var reader *Reader
		err := work(ctx, func(r *Reader) {
			reader, logged = r, ""
			rs.set(id, r, nil)
			task.Idle()
		})
		rs.mu.Lock()
		delete(rs.running, reader)
		rs.mu.Unlock()
		if err == nil || ctx.Err() != nil {
			continue
		}
		rs.set(id, nil, err)
		// A restart mends neither a server that is away nor a record of a later release, and would stop the other sinks.
		if s.Bus.Connected() != nil || errors.Is(err, record.ErrNewerFormat) {
			task.Block(s.Bus.Diagnose(err))
		} else {
			task.Fail(s.Bus.Diagnose(err))
		}
		if err.Error() != logged {
			logged = err.Error()
			s.Log.Warn("cannot read events; trying again", "reader", id.key(), "error", err)
		}
		await.Sleep(ctx, time.Second)
	}
}

func (rs *Readers) set(id ID, r *Reader, problem error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.running == nil {
		rs.running, rs.problems = map[*Reader]struct{}{}, map[ID]error{}
	}
	if r != nil {
		rs.running[r] = struct{}{}
	}
	if delete(rs.problems, id); problem != nil {
		rs.problems[id] = problem
	}
}

// CannotRecord counts as a problem until the function that it returns is called.
func (rs *Readers) CannotRecord() (over func()) {
	add := func(n int) {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		rs.unrecorded += n
	}
	add(1)
	return func() { add(-1) }
}

// Problem says what keeps this replica from delivering, other than a sink.
func (rs *Readers) Problem() error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.unrecorded > 0 {
		return fmt.Errorf("NATS does not take the record of %d deliveries", rs.unrecorded)
	}
	for id, problem := range rs.problems {
		return fmt.Errorf("%s: %w", id.key(), problem)
	}
	return nil
}

// Describe implements prometheus.Collector.
func (rs *Readers) Describe(descs chan<- *prometheus.Desc) {
	descs <- lagEvents
	descs <- lagSeconds
	descs <- partitionsOwned
}

// Collect implements prometheus.Collector.
func (rs *Readers) Collect(metrics chan<- prometheus.Metric) {
	type total struct{ events, seconds, partitions float64 }
	totals := map[string]total{}
	rs.mu.Lock()
	running := slices.Collect(maps.Keys(rs.running))
	for _, sink := range rs.sinks {
		totals[sink] = total{}
	}
	rs.mu.Unlock()
	for _, r := range running {
		sink := r.id.Sink
		if sink == "" {
			sink = KubernetesEvents
		}
		t := totals[sink]
		events, oldest := r.Lag()
		t.events += float64(events)
		t.partitions += float64(len(r.id.Partitions(r.stream.Bus.Partitions)))
		if !oldest.IsZero() {
			t.seconds = max(t.seconds, time.Since(oldest).Seconds())
		}
		totals[sink] = t
	}
	for sink, t := range totals {
		metrics <- prometheus.MustNewConstMetric(lagEvents, prometheus.GaugeValue, t.events, sink)
		metrics <- prometheus.MustNewConstMetric(lagSeconds, prometheus.GaugeValue, t.seconds, sink)
		metrics <- prometheus.MustNewConstMetric(partitionsOwned, prometheus.GaugeValue, t.partitions, sink)
	}
}
