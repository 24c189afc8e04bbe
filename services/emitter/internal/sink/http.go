package sink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// idleConnections keeps a connection for each of a storm's concurrent sends.
	idleConnections = 128
	idleTimeout     = 90 * time.Second
	maxReplyBytes   = 256 << 10
	maxRetryAfter   = time.Hour
)

type poster struct{ client *http.Client }

func (s *setup) poster() poster {
	return poster{&http.Client{
		Timeout: s.timeout(),
		// A redirect would turn the POST into a GET, or take the credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: s.proxy(), TLSClientConfig: s.tlsConfig(), TLSHandshakeTimeout: s.timeout(),
			MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: idleTimeout,
			// Without pings, every retry would go down the same dead HTTP/2 connection.
			ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: s.timeout()},
		},
	}}
}

// post returns the reply's body, even with the *Error that any status but 2xx gives.
func (p poster) post(ctx context.Context, to *url.URL, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return nil, permanent("%v", withoutURL(err))
	}
	request.Header.Set("User-Agent", "crashfeed")
	request.Header.Set("Content-Type", "application/json")
	maps.Copy(request.Header, header)
	if host := header.Get("Host"); host != "" {
		request.Host = host
	}
	response, err := p.client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer response.Body.Close()
	// The status is the verdict: failing for a reply that broke off would repeat what was delivered.
	reply, _ := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	status := response.StatusCode
	if status/100 == 2 {
		return reply, nil
	}
	transient := status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status == http.StatusTooEarly
	return reply, &Error{
		Reason:     strings.TrimSuffix(fmt.Sprintf("HTTP %d %s: %s", status, http.StatusText(status), bytes.TrimSpace(reply)), ": "),
		Permanent:  !transient,
		RetryAfter: parseRetryAfter(response.Header.Get("Retry-After")),
	}
}

func (p poster) postJSON(ctx context.Context, to *url.URL, header http.Header, payload any) ([]byte, error) {
	body, err := json.Marshal(payload)
	if err != nil {
		return nil, permanent("encode the request: %v", err)
	}
	return p.post(ctx, to, header, body)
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

// withWait adds to a failure the wait that the service named in its reply.
func withWait(err error, seconds float64) error {
	if failure, ok := errors.AsType[*Error](err); ok {
		failure.RetryAfter = max(failure.RetryAfter, waitOf(seconds))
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
