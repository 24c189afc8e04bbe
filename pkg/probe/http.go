package probe

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const maxRedirects = 10

func scheme(get *corev1.HTTPGetAction) string {
	return strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
}

func (t target) prepareHTTP(get *corev1.HTTPGetAction, timeout time.Duration) (attempt, error) {
	address, err := t.address(get.Host, get.Port)
	if err != nil {
		return nil, err
	}
	// The path may carry a query. Whatever else it carries, it cannot change where we connect.
	location, err := url.Parse(get.Path)
	if err != nil {
		location = &url.URL{Path: get.Path}
	}
	location.Scheme, location.Host, location.Opaque = scheme(get), address, ""
	request, err := http.NewRequest(http.MethodGet, location.String(), nil) //nolint:noctx // Each try adds its own.
	if err != nil {
		return nil, err
	}
	request.Header = t.headers(get.HTTPHeaders)
	request.Host = request.Header.Get("Host")

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	if get.Protocol != nil && *get.Protocol == corev1.HTTPProtocolHTTP2 {
		protocols = onlyHTTP2()
	}
	return t.overNetwork(timeout, func(ctx context.Context, dial dialFunc) outcome {
		client := http.Client{Transport: newTransport(dial, protocols), CheckRedirect: followOnSameHost}
		return fetch(&client, request.Clone(ctx))
	}), nil
}

func (t target) headers(own []corev1.HTTPHeader) http.Header {
	headers := http.Header{}
	for _, header := range own {
		headers.Add(header.Name, header.Value)
	}
	if headers.Values("User-Agent") == nil {
		headers.Set("User-Agent", t.agent)
	}
	if headers.Values("Accept") == nil {
		headers.Set("Accept", "*/*")
	} else if headers.Get("Accept") == "" {
		headers.Del("Accept")
	}
	return headers
}

func followOnSameHost(next *http.Request, via []*http.Request) error {
	if next.URL.Hostname() != via[0].URL.Hostname() {
		return http.ErrUseLastResponse
	}
	if len(via) >= maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	return nil
}

func fetch(client *http.Client, request *http.Request) outcome {
	response, err := client.Do(request)
	if err != nil {
		return unanswered(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxOutput))
	switch status := response.StatusCode; {
	case err != nil:
		return unanswered(fmt.Errorf("read the response: %w", err))
	case status < http.StatusOK || status >= http.StatusBadRequest:
		return failed("HTTP probe failed with statuscode: %d", status)
	case status >= http.StatusMultipleChoices:
		return outcome{verdict: Success, output: fmt.Sprintf("warning: status %d passes, but its redirect to %q was not followed",
			status, response.Header.Get("Location"))}
	}
	return outcome{verdict: Success, output: string(body)}
}
