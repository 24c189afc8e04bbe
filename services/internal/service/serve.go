package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"
)

const httpTimeout = 10 * time.Second

// serveHealth serves the health routes, and any others with rest, until stop is called, which frees the address.
func serveHealth(ctx context.Context, address string, env Env, rest http.Handler) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("CRASHFEED_LISTEN: %w", err)
	}
	mux := http.NewServeMux()
	env.Health.Mount(mux)
	if rest != nil {
		mux.Handle("/", rest)
	}
	server := &http.Server{
		Handler: mux, ReadTimeout: httpTimeout, ReadHeaderTimeout: httpTimeout, WriteTimeout: httpTimeout, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(env.Log.Handler(), slog.LevelDebug),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			env.Log.Error("stopped serving health", "error", err)
		}
	}()
	return func() {
		_ = server.Close() // It can only report that the listener was closed before.
		<-done
	}, nil
}

// Healthcheck asks the process that listens on address whether it is ready.
func Healthcheck(ctx context.Context, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("CRASHFEED_LISTEN: %w", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(host, port)+"/readyz", nil)
	if err != nil {
		return err
	}
	direct := http.Client{Timeout: httpTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reasons, _ := io.ReadAll(io.LimitReader(response.Body, 4096)) // The status is the verdict.
	return fmt.Errorf("not ready: %s", strings.ReplaceAll(strings.TrimSpace(string(reasons)), "\n", "; "))
}
