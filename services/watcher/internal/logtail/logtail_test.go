package logtail

import (
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/pkg/event"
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
		{"long", "a", "last words"},
	} {
		if got := fetch(step.pod, step.node); got != step.want {
			t.Errorf("%s on %s: got %.40q, want %q", step.pod, step.node, got, step.want)
		}
	}
}

func TestFirstTailsWaitTheirTurnAndFurtherOnesDoNot(t *testing.T) {
	p := policy.Default()
	p.Logs.PerSecond, p.Logs.Burst = 0.0001, 1
	f, _ := fetcher(t, p)
	answers := make(chan string, 3)
	f.Answer = func(r kubecache.LogRequest, text string) { answers <- r.Workload.Name + ": " + text }
	start := func(workload, pod string) bool {
		return f.Start(t.Context(), kubecache.LogRequest{Namespace: "shop", Pod: pod, ContainerID: pod, Workload: event.Ref{Name: workload}})
	}
	if !start("lost", "removed") || <-answers != "lost: " {
		t.Fatal("the budget's one request was not made")
	}
	if got := []bool{start("web", "a"), start("web", "b"), start("lost", "c")}; !slices.Equal(got, []bool{true, false, true}) || len(answers) > 0 {
		t.Fatalf("promised %v, with %d answers beyond the budget", got, len(answers))
	}
	f.mu.Lock()
	f.Policy = policy.Fixed(policy.Default())
	f.mu.Unlock()
	got := []string{<-answers, <-answers}
	if slices.Sort(got); !slices.Equal(got, []string{"lost: the current run", "web: the current run"}) {
		t.Errorf("got %q", got)
	}
	f.Wait()
}

func TestTheDefaultBudgetGivesAThousandFirstTailsInAMinute(t *testing.T) {
	if logs := policy.Default().Logs; 60*logs.PerSecond < 1000 || maxQueued < 1000 {
		t.Errorf("%+v", logs)
	}
}

func TestLogsOffStopsAFetchFromStarting(t *testing.T) {
	off := policy.Default()
	off.Logs.Enabled = false
	_, fetch := fetcher(t, off)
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
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	})}
	began := time.Now()
	if fetch("down", "a"); deadline.Before(began.Add(time.Hour)) {
		t.Errorf("the request had %s", deadline.Sub(began))
	}
}
