package apiwatch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// longestWait caps a Retry-After. One request in that time burdens no server, and a longer wait would hide crashes.
const longestWait = 30 * time.Second

// unansweredError is a request that got no HTTP answer.
type unansweredError struct{ cause error }

func (e *unansweredError) Unwrap() error { return e.cause }

func (e *unansweredError) Error() string {
	if utilnet.IsProbableEOF(e.cause) {
		return fmt.Sprintf("the API server's address accepts connections and closes them with no answer (%v)", e.cause)
	}
	return e.cause.Error()
}

func unanswered(err error) bool {
	_, is := errors.AsType[*unansweredError](err)
	return is
}

// busyError is an answer that asks for a pause.
type busyError struct {
	cause error
	wait  time.Duration
}

func (e *busyError) Unwrap() error { return e.cause }
func (e *busyError) Error() string { return fmt.Sprintf("the API server is busy: %v", e.cause) }

// retryAfter is zero unless the server asked for a pause.
func retryAfter(err error) time.Duration {
	if busy, is := errors.AsType[*busyError](err); is {
		return busy.wait
	}
	return 0
}

// answer is what client-go hides of a request's outcome: it turns a closed connection into a watch with no events.
type answer struct {
	err  error
	wait time.Duration
}

type answerKey struct{}

// send runs a request that makes no retries of its own, and tells the two kinds of failure above from the rest.
func send(ctx context.Context, request func(context.Context) error) error {
	var got answer
	switch err := request(context.WithValue(ctx, answerKey{}, &got)); {
	case got.err != nil:
		return &unansweredError{got.err}
	case err != nil && got.wait > 0:
		return &busyError{err, got.wait}
	default:
		return err
	}
}

// answerReader fills in the answer of each request that comes from send.
type answerReader struct{ next http.RoundTripper }

func (a answerReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := a.next.RoundTrip(request)
	if got, wanted := request.Context().Value(answerKey{}).(*answer); wanted {
		*got = answer{err: err}
		if err == nil {
			got.wait = pauseAskedBy(response)
		}
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport below.
func (a answerReader) WrappedRoundTripper() http.RoundTripper { return a.next }

func pauseAskedBy(response *http.Response) time.Duration {
	seconds, err := strconv.Atoi(response.Header.Get("Retry-After"))
	if response.StatusCode != http.StatusTooManyRequests && (response.StatusCode != http.StatusServiceUnavailable || err != nil) {
		return 0
	}
	return time.Duration(min(max(seconds, 1), int(longestWait/time.Second))) * time.Second
}
