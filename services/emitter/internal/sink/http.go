package sink

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// idleConnections keeps a connection for each of a storm's concurrent sends.
	idleConnections = 128
	idleTimeout     = 90 * time.Second
	maxReplyBytes   = 256 << 10
	maxRetryAfter   = time.Hour
	// editTime is how long news waits for edits of earlier messages that it can do without.
	editTime = 5 * time.Second
)

type poster struct{ client *http.Client }

func (s *setup) poster() poster {
	return poster{&http.Client{
		// A redirect would turn the POST into a GET, or take the credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			// A dial outlives the request that began it, so it needs a bound of its own.
			Proxy: s.proxy(), DialContext: (&net.Dialer{Timeout: maxWait}).DialContext,
			TLSClientConfig: s.tlsConfig(), TLSHandshakeTimeout: maxWait,
			MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: idleTimeout,
			// Without pings, every retry would go down the same dead HTTP/2 connection.
			ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: cmp.Or(s.Timeout, defaultTimeout)},
		},
	}}
}

// request is one call of a service.
type request struct {
	// method is empty for POST.
	method string
	to     *url.URL
	header http.Header
	wait   time.Duration
}

// send returns the reply's body, even with the *Error that any status but 2xx gives.
func (p poster) send(ctx context.Context, r request, body []byte) ([]byte, error) {
	var written atomic.Bool
	trace := &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) { written.Store(info.Err == nil) }}
	bounded, cancel := context.WithTimeout(httptrace.WithClientTrace(ctx, trace), r.wait)
	defer cancel()
	out, err := http.NewRequestWithContext(bounded, cmp.Or(r.method, http.MethodPost), r.to.String(), bytes.NewReader(body))
	if err != nil {
		return nil, permanent("%v", withoutURL(err))
	}
	out.Header.Set("User-Agent", "crashfeed")
	out.Header.Set("Content-Type", "application/json")
	maps.Copy(out.Header, r.header)
	if host := r.header.Get("Host"); host != "" {
		out.Host = host
	}
	response, err := p.client.Do(out)
	switch {
	case err == nil:
	case bounded.Err() == nil || ctx.Err() != nil:
		return nil, withoutURL(err)
	case written.Load():
		return nil, noAnswer(r.wait)
	default:
		return nil, fmt.Errorf("could not reach the service within the timeout of %s", r.wait)
	}
	defer response.Body.Close()
	// The status alone decides: failing for a reply that broke off would repeat what was delivered.
	reply, _ := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode/100 == 2 {
		return reply, nil
	}
	return reply, statusFailure(response.StatusCode, response.Header, string(bytes.TrimSpace(reply)))
}

// statusFailure judges an answer whose status is not 2xx.
func statusFailure(status int, header http.Header, detail string) *Error {
	transient := status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status == http.StatusTooEarly
	return &Error{
		Reason:     strings.TrimSuffix(fmt.Sprintf("HTTP %d %s: %s", status, http.StatusText(status), detail), ": "),
		Permanent:  !transient,
		RetryAfter: parseRetryAfter(header.Get("Retry-After")),
		status:     status, badCredentials: slices.Contains(badCredentialStatuses, status),
	}
}

// Where the URL holds the secret, an old one is not found.
var badCredentialStatuses = []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusProxyAuthRequired}

func (p poster) sendJSON(ctx context.Context, r request, payload any) ([]byte, error) {
	body, err := json.Marshal(payload)
	if err != nil {
		return nil, permanent("encode the request: %v", err)
	}
	return p.send(ctx, r, body)
}

// ownServerFailure is for receivers that their users run. An ingress answers 404 while one is being deployed, and
// one that is busy with the same thing answers 409.
func ownServerFailure(err error) error {
	if failure := failureOf(err); failure.status == http.StatusNotFound || failure.status == http.StatusConflict {
		failure.Permanent = false
	}
	return err
}

// blameChannel marks a refusal as being about the channel.
func blameChannel(failure *Error) {
	failure.BadChannel, failure.badCredentials = true, false
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

func parseRetryAfter(header string) time.Duration {
	if at, err := http.ParseTime(header); err == nil {
		return waitOf(time.Until(at).Seconds())
	}
	seconds, _ := strconv.ParseFloat(header, 64)
	return waitOf(seconds)
}

func waitOf(seconds float64) time.Duration {
	if seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}

// withWait gives a failure the wait that the service named in its reply. That replaces the header's, which Discord
// has been known to give in milliseconds.
func withWait(err error, seconds float64) error {
	if wait := waitOf(seconds); wait > 0 {
		failureOf(err).RetryAfter = wait
	}
	return err
}

func withQuery(u *url.URL, key, value string) *url.URL {
	changed, query := *u, u.Query()
	query.Set(key, value)
	changed.RawQuery = query.Encode()
	return &changed
}

// withPath appends an API's path to a base URL, unless the user wrote it already.
func withPath(base *url.URL, path string) *url.URL {
	if strings.HasSuffix(strings.TrimSuffix(base.Path, "/"), path) {
		return base
	}
	return base.JoinPath(path)
}

// jsonSize is the size of a text as a JSON string.
func jsonSize(s string) int {
	b, _ := json.Marshal(s)
	return len(b)
}
