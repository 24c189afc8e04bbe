package timeline

import (
	"maps"
	"sync"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

// pairWithin is how long a request and a LOG line wait for each other at least, in the recording's time.
const pairWithin = 10 * time.Minute

// Logs answers a builder's log requests with a recording's LOG lines. It is safe for concurrent use.
type Logs struct {
	policy *policy.Policy

	mu sync.Mutex
	// runs is keyed by container id.
	runs  map[string]*run
	due   []*run
	now   time.Time
	swept time.Time
}

// run is one run of a container, of which the request, the log or both have been seen.
type run struct {
	since   time.Time
	request *kubecache.LogRequest
	log     *objects.Log
	// coming is set once its LOG line is within reach, which is before log is.
	coming bool
}

// NewLogs returns logs that obey the policy as live ones do, apart from its budget.
func NewLogs(p *policy.Policy) *Logs { return &Logs{policy: p, runs: map[string]*run{}} }

// Fetch is a kubecache.Options.FetchLog. It promises only a log that comes within logWait, but a later one is still delivered.
func (l *Logs) Fetch(request kubecache.LogRequest) bool {
	if !l.policy.Logs.Allowed(request.Namespace) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.run(request.ContainerID)
	r.request = &request
	l.pair(r)
	return r.coming
}

// Answer gives the builder the logs that it has asked for and that have arrived.
func (l *Logs) Answer(b *kubecache.Builder, now time.Time) {
	l.mu.Lock()
	due := l.due
	l.due = nil
	l.mu.Unlock()
	for _, r := range due {
		b.Log(now, *r.request, logtail.Redacted(l.policy, *r.request, r.log.Text))
	}
}

// expect notes a LOG line that has been read ahead of its time.
func (l *Logs) expect(log *objects.Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.run(log.ContainerID)
	r.coming, r.since = true, l.now
}

// reach moves on to a line's time. The log is nil unless that is a LOG line.
func (l *Logs) reach(now time.Time, log *objects.Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if log != nil {
		r := l.run(log.ContainerID)
		r.log, r.since = log, now
		l.pair(r)
	}
	if l.now = now; now.Sub(l.swept) > pairWithin {
		maps.DeleteFunc(l.runs, func(_ string, r *run) bool { return r.since.Before(l.swept) && (r.log != nil || !r.coming) })
		l.swept = now
	}
}

func (l *Logs) run(containerID string) *run {
	if l.runs[containerID] == nil {
		l.runs[containerID] = &run{since: l.now}
	}
	return l.runs[containerID]
}

func (l *Logs) pair(r *run) {
	if r.request != nil && r.log != nil {
		l.due = append(l.due, r)
		delete(l.runs, r.request.ContainerID)
	}
}
