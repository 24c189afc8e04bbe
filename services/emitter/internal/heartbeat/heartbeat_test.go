package heartbeat

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

func TestPingsNeedEveryPartitionAndDelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pings atomic.Int32
		var stuck atomic.Bool
		h := New(2, func() error {
			if stuck.Load() {
				return errors.New("stuck")
			}
			return nil
		}, slog.New(slog.DiscardHandler), nil)
		h.client.Transport = transport(func(*http.Request) (*http.Response, error) {
			pings.Add(1)
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})
		go h.Run(t.Context(), func() (string, error) { return "http://127.0.0.1/ping", nil }, time.Minute)
		pingsInFiveMinutes := func(partitions ...int) int32 {
			for range 60 {
				for _, p := range partitions {
					h.Pulse(bus.Pulse{Partition: p})
				}
				time.Sleep(5 * time.Second)
			}
			synctest.Wait()
			return pings.Swap(0)
		}
		if n := pingsInFiveMinutes(0); n != 0 {
			t.Errorf("%d pings with a silent partition", n)
		}
		if n := pingsInFiveMinutes(0, 1); n != 5 {
			t.Errorf("%d pings while all is well", n)
		}
		stuck.Store(true)
		if n := pingsInFiveMinutes(0, 1); n != 0 {
			t.Errorf("%d pings while delivery is stuck", n)
		}
	})
}

func TestAFailedPingKeepsTheURLToItself(t *testing.T) {
	h := New(1, nil, nil, nil)
	for _, failure := range []error{context.DeadlineExceeded, errors.New("redirect to /hunter2")} {
		h.client.Transport = transport(func(*http.Request) (*http.Response, error) { return nil, failure })
		if err := h.ping(t.Context(), func() (string, error) { return "http://127.0.0.1/hunter2", nil }); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}
