package watcher

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/failpoint"
)

const (
	// maxClockError is how far the machine's clock may be from the API server's and still be used.
	maxClockError = 20 * time.Second
	// leastStep is the smallest change of the machine's clock that is followed.
	leastStep = 2 * time.Second
	// askTimeEvery paces the questions to the API server while there is a doubt.
	askTimeEvery   = time.Minute
	askTimeTimeout = 3 * time.Second
)

// clock dates snapshots. It runs at the monotonic clock's pace, and jumps only by step, which the classifier is told of.
//
// It is set by the machine's clock, unless the API server itself says that this is wrong. A Date header is only a
// reason to ask: any proxy on the way may have written it.
type clock struct {
	machine func() time.Time
	// start holds a monotonic reading. The clock reads base, and all steps, and the time that has passed since.
	start, base time.Time
	steps       atomic.Int64
	doubted     atomic.Bool

	// skew is how far it was ahead of the machine's after the last correction. Only correction uses these two.
	skew  time.Duration
	asked time.Time
}

func newClock(machine func() time.Time) *clock {
	return &clock{machine: machine, start: time.Now(), base: machine().Round(0)}
}

func (c *clock) now() time.Time {
	return c.base.Add(time.Since(c.start) + time.Duration(c.steps.Load()))
}

func (c *clock) step(by time.Duration) { c.steps.Add(int64(by)) }

// correction returns the step that the caller must make, and how wrong the machine's clock is then taken to be.
func (c *clock) correction(serverTime func() (time.Time, error)) (by, skew time.Duration) {
	wasSet := (c.now().Sub(c.machine().Round(0)) - c.skew).Abs() > leastStep
	if !wasSet && (time.Since(c.asked) < askTimeEvery || c.skew == 0 && !c.doubted.Load()) {
		return 0, c.skew
	}
	c.asked = time.Now()
	server, err := serverTime()
	c.doubted.Store(false)
	own, machine := c.now(), c.machine().Round(0)
	right := server
	switch {
	case err != nil && wasSet, err == nil && machine.Sub(server).Abs() <= maxClockError:
		right = machine
	case err != nil && c.skew == 0:
		return 0, 0
	case err != nil, own.Sub(server).Abs() <= maxClockError:
		right = own
	}
	if c.skew, by = right.Sub(machine), right.Sub(own); by.Abs() <= leastStep/2 {
		by = 0
	}
	return by, c.skew
}

// checkClock is to be called regularly, by one goroutine at a time.
func (c *cluster) checkClock(ctx context.Context) {
	by, skew := c.clock.correction(func() (time.Time, error) {
		ctx, cancel := context.WithTimeout(ctx, askTimeTimeout)
		defer cancel()
		return c.client.ServerTime(ctx)
	})
	switch {
	case by == 0:
		return
	case skew != 0:
		c.env.Log.Warn("this machine's clock differs from the API server's, which is used instead", "ahead", -skew.Round(time.Second))
	default:
		c.env.Log.Info("following a step of this machine's clock", "by", by.Round(time.Second))
	}
	c.sender.StepClock(by, func() { c.clock.step(by) })
}

// dateReader casts doubt on a clock that the Date header of an answer disagrees with.
type dateReader struct {
	next  http.RoundTripper
	clock *clock
}

func (d dateReader) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := d.clock.now()
	response, err := d.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	date, err := http.ParseTime(response.Header.Get("Date"))
	if err == nil && (sent.Sub(date) > maxClockError || date.Sub(d.clock.now()) > maxClockError) {
		d.clock.doubted.Store(true)
	}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the transport below.
func (d dateReader) WrappedRoundTripper() http.RoundTripper { return d.next }

func machineTime() time.Time {
	const chaosSkew = 10 * time.Minute
	switch {
	case failpoint.On("clock-ahead"):
		return time.Now().Add(chaosSkew)
	case failpoint.On("clock-behind"):
		return time.Now().Add(-chaosSkew)
	}
	return time.Now()
}
