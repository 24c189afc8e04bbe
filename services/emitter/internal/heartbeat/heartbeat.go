// Package heartbeat pings an outside dead-man switch for as long as the whole pipeline works.
package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

const (
	// fresh is three ticks.
	fresh       = 15 * time.Second
	lookAgain   = time.Second
	tryAgain    = 5 * time.Second
	pingTimeout = 10 * time.Second
)

// Heartbeat knows when each partition last had a pulse.
type Heartbeat struct {
	log        *slog.Logger
	client     *http.Client
	delivering func() error
	pings      *prometheus.CounterVec

	mu     sync.Mutex
	pulses []time.Time
}

// New returns a Heartbeat that pings only while delivering returns nil.
func New(partitions int, delivering func() error, log *slog.Logger, registerer prometheus.Registerer) *Heartbeat {
	h := &Heartbeat{
		log: log, client: &http.Client{Timeout: pingTimeout}, delivering: delivering, pulses: make([]time.Time, partitions),
		pings: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "crashfeed_emitter_heartbeats_total", Help: "Pings of the heartbeat URL, by result: ok or failed.",
		}, []string{"result"}),
	}
	h.pings.WithLabelValues("ok")
	h.pings.WithLabelValues("failed")
	return h
}

// Pulse notes that a tick has crossed the watcher and the classifier.
func (h *Heartbeat) Pulse(p bus.Pulse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pulses[p.Partition] = time.Now()
}

func (h *Heartbeat) problem() error {
	h.mu.Lock()
	silent := slices.IndexFunc(h.pulses, func(at time.Time) bool { return time.Since(at) > fresh })
	h.mu.Unlock()
	if silent >= 0 {
		return fmt.Errorf("no tick has come through partition %d in %s", silent, fresh)
	}
	return h.delivering()
}

// Run pings the URL at that interval until ctx ends. It asks for it each time, as it may come from a file that is renewed.
func (h *Heartbeat) Run(ctx context.Context, address func() (string, error), every time.Duration) {
	for beating := false; ; {
		wait := every
		if problem := h.problem(); problem != nil {
			if beating {
				h.log.Warn("withholding the heartbeat", "reason", problem)
			}
			beating, wait = false, lookAgain
		} else if err := h.ping(ctx, address); err != nil && ctx.Err() == nil {
			h.pings.WithLabelValues("failed").Inc()
			h.log.Warn("the heartbeat failed", "error", err)
			wait = min(every, tryAgain)
		} else if err == nil {
			h.pings.WithLabelValues("ok").Inc()
			beating = true
		}
		if !await.Sleep(ctx, wait) {
			return
		}
	}
}

// ping returns an error without the URL, which is the secret of most such services.
func (h *Heartbeat) ping(ctx context.Context, resolve func() (string, error)) error {
	address, err := resolve()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return errors.New("the URL is not valid")
	}
	request.Header.Set("User-Agent", "crashfeed")
	response, err := h.client.Do(request)
	if err != nil {
		if failure, ok := errors.AsType[*net.OpError](err); ok {
			return failure
		}
		if failure, ok := errors.AsType[*url.Error](err); ok && failure.Timeout() {
			return fmt.Errorf("no answer within %s", pingTimeout)
		}
		return errors.New("the request failed before an answer came; check the URL's certificate and redirects")
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // Only to keep the connection.
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("HTTP %d", response.StatusCode)
	}
	return nil
}
