// Package logtail fetches the last lines of a container's run, within a budget.
package logtail

import (
	"context"
	"io"
	"log/slog"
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
	// maxAttempts is how often a first tail is asked for.
	maxAttempts = 3
	// maxRead bounds a response.
	maxRead = 8 << 20
	// usualTail is how much is read at a time.
	usualTail = 8 << 10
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
	rests       rests
	denied      sync.Once
	work        sync.WaitGroup
}

// Start reports whether the request will be answered. It does not block. The first tail of a workload waits for its
// turn, and a further one is fetched only if the budget has room for it at once.
func (f *Fetcher) Start(ctx context.Context, request kubecache.LogRequest) bool {
	if !f.Policy.Current().Logs.Allowed(request.Namespace) || ctx.Err() != nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	switch standing := f.rests.standing(request, now); {
	case standing == closed:
	case standing == open && len(f.firsts.queue) == 0 && f.spend():
		f.firsts.claim(request, now)
		f.launch(ctx, attempt{LogRequest: request})
		return true
	case f.firsts.enqueue(request, now):
		f.startDispatching(ctx)
		return true
	}
	f.Requests.WithLabelValues(skipped).Inc()
	return false
}

// Wait returns when every request has been answered.
func (f *Fetcher) Wait() { f.work.Wait() }

func (f *Fetcher) startDispatching(ctx context.Context) {
	if !f.dispatching {
		f.dispatching = true
		f.work.Go(func() { f.dispatch(ctx) })
	}
}

// spend takes one request from the budget, if there is one to take.
func (f *Fetcher) spend() bool {
	limits := f.Policy.Current().Logs
	if f.budget == nil || f.budget.Limit() != rate.Limit(limits.PerSecond) || f.budget.Burst() != limits.Burst {
		f.budget = rate.NewLimiter(rate.Limit(limits.PerSecond), limits.Burst)
	}
	return f.inFlight < maxInFlight && f.budget.Allow()
}

func (f *Fetcher) launch(ctx context.Context, a attempt) {
	f.inFlight++
	f.rests.started(a.Node)
	began := time.Now()
	f.work.Go(func() {
		p := f.Policy.Current()
		log, err := f.fetch(ctx, a.LogRequest, p)
		if again := f.finish(ctx, a, began, log, err); !again {
			f.Answer(a.LogRequest, Redacted(p, a.LogRequest, log))
		}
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
	now := time.Now()
	standingOf := func(a attempt) standing {
		if ctx.Err() != nil || !f.Policy.Current().Logs.Allowed(a.Namespace) {
			return closed
		}
		return f.rests.standing(a.LogRequest, now)
	}
	f.firsts.resume(func(a attempt) bool { return standingOf(a) != paused })
	for ; len(f.firsts.queue) > 0; f.firsts.queue = f.firsts.queue[1:] {
		a := f.firsts.queue[0]
		switch standing := standingOf(a); {
		case standing == closed:
			f.firsts.lost(a.LogRequest)
			dropped = append(dropped, a.LogRequest)
		case standing == paused:
			f.firsts.paused = append(f.firsts.paused, a)
		case f.spend():
			f.launch(ctx, a)
		default:
			return dropped, true
		}
	}
	f.firsts.queue, f.dispatching = nil, len(f.firsts.paused) > 0
	return dropped, f.dispatching
}

// finish reports whether the request will be made again.
func (f *Fetcher) finish(ctx context.Context, a attempt, began time.Time, log string, err error) (again bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inFlight--
	outcome, now := failed, time.Now()
	switch {
	case err == nil:
		if outcome = fetched; log == "" {
			outcome = missed
		}
		f.rests.answered(a.Node)
	case apierrors.IsForbidden(err):
		f.rests.refused(a.LogRequest, now)
		f.denied.Do(func() {
			f.Log.Warn("going on without logs", "error", kube.Explain(err, "get", "pods/log", a.Namespace))
		})
	default:
		f.rests.failed(a.Node, began, now)
		f.Log.Debug("cannot fetch a log", "node", a.Node, "error", err)
		a.failures++
		again = a.failures < maxAttempts && f.firsts.isFirst(a.LogRequest) && f.rests.standing(a.LogRequest, now) != closed
	}
	f.Requests.WithLabelValues(outcome).Inc()
	if again {
		f.firsts.paused = append(f.firsts.paused, a)
		f.startDispatching(ctx)
	} else if log == "" {
		f.firsts.lost(a.LogRequest)
	}
	return again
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
	if _, err := io.CopyBuffer(&kept, io.LimitReader(body, maxRead), make([]byte, usualTail)); err != nil {
		return "", err
	}
	return kept.String(), nil
}
