// Package await holds the project's ways to wait and to try again. Each ends when its context does.
package await

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"
)

// Sleep waits for d. It returns false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Every calls do at once, and again after each pause, until ctx ends.
func Every(ctx context.Context, pause time.Duration, do func()) {
	for running := ctx.Err() == nil; running; running = Sleep(ctx, pause) {
		do()
	}
}

// Retry repeats try until it succeeds, returns a Refusal, or ctx ends. The pauses grow from 50 ms to about longest.
// If ctx ends first, the error wraps both the last failure and ctx's error.
func Retry(ctx context.Context, longest time.Duration, try func() error) error {
	return retry(ctx, longest, try, func(error) {})
}

// Success is Retry for a server that may not have started yet. Now and then it logs what it waits for.
func Success(ctx context.Context, log *slog.Logger, what string, try func() error) error {
	warn := rate.Sometimes{Interval: 30 * time.Second}
	return retry(ctx, time.Second, try, func(err error) {
		warn.Do(func() { log.Warn("waiting for "+what, "error", err) })
	})
}

func retry(ctx context.Context, longest time.Duration, try func() error, failed func(error)) error {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = min(50*time.Millisecond, longest), longest
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			last = err
			failed(err)
		}))
	if err != nil && last != nil && ctx.Err() != nil {
		return fmt.Errorf("%w (%w)", last, ctx.Err())
	}
	return err
}

// Refusal returns an error that waiting cannot mend.
func Refusal(format string, args ...any) error {
	return backoff.Permanent(fmt.Errorf(format, args...))
}
