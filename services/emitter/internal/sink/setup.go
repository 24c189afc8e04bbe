package sink

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"golang.org/x/net/http/httpguts"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// setup is what a sender is built from. It keeps the first error, and notes each secret that it hands out.
type setup struct {
	policy.Sink
	writer  writer
	secrets *secrets
	err     error
}

func (s *setup) fail(key string, err error) {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("%s: %w", key, err)
	}
}

func (s *setup) secret(key string, secret policy.Secret) string {
	value, err := secret.Resolve()
	s.fail(key, err)
	s.secrets.add(value)
	return value
}

func (s *setup) headerValue(key string, secret policy.Secret) string {
	value := s.secret(key, secret)
	if !httpguts.ValidHeaderFieldValue(value) {
		s.fail(key, errors.New("holds a line break or another control character"))
	}
	return value
}

func (s *setup) headers() http.Header {
	header := http.Header{}
	for name, value := range s.Headers {
		header.Set(name, s.headerValue("headers."+name, value))
	}
	return header
}

// endpoint resolves a URL, or parses the fallback if it is unset.
func (s *setup) endpoint(key string, secret policy.Secret, fallback string) *url.URL {
	u, err := policy.ParseSinkURL(cmp.Or(s.secret(key, secret), fallback))
	if err != nil {
		s.fail(key, err)
		return &url.URL{}
	}
	if !secret.IsZero() {
		s.secrets.addURL(u)
	}
	return u
}

func (s *setup) proxy() func(*http.Request) (*url.URL, error) {
	if s.Proxy.IsZero() {
		return http.ProxyFromEnvironment
	}
	u, err := url.Parse(s.secret("proxy", s.Proxy))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "socks5" {
		s.fail("proxy", errors.New("want a URL that starts with http://, https:// or socks5://"))
		return nil
	}
	s.secrets.addURL(u)
	return http.ProxyURL(u)
}

func (s *setup) tlsConfig() *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.CAFile == "" {
		return config
	}
	pem, err := os.ReadFile(s.CAFile)
	s.fail("caFile", err)
	if config.RootCAs, err = x509.SystemCertPool(); err != nil {
		config.RootCAs = x509.NewCertPool()
	}
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		s.fail("caFile", fmt.Errorf("%s holds no PEM certificate", s.CAFile))
	}
	return config
}
