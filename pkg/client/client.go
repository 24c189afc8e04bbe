// Package client subscribes to crashfeed's events on NATS, and calls its HTTP API.
// It imports neither Kubernetes nor Redis.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	requestTimeout = time.Minute
	maxAnswerSize  = 256 << 20
	maxErrorSize   = 64 << 10
)

// Client calls the HTTP API. It is safe for concurrent use. A refusal is returned as an *Error.
type Client struct {
	root  *url.URL
	token string
	http  *http.Client
}

// Options holds a Client's optional settings.
type Options struct {
	// Token is the api's read or write token.
	Token string
	// Transport replaces http.DefaultTransport, for a private CA, say.
	Transport http.RoundTripper
}

// New returns a client of the api at server, such as "http://127.0.0.1:8080". It makes no request.
func New(server string, options Options) (*Client, error) {
	root, err := url.Parse(server)
	if err != nil || root.Host == "" || root.Scheme != "http" && root.Scheme != "https" {
		return nil, errors.New("want a server URL such as http://127.0.0.1:8080") // The URL may hold a password.
	}
	// A redirect would turn a write into a GET that seems to succeed.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{root: root, token: options.Token, http: &http.Client{Transport: options.Transport, CheckRedirect: stay}}, nil
}

// request is one call. Path is below /api/v1, and already escaped.
type request struct {
	method, path string
	query        url.Values
	body         []byte
	lastEventID  string
}

func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	for name := range r.query {
		if r.query.Get(name) == "" {
			r.query.Del(name)
		}
	}
	location := c.root.JoinPath("api/v1", r.path)
	location.RawQuery = r.query.Encode()
	call, err := http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodGet), location.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	if r.method != "" {
		call.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		call.Header.Set("Authorization", "Bearer "+c.token)
	}
	if r.lastEventID != "" {
		call.Header.Set("Last-Event-ID", r.lastEventID)
	}
	response, err := c.http.Do(call)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer func() { _ = response.Body.Close() }()
	refusal := new(Error)
	if json.NewDecoder(io.LimitReader(response.Body, maxErrorSize)).Decode(refusal) != nil || refusal.Message == "" {
		refusal.Message = fmt.Sprintf("%s answered %s", c.root.Redacted(), response.Status)
	}
	refusal.Status = response.StatusCode
	return nil, refusal
}

// do makes a call whose answer has no body.
func (c *Client) do(ctx context.Context, method, path string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.send(ctx, request{method: method, path: path})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func fetch[T any](ctx context.Context, c *Client, r request) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.send(ctx, r)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := c.expect(response, "application/json"); err != nil {
		return answer, err
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerSize)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("read %s from %s: %w", r.path, c.root.Redacted(), err)
	}
	return answer, nil
}

// expect catches a server that is not the api, such as a proxy's login page.
func (c *Client) expect(response *http.Response, mediaType string) error {
	if got := response.Header.Get("Content-Type"); !strings.HasPrefix(got, mediaType) {
		message := fmt.Sprintf("%s answered with %q, not %s: is it crashfeed's api?", c.root.Redacted(), got, mediaType)
		return &Error{Status: response.StatusCode, Message: message}
	}
	return nil
}
