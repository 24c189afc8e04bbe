package service

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
)

func TestOnlyWorkWithoutProgressIsStuck(t *testing.T) {
	now := time.Now()
	health := NewEnv(slog.New(slog.DiscardHandler)).Health
	health.Clock = func() time.Time { return now }
	mux := http.NewServeMux()
	health.Mount(mux)
	expect := func(when, path string, code int, text string) {
		t.Helper()
		answer := httptest.NewRecorder()
		mux.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		if answer.Code != code || !strings.Contains(answer.Body.String(), text) {
			t.Errorf("%s: %s gives %d %q, want %d with %q", when, path, answer.Code, answer.Body, code, text)
		}
	}

	task := health.Task(client.Classifier, "partition 3")
	now = now.Add(time.Hour)
	expect("idle", "/healthz", http.StatusOK, "ok")

	for range 10 {
		task.Advance()
		now = now.Add(StuckAfter - time.Second)
		expect("draining", "/healthz", http.StatusOK, "ok")
	}

	task.Begin()
	now = now.Add(time.Second)
	expect("hanging", "/healthz", http.StatusServiceUnavailable, "classifier (partition 3) has made no progress for 30s")
	expect("hanging", "/metrics", http.StatusOK, `crashfeed_stuck_tasks{reason="NoProgress",stage="classifier"} 1`)

	task.Fail(client.StorageFull, errors.New("no space left"))
	expect("failing", "/healthz", http.StatusServiceUnavailable, "no space left")

	task.Block(client.NATSUnavailable, errors.New("no servers"))
	expect("blocked", "/healthz", http.StatusOK, "ok")
	expect("blocked", "/metrics", http.StatusOK, `crashfeed_stuck_tasks{reason="NATSUnavailable",stage="classifier"} 1`)

	task.Fail(client.StorageFull, errors.New("no space left"))
	task.End()
	expect("handed over", "/healthz", http.StatusOK, "ok")
}
