package logtail

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

const (
	maxQueued = 10_000
	// tailLasts is how long a workload counts as having a tail. A crash after that may belong to a new incident.
	tailLasts = 2 * time.Minute
)

// firstTails knows which workloads have a tail, or one on its way, and holds the first tails that wait for the budget.
type firstTails struct {
	claims map[digest]claim
	swept  time.Time
	queue  []attempt
	// paused holds those that wait for their node.
	paused []attempt
}

// attempt is a request, with how often it has failed.
type attempt struct {
	kubecache.LogRequest
	failures int
}

// digest stands for a workload or a container id. A storm leaves a claim for each workload, which should not keep their names alive.
type digest uint64

var seed = maphash.MakeSeed()

// claim is the request that supplies a workload's tail.
type claim struct {
	container digest
	at        time.Time
}

func workloadOf(r kubecache.LogRequest) digest {
	return digest(maphash.Comparable(seed, [...]string{r.Namespace, r.Workload.Kind, r.Workload.Name}))
}

func containerOf(r kubecache.LogRequest) digest { return digest(maphash.String(seed, r.ContainerID)) }

// claim reports whether the request is its workload's first.
func (f *firstTails) claim(request kubecache.LogRequest, now time.Time) bool {
	if f.claims == nil {
		f.claims = map[digest]claim{}
	}
	if now.Sub(f.swept) > tailLasts {
		maps.DeleteFunc(f.claims, func(_ digest, c claim) bool { return now.Sub(c.at) > tailLasts })
		f.swept = now
	}
	if now.Sub(f.claims[workloadOf(request)].at) <= tailLasts {
		return false
	}
	f.claims[workloadOf(request)] = claim{containerOf(request), now}
	return true
}

// enqueue takes only a first tail.
func (f *firstTails) enqueue(request kubecache.LogRequest, now time.Time) bool {
	if len(f.queue)+len(f.paused) >= maxQueued || !f.claim(request, now) {
		return false
	}
	f.queue = append(f.queue, attempt{LogRequest: request})
	return true
}

// resume puts those that need wait for their node no longer at the head of the queue.
func (f *firstTails) resume(due func(attempt) bool) {
	var resumed []attempt
	f.paused = slices.DeleteFunc(f.paused, func(a attempt) bool {
		isDue := due(a)
		if isDue {
			resumed = append(resumed, a)
		}
		return isDue
	})
	if len(resumed) > 0 {
		f.queue = slices.Concat(resumed, f.queue)
	}
}

// isFirst reports whether the request is to supply its workload's tail.
func (f *firstTails) isFirst(request kubecache.LogRequest) bool {
	c, claimed := f.claims[workloadOf(request)]
	return claimed && c.container == containerOf(request)
}

// lost makes the workload's next crash its first again, if this request was to supply its tail.
func (f *firstTails) lost(request kubecache.LogRequest) {
	if f.isFirst(request) {
		delete(f.claims, workloadOf(request))
	}
}
