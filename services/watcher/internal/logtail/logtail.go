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

	"github.com/crashfeed/crashfeed/services/internal/await"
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
	// leastTimeout is longer than an incident waits by default, since a log that comes late still follows it.
	leastTimeout = 10 * time.Second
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
	firsts   firstTails
	// dispatching is set while a goroutine empties the queue of first tails.
	dispatching bool
	resting     map[place]time.Time
	denied      sync.Once
	work        sync.WaitGroup
}

type place struct{ node, namespace string }

// Start reports whether the request will be answered. It does not block. The first tail of a workload waits for its
// turn, and a further one is fetched only if the budget has room for it at once.
func (f *Fetcher) Start(ctx context.Context, request kubecache.LogRequest) bool {
	if !f.Policy.Current().Logs.Allowed(request.Namespace) || ctx.Err() != nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch now := time.Now(); {
	case f.isResting(request, now):
	case len(f.firsts.queue) == 0 && f.spend():
		f.firsts.claim(request, now)
		f.launch(ctx, request)
		return true
	case f.firsts.enqueue(request, now):
		if !f.dispatching {
			f.dispatching = true
			f.work.Go(func() { f.dispatch(ctx) })
		}
		return true
	}
	f.Requests.WithLabelValues(skipped).Inc()
	return false
}

// Wait returns when every request has been answered.
func (f *Fetcher) Wait() { f.work.Wait() }

func (f *Fetcher) isResting(request kubecache.LogRequest, now time.Time) bool {
	return now.Before(f.resting[place{node: request.Node}]) || now.Before(f.resting[place{namespace: request.Namespace}])
}

// spend takes one request from the budget, if there is one to take.
func (f *Fetcher) spend() bool {
	limits := f.Policy.Current().Logs
	if f.budget == nil || f.budget.Limit() != rate.Limit(limits.PerSecond) || f.budget.Burst() != limits.Burst {
		f.budget = rate.NewLimiter(rate.Limit(limits.PerSecond), limits.Burst)
	}
	return f.inFlight < maxInFlight && f.budget.Allow()
}

func (f *Fetcher) launch(ctx context.Context, request kubecache.LogRequest) {
	f.inFlight++
	f.work.Go(func() {
		p := f.Policy.Current()
		log, err := f.fetch(ctx, request, p)
		f.finish(request, log, err)
		f.Answer(request, Redacted(p, request, log))
	})
}

// dispatch starts the first tails that wait, as fast as the budget allows.
func (f *Fetcher) dispatch(ctx context.Context) {
	const pause = 10 * time.Millisecond
	for {
		dropped, more := f.startQueued(ctx)
		for _, request := range dropped {
			f.Requests.WithLabelValues(skipped).Inc()
			f.Answer(request, "")
		}
		if !more {
			return
		}
		await.Sleep(ctx, pause)
	}
}

// startQueued returns the requests that can no longer be made, and whether any still wait.
func (f *Fetcher) startQueued(ctx context.Context) (dropped []kubecache.LogRequest, more bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for ; len(f.firsts.queue) > 0; f.firsts.queue = f.firsts.queue[1:] {
		switch request := f.firsts.queue[0]; {
		case ctx.Err() != nil || f.isResting(request, time.Now()) || !f.Policy.Current().Logs.Allowed(request.Namespace):
			f.firsts.lost(request)
			dropped = append(dropped, request)
		case f.spend():
			f.launch(ctx, request)
		default:
			return dropped, true
		}
	}
	f.firsts.queue, f.dispatching = nil, false
	return dropped, false
}

func (f *Fetcher) finish(request kubecache.LogRequest, log string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.inFlight--; log == "" {
		f.firsts.lost(request)
	}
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
	ctx, cancel := context.WithTimeout(ctx, max(p.Thresholds.LogWait, leastTimeout))
	defer cancel()
	for range 2 {
		log, err := read(ctx, f.Client, request, corev1.PodLogOptions{TailLines: new(int64(p.Logs.Lines))})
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

// ReadRun fetches a run's log once, for a scan. Its text is empty if the kubelet no longer has it.
func ReadRun(ctx context.Context, client *rest.RESTClient, run kubecache.Run, lines int) (Log, error) {
	request := run.LogRequest
	for range 2 {
		answer, err := read(ctx, client, request, corev1.PodLogOptions{TailLines: new(int64(lines)), Timestamps: true})
		log := Log{Namespace: run.Namespace, Pod: run.Pod, Container: run.Container, Previous: request.Previous}.WithText(answer)
		if err != nil || log.Text != "" && log.IsOf(run) {
			return log, err
		}
		if request.Previous {
			break
		}
		// The container may have started again since it was listed.
		request.Previous = true
	}
	return Log{}, nil
}

// read returns no text and no error where there is no such log.
func read(ctx context.Context, client *rest.RESTClient, request kubecache.LogRequest, options corev1.PodLogOptions) (string, error) {
	options.Container, options.Previous = request.Container, request.Previous
	body, err := client.Get().Namespace(request.Namespace).Resource("pods").Name(request.Pod).SubResource("log").
		VersionedParams(&options, kube.Parameters).MaxRetries(0).Stream(ctx)
	if apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer func() { _ = body.Close() }()
	var kept Buffer
	if _, err := io.Copy(&kept, io.LimitReader(body, maxRead)); err != nil {
		return "", err
	}
	return kept.String(), nil
}
