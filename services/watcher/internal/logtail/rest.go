package logtail

import (
	"maps"
	"time"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

const (
	// A node is left alone for firstRest after a failed request, and twice as long after each further one in a row.
	firstRest = time.Second
	// One that has failed so often in a row is taken for unreachable.
	unreachableAfter = 5
	// Such a node, or a namespace whose logs were refused, is left alone for longRest.
	longRest = time.Minute
	// failuresLast is how long failures are held against a node that has not been asked since.
	failuresLast = time.Hour
)

// standing says whether a request may be made.
type standing int

const (
	open standing = iota
	// paused may soon be open again, so a request can wait for that.
	paused
	closed
)

// rests knows which nodes and namespaces to leave alone. A storm of crashes is when a kubelet or the API server is most likely
// to fail a request, and when its victims most need their logs, so one failure costs only a short pause.
type rests struct {
	nodes      map[string]*nodeRest
	namespaces map[string]time.Time
}

type nodeRest struct {
	failures        int
	failedAt, until time.Time
	// probing is true while one request finds out whether the node answers again. One that hangs must not take every slot.
	probing bool
}

func (r *rests) standing(request kubecache.LogRequest, now time.Time) standing {
	switch n := r.nodes[request.Node]; {
	case now.Before(r.namespaces[request.Namespace]):
		return closed
	case n == nil || !n.probing && !now.Before(n.until):
		return open
	case n.failures >= unreachableAfter:
		return closed
	}
	return paused
}

func (r *rests) started(node string) {
	if n := r.nodes[node]; n != nil {
		n.probing = true
	}
}

func (r *rests) answered(node string) { delete(r.nodes, node) }

// failed counts the requests that were under way together as one failure.
func (r *rests) failed(node string, began, now time.Time) {
	n := r.nodes[node]
	if n == nil {
		if r.nodes == nil {
			r.nodes = map[string]*nodeRest{}
		}
		maps.DeleteFunc(r.nodes, func(_ string, old *nodeRest) bool { return now.Sub(old.failedAt) > failuresLast })
		n = &nodeRest{}
		r.nodes[node] = n
	} else if !began.After(n.failedAt) {
		return
	}
	rest := longRest
	if n.failures++; n.failures < unreachableAfter {
		rest = firstRest << (n.failures - 1)
	}
	n.failedAt, n.until, n.probing = now, now.Add(rest), false
}

// refused says nothing of the node, since the API server did not ask it.
func (r *rests) refused(request kubecache.LogRequest, now time.Time) {
	if n := r.nodes[request.Node]; n != nil {
		n.probing = false
	}
	if r.namespaces == nil {
		r.namespaces = map[string]time.Time{}
	}
	maps.DeleteFunc(r.namespaces, func(_ string, until time.Time) bool { return until.Before(now) })
	r.namespaces[request.Namespace] = now.Add(longRest)
}
