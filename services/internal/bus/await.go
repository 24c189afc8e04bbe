package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"
)

// await repeats try until it succeeds, returns a refusal, or ctx ends.
func (b *Bus) await(ctx context.Context, what string, try func() error) error {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 50*time.Millisecond, time.Second
	warn := rate.Sometimes{Interval: 30 * time.Second}
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			last = err
			warn.Do(func() { b.log.Warn("waiting for "+what, "error", err) })
		}))
	if err != nil && last != nil && ctx.Err() != nil {
		return fmt.Errorf("%w (%w)", last, ctx.Err())
	}
	return err
}

// refusal is an error that waiting cannot mend.
func refusal(format string, args ...any) error {
	return backoff.Permanent(fmt.Errorf(format, args...))
}
