// Package logtail fetches the last lines of a container's run, within a budget.
package logtail

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// The values of the metric's label "outcome".
const (
	fetched = "fetched"
	missed  = "missed"
	failed  = "failed"
	skipped = "skipped"
)

// Outcomes lists them.
var Outcomes = []string{fetched, missed, failed, skipped}

const (
	leastTimeout = 3 * time.Second
	maxInFlight  = 64
	// A node whose request failed, or a namespace whose logs were refused, is left alone for so long.
	restFor = time.Minute
	// maxRead bounds a response.
	maxRead = 8 << 20
)

// Fetcher is safe for concurrent use once its fields are set.
type Fetcher struct {
	Client *rest.RESTClient
	Policy *policy.Live
	// Locate is kubecache.Builder's, and Answer is given the redacted text of each fetch that started.
	Locate   func(kubecache.LogRequest) (previous, ok bool)
	Answer   func(kubecache.LogRequest, string)
	Requests *prometheus.CounterVec
	Log      *slog.Logger

	mu       sync.Mutex
	budget   *rate.Limiter
	inFlight int
	resting  map[place]time.Time
	denied   sync.Once
	work     sync.WaitGroup
}

type place struct{ node, namespace string }

// Start reports whether a fetch began. It does not block.
func (f *Fetcher) Start(ctx context.Context, request kubecache.LogRequest) bool {
	p := f.Policy.Current()
	if !p.Logs.Allowed(request.Namespace) || ctx.Err() != nil {
		return false
	}
	if !f.admit(request, p.Logs) {
		f.Requests.WithLabelValues(skipped).Inc()
		return false
	}
	f.work.Go(func() {
		log, err := f.fetch(ctx, request, p)
		f.finish(request, log, err)
		f.Answer(request, Redacted(p, request, log))
	})
	return true
}

// Wait returns when every fetch has been answered.
func (f *Fetcher) Wait() { f.work.Wait() }

func (f *Fetcher) admit(request kubecache.LogRequest, limits policy.Logs) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.budget == nil || f.budget.Limit() != rate.Limit(limits.PerSecond) || f.budget.Burst() != limits.Burst {
		f.budget = rate.NewLimiter(rate.Limit(limits.PerSecond), limits.Burst)
	}
	now := time.Now()
	if now.Before(f.resting[place{node: request.Node}]) || now.Before(f.resting[place{namespace: request.Namespace}]) ||
		f.inFlight >= maxInFlight || !f.budget.Allow() {
		return false
	}
	f.inFlight++
	return true
}

func (f *Fetcher) finish(request kubecache.LogRequest, log string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inFlight--
	outcome, at := failed, place{node: request.Node}
	switch {
	case err == nil && log != "":
		outcome = fetched
	case err == nil:
		outcome = missed
	case apierrors.IsForbidden(err):
		at = place{namespace: request.Namespace}
		f.denied.Do(func() {
			f.Log.Warn("going on without logs", "error", kube.Explain(err, "get", "pods/log", request.Namespace))
		})
	default:
		f.Log.Debug("cannot fetch a log", "node", request.Node, "error", err)
	}
	f.Requests.WithLabelValues(outcome).Inc()
	if err == nil {
		return
	}
	now := time.Now()
	if f.resting == nil {
		f.resting = map[place]time.Time{}
	}
	maps.DeleteFunc(f.resting, func(_ place, until time.Time) bool { return until.Before(now) })
	f.resting[at] = now.Add(restFor)
}

// fetch cannot name the run that it wants. It asks for the current or the previous one, and keeps the
// answer only if the pod's status still agrees that this was the one.
func (f *Fetcher) fetch(ctx context.Context, request kubecache.LogRequest, p *policy.Policy) (string, error) {
	// An incident waits no longer for its log, so a later answer is of no use.
	ctx, cancel := context.WithTimeout(ctx, max(p.Thresholds.LogWait, leastTimeout))
	defer cancel()
	for range 2 {
		log, err := f.read(ctx, request, p.Logs.Lines)
		if apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) {
			log, err = "", nil
		}
		previous, shown := f.Locate(request)
		switch {
		case err != nil || !shown:
			return "", err
		case previous == request.Previous:
			return log, nil
		}
		request.Previous = previous
	}
	return "", nil
}

func (f *Fetcher) read(ctx context.Context, request kubecache.LogRequest, lines int) (string, error) {
	options := corev1.PodLogOptions{Container: request.Container, Previous: request.Previous, TailLines: new(int64(lines))}
	body, err := f.Client.Get().Namespace(request.Namespace).Resource("pods").Name(request.Pod).SubResource("log").
		VersionedParams(&options, kube.Parameters).MaxRetries(0).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer func() { _ = body.Close() }()
	var kept Buffer
	if _, err := io.Copy(&kept, io.LimitReader(body, maxRead)); err != nil {
		return "", err
	}
	return kept.String(), nil
}
