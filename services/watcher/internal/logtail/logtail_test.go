package logtail

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

func fetcher(t *testing.T, p *policy.Policy) (f *Fetcher, fetch func(pod, node string) string) {
	api := apitest.New(t)
	api.Mux.HandleFunc("/api/v1/namespaces/shop/pods/{pod}/log", func(w http.ResponseWriter, r *http.Request) {
		switch pod := r.PathValue("pod"); {
		case pod == "unreachable":
			w.WriteHeader(http.StatusInternalServerError)
		case pod == "removed":
			_, _ = io.WriteString(w, removed+"containerd://1")
		case pod == "talkative":
			_, _ = io.WriteString(w, "db:5432 refused hushed")
		case pod == "long":
			_, _ = io.WriteString(w, strings.Repeat("x", 2*maxKept)+"\nlast words\n")
		case r.URL.Query().Has("previous"):
			_, _ = io.WriteString(w, "the run before")
		default:
			_, _ = io.WriteString(w, "the current run")
		}
	})
	clients, err := kube.NewClients(api.Config)
	if err != nil {
		t.Fatal(err)
	}
	answers := make(chan string, 1)
	f = &Fetcher{
		Client: clients.Core, Policy: policy.Fixed(p), Log: slog.New(slog.DiscardHandler),
		Requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "requests"}, []string{"outcome"}),
		Locate:   func(r kubecache.LogRequest) (bool, bool) { return r.Pod == "restarted", r.Pod != "overtaken" },
		Answer:   func(_ kubecache.LogRequest, text string) { answers <- text },
	}
	return f, func(pod, node string) string {
		if !f.Start(t.Context(), kubecache.LogRequest{Namespace: "shop", Pod: pod, Node: node, Secrets: redact.NewSecrets([]string{"hushed"})}) {
			return "not started"
		}
		return <-answers
	}
}

func TestFetchesTheRunThatEnded(t *testing.T) {
	_, fetch := fetcher(t, policy.Default())
	for _, step := range []struct{ pod, node, want string }{
		{"down", "a", "the current run"}, {"restarted", "a", "the run before"}, {"overtaken", "a", ""}, {"removed", "a", ""},
		{"talkative", "a", "db:5432 refused [REDACTED]"},
		{"long", "a", "last words"}, {"unreachable", "a", ""}, {"down", "a", "not started"}, {"down", "b", "the current run"},
	} {
		if got := fetch(step.pod, step.node); got != step.want {
			t.Errorf("%s on %s: got %.40q, want %q", step.pod, step.node, got, step.want)
		}
	}
}

func TestBudgetAndPolicyStopAFetchFromStarting(t *testing.T) {
	p := policy.Default()
	p.Logs.PerSecond, p.Logs.Burst = 0.0001, 1
	f, fetch := fetcher(t, p)
	if first, second := fetch("down", "a"), fetch("down", "b"); first == "not started" || second != "not started" {
		t.Errorf("got %q, then %q", first, second)
	}
	off := policy.Default()
	off.Logs.Enabled = false
	f.Policy = policy.Fixed(off)
	if got := fetch("down", "a"); got != "not started" {
		t.Errorf("with logs off: %q", got)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAFetchMayTakeAsLongAsAnIncidentWaitsForIt(t *testing.T) {
	p := policy.Default()
	p.Thresholds.LogWait = time.Hour
	f, fetch := fetcher(t, p)
	var deadline time.Time
	f.Client.Client = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		deadline, _ = r.Context().Deadline()
		return nil, io.ErrClosedPipe
	})}
	began := time.Now()
	if fetch("down", "a"); deadline.Before(began.Add(time.Hour)) {
		t.Errorf("the request had %s", deadline.Sub(began))
	}
}
