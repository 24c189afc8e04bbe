package main

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// TestMain keeps the tests out of the user's own state folder.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "crashfeed-state-")
	if err == nil {
		err = os.Setenv("XDG_STATE_HOME", dir)
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

// The demo is the whole pipeline on embedded servers, so its webhook must hear what a replay decides.
func TestDemoCarriesItsRecordingToAWebhook(t *testing.T) {
	want := map[string]int{}
	for namespace, incidents := range map[string]int{"data": 1, "shop": 2, "billing": 2, "media": 1} {
		want[namespace+" opened"], want[namespace+" resolved"] = incidents, incidents
	}
	natsAddress := freeAddress(t)
	playToWebhook(t, want, func() { checkStreamWithSDK(t, natsAddress) }, "demo", "--nats-listen", natsAddress)
}

func TestStoppingARecordingResolvesWhatItLeftOpen(t *testing.T) {
	const name = "crashes.jsonl.gz"
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("CRASHFEED_PLAY", filepath.Join(fixtures, "recordings", name))
	want := map[string]int{}
	for namespace, outcome := range expectations[map[string]outcome](t, "recordings")[name] {
		if len(outcome.Causes) > 0 {
			want[namespace+" opened"] = 1
		}
		if outcome.Resolution != "" {
			want[namespace+" resolved"] = 1
		}
	}
	playToWebhook(t, want, func() {}, "run")
}

// playToWebhook runs a command until a webhook has heard so many events by namespace and kind, and calls played.
// It then stops the command, after which every incident must have been resolved once.
func playToWebhook(t *testing.T, want map[string]int, played func(), command ...string) {
	bodies := make(chan string, 1000)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		readWithSDK(t, r.Header.Get("Content-Type"), body)
		bodies <- string(body)
	}))
	defer hook.Close()
	t.Setenv("CRASHFEED_WEBHOOK_URL", hook.URL)
	t.Setenv("CRASHFEED_PLAY_SPEED", "10000")

	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()
	root, done := rootCommand(), make(chan error, 1)
	root.SetArgs(append(command, "--notify", "--listen", "127.0.0.1:0"))
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	go func() { done <- root.ExecuteContext(ctx) }()

	got := map[string]int{}
	count := func(body string) {
		if e := decode[event.Event](t, body); e.Type != event.TypeUpdated {
			got[e.About().Namespace+" "+e.Type.Kind()]++
		}
	}
	for !maps.Equal(got, want) {
		select {
		case body := <-bodies:
			count(body)
		case err := <-done:
			t.Fatalf("the demo ended (%v) with %v at the webhook, want %v", err, got, want)
		}
	}
	played()
	stop()
	if err := <-done; err != nil {
		t.Errorf("stopping: %v", err)
	}

	for len(bodies) > 0 {
		count(<-bodies)
	}
	for key, n := range maps.Clone(want) {
		want[strings.Replace(key, " opened", " resolved", 1)] = n
	}
	if !maps.Equal(got, want) {
		t.Errorf("after the exit the webhook has %v, want each incident resolved once: %v", got, want)
	}
}

func TestRunNamesWhatIsWrongInOneLine(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for variable, value := range map[string]string{
		"CRASHFEED_CLUSTER": "prod.eu", "CRASHFEED_PARTITIONS": "many", "CRASHFEED_LISTEN": "nowhere", "KUBECONFIG": missing,
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv("KUBECONFIG", missing)
			t.Setenv(variable, value)
			_, err := execute(t, "", "run")
			if err == nil || strings.Contains(err.Error(), "\n") || !strings.Contains(err.Error(), variable) && !strings.Contains(err.Error(), value) {
				t.Errorf("error %q, want one line that names %s or its value", err, variable)
			}
		})
	}
}
