package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/instance"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

// unread is a pipe that nobody reads.
func unread(t *testing.T) io.Writer {
	reader, writer := io.Pipe()
	t.Cleanup(func() { _ = reader.Close() })
	return writer
}

func TestARecordingTellsNobodyAndStopsThoughNothingReadsItsOutput(t *testing.T) {
	for _, command := range []string{"demo", "run"} {
		t.Run(command, func(t *testing.T) {
			sinks := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was called", r.URL) }))
			defer sinks.Close()
			t.Setenv("XDG_STATE_HOME", t.TempDir())
			t.Setenv("CRASHFEED_SLACK_WEBHOOK_URL", sinks.URL+"/slack")
			t.Setenv("CRASHFEED_PLAY", "demo")
			t.Setenv("CRASHFEED_PLAY_SPEED", "10000")
			t.Setenv("CRASHFEED_LOG_LEVEL", "debug")
			policy := writePolicy(t, `heartbeat: {url: "`+sinks.URL+`/heartbeat"}
sinks: [{name: pager, type: webhook, url: "${ONLY_SET_IN_PRODUCTION}"}]`)

			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			root, done := rootCommand(), make(chan error, 1)
			root.SetArgs([]string{command, "--listen", "127.0.0.1:0", "--config", policy})
			root.SetOut(unread(t))
			root.SetErr(unread(t))
			go func() { done <- root.ExecuteContext(ctx) }()

			servertest.Eventually(t, func() error {
				if len(done) > 0 {
					t.Fatalf("it ended: %v", <-done)
				}
				if len(instance.List()) == 0 {
					return errors.New("it has not registered")
				}
				out, err := execute(t, "", "incidents", "--state", "resolved", "-o", "json")
				if err == nil && len(decode[client.List[client.Incident]](t, out).Items) == 0 {
					err = errors.New("nothing has resolved")
				}
				return err
			})
			if out, err := execute(t, "", "report", "--since", "30d", "-o", "json"); err != nil || decode[client.Report](t, out).Total.Incidents == 0 {
				t.Errorf("the report: %v: %s", err, out)
			}
			if _, err := execute(t, "", "silence", "add", "-A", "--comment", "meant for the cluster"); err == nil {
				t.Error("a silence landed on the recording")
			}
			if _, err := execute(t, "", "token"); (err == nil) != (command == "run") {
				t.Errorf("asking for its token: %v; only the bundled demo has none", err)
			}
			stop()
			if err := <-done; err != nil || len(instance.List()) > 0 {
				t.Errorf("stopping: %v, and %v are still registered", err, instance.List())
			}
		})
	}
}
