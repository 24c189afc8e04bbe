package sink

import (
	"errors"
	"fmt"
	"time"
)

// Error is a failed send.
type Error struct {
	Reason string
	// Permanent is true for a refusal that no retry will change.
	Permanent bool
	// RetryAfter, unless zero, is how long the service asked to be left alone.
	RetryAfter time.Duration
	// TimedOut is true when the service had the notice and gave no answer in time, so that it may have arrived.
	TimedOut bool
	// BadChannel is true for a permanent refusal that is about the channel, so that another one may take the notice.
	BadChannel bool
}

func (e *Error) Error() string { return e.Reason }

// IsPermanent reports whether retrying is pointless.
func IsPermanent(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Permanent
}

// RetryAfter is how long the service asked us to wait, or zero if it did not say.
func RetryAfter(err error) time.Duration {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.RetryAfter
	}
	return 0
}

func permanent(format string, args ...any) *Error {
	return &Error{Reason: fmt.Sprintf(format, args...), Permanent: true}
}
