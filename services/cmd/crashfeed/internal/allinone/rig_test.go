package allinone

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
	"github.com/crashfeed/crashfeed/services/watcher"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// playing returns the settings to play a recording to a webhook, which answers with the status that hear returns.
func playing(t *testing.T, recording string, hear func(event.Event) int) *Config {
	t.Helper()
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e event.Event
		if err := json.NewDecoder(r.Body).Decode(&e); err != nil {
			t.Errorf("the webhook's body: %v", err)
			return
		}
		// Idle connections would count among the goroutines.
		w.Header().Set("Connection", "close")
		w.WriteHeader(hear(e))
	}))
	t.Cleanup(hook.Close)
	return &Config{
		Watcher: watcher.Config{Cluster: "default", Source: "all", Play: recording, PlaySpeed: 10_000},
		Emitter: emitter.Config{Cluster: "default", Sinks: true, WebhookURL: hook.URL},
		API:     api.Config{Listen: "127.0.0.1:0", Auth: "proxy"},
		Policy:  policy.Fixed(policy.Default()),
		OnEvent: func(event.Event) error { return nil },
	}
}

// running is the services under test.
type running struct {
	*client.Client
	url  string
	log  *journal
	stop func()
}

func start(t *testing.T, run func(context.Context, *Config, *slog.Logger) error, config *Config) *running {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	address, ended := make(chan net.Addr, 1), make(chan struct{})
	config.API.Listening = func(a net.Addr) { address <- a }
	r := &running{log: &journal{}, stop: func() { cancel(); <-ended }}
	go func() {
		defer close(ended)
		log := slog.NewTextHandler(io.MultiWriter(t.Output(), r.log), &slog.HandlerOptions{Level: slog.LevelWarn})
		if err := run(ctx, config, slog.New(log)); err != nil {
			t.Errorf("run: %v", err)
		}
	}()
	t.Cleanup(r.stop)
	select {
	case a := <-address:
		r.url = "http://" + a.String()
	case <-ended:
		t.FailNow()
	}
	var err error
	r.Client, err = client.New(r.url, client.Options{})
	must(t, err)
	return r
}

func (r *running) get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url+path, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", path, body)
	}
	return string(body), err
}

func (r *running) awaitReady(t *testing.T) {
	t.Helper()
	servertest.Eventually(t, func() error {
		_, err := r.get(t.Context(), "/readyz")
		return err
	})
}

// journal collects lines from several goroutines.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) Write(p []byte) (int, error) {
	j.add(string(p))
	return len(p), nil
}

func (j *journal) with(text string) []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.lines), func(line string) bool { return !strings.Contains(line, text) })
}
