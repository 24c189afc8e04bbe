package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

type testConfig struct {
	Cluster string            `envconfig:"CLUSTER" default:"default" desc:"the cluster's name"`
	Hook    string            `envconfig:"HOOK_URL"`
	Wait    time.Duration     `split_words:"true" default:"5s"`
	Headers map[string]string `envconfig:"HEADERS" desc:"name:value pairs"`
	Kept    *int              `ignored:"true"`
}

func TestLoadIgnoresEmptyAndUnprefixedVariables(t *testing.T) {
	t.Setenv("HOOK_URL", "another program's")
	t.Setenv("CLUSTER", "another program's")
	t.Setenv("CRASHFEED_WAIT", "")
	t.Setenv("CRASHFEED_HEADERS", "a:b")
	var c testConfig
	if err := Load(&c); err != nil || c.Cluster != "default" || c.Hook != "" || c.Wait != 5*time.Second || c.Headers["a"] != "b" {
		t.Errorf("got %+v and %v", c, err)
	}
}

func TestABadVariableStopsTheProgramWithOneLine(t *testing.T) {
	for name, value := range map[string]string{
		"WAIT": "5", "HEADERS": "hunter2", "PARTITIONS": "many\n", "NATS_REPLICAS": "9", "NATS_PRECREATED": "maybe",
		"NATS_EVENTS_MAX_BYTES": "big", "LOG_LEVEL": "loud", "LOG_FORMAT": "xml", "LISTEN": "nowhere", "NATS_URL": "nats://u:hunter2/@host",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("CRASHFEED_"+name, value)
			err := Program{Listen: "127.0.0.1:0", Configs: []any{new(testConfig)}}.execute(t.Context(), nil, io.Discard, io.Discard)
			if text := fmt.Sprint(err); !strings.HasPrefix(text, "CRASHFEED_"+name+": ") || strings.Contains(text, "\n") || strings.Contains(text, "hunter2") {
				t.Errorf("got %q", text)
			}
		})
	}
}

func TestArguments(t *testing.T) {
	p := Program{Name: "crashfeed-test", Listen: "127.0.0.1:8081", Configs: []any{new(testConfig)}}
	for argument, want := range map[string]string{
		"--help":  "CRASHFEED_CLUSTER (default default)\n      the cluster's name\n",
		"help":    "CRASHFEED_LISTEN (default 127.0.0.1:8081)",
		"version": "crashfeed-test " + Version() + "\n",
	} {
		var out strings.Builder
		if err := p.execute(t.Context(), []string{argument}, &out, io.Discard); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%s: got %v and %s", argument, err, out.String())
		}
	}
	if p.execute(t.Context(), []string{"--listen"}, io.Discard, io.Discard) == nil {
		t.Error("an unknown argument was accepted")
	}
}

func TestAProgramIsReadyOnlyWithNATSAndItsService(t *testing.T) {
	server := bustest.Start(t)
	server.Stop()
	t.Setenv("CRASHFEED_NATS_URL", server.URL)
	synced := make(chan struct{})
	p := Program{Listen: fmt.Sprint("127.0.0.1:", servertest.FreePort(t)), Run: func(ctx context.Context, env Env) error {
		<-synced
		env.Health.Condition("watcher").Set(nil)
		<-ctx.Done()
		return ctx.Err()
	}}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- p.execute(ctx, nil, io.Discard, io.Discard) }()
	reports := func(want string) {
		t.Helper()
		servertest.Eventually(t, func() error {
			if got := fmt.Sprint(p.execute(ctx, []string{"healthcheck"}, io.Discard, io.Discard)); got != want {
				return errors.New(got)
			}
			return nil
		})
	}
	reports("not ready: nats: waiting for the server and its streams")
	server.Restart()
	reports("not ready: service: starting")
	close(synced)
	reports("<nil>")
	server.Stop()
	reports("not ready: nats: not connected")
	stop()
	if err := <-stopped; err != nil {
		t.Errorf("a clean stop returned %v", err)
	}
}

func TestAnUnreadyProcessIsAliveAndHasMetrics(t *testing.T) {
	env, mux := NewEnv(nil), http.NewServeMux()
	env.Health.Condition("watcher")
	env.Health.Mount(mux)
	for path, want := range map[string]string{"/healthz": "ok", "/readyz": "watcher: starting", "/metrics": "crashfeed_build_info"} {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		if !strings.Contains(response.Body.String(), want) || (response.Code == http.StatusOK) == (path == "/readyz") {
			t.Errorf("%s: got %d %s", path, response.Code, response.Body)
		}
	}
}
