// Package await waits for a server, so that programs can start in any order.
package await

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"
)

// Success repeats try until it succeeds, returns a Refusal, or ctx ends. Now and then it logs what it waits for.
func Success(ctx context.Context, log *slog.Logger, what string, try func() error) error {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 50*time.Millisecond, time.Second
	warn := rate.Sometimes{Interval: 30 * time.Second}
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			last = err
			warn.Do(func() { log.Warn("waiting for "+what, "error", err) })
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
