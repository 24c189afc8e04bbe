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

	// badCredentials is true when the service refused a secret, which may be in the middle of a rotation.
	badCredentials bool
	// status is the HTTP status, if an answer came.
	status int
}

func (e *Error) Error() string { return e.Reason }

// IsPermanent reports whether retrying is pointless.
func IsPermanent(err error) bool { return failureOf(err).Permanent }

// RetryAfter is how long the service asked us to wait, or zero if it did not say.
func RetryAfter(err error) time.Duration { return failureOf(err).RetryAfter }

// failureOf returns the *Error in err, for the caller to amend. Any other error gives an empty one.
func failureOf(err error) *Error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure
	}
	return &Error{}
}

// noAnswer is the failure of a request that the service has had in full.
func noAnswer(wait time.Duration) *Error {
	return &Error{Reason: fmt.Sprintf("no answer within %s, so it may have arrived; if the service is this slow, raise the sink's timeout", wait), TimedOut: true}
}

func permanent(format string, args ...any) *Error {
	return &Error{Reason: fmt.Sprintf(format, args...), Permanent: true}
}
