package engine

import (
	"slices"
	"strings"
	"time"
)

// agenda says when each pod and workload next needs a look, so that a tick costs nothing for those that are well.
// It is not saved: a look that comes early changes nothing, so a restored engine looks at everything once.
type agenda struct {
	pods      map[*pod]time.Time
	workloads map[*workload]time.Time
}

func (a *agenda) wakePod(p *pod, at time.Time)           { wake(&a.pods, p, at) }
func (a *agenda) wakeWorkload(w *workload, at time.Time) { wake(&a.workloads, w, at) }

func (a *agenda) duePods(now time.Time) []*pod {
	return due(a.pods, now, func(p *pod) string { return p.UID })
}

func (a *agenda) dueWorkloads(now time.Time) []*workload {
	return due(a.workloads, now, func(w *workload) string { return w.key })
}

func (a *agenda) hasten() {
	for p := range a.pods {
		a.pods[p] = time.Time{}
	}
	for w := range a.workloads {
		a.workloads[w] = time.Time{}
	}
}

func wake[T comparable](times *map[T]time.Time, item T, at time.Time) {
	if *times == nil {
		*times = map[T]time.Time{}
	}
	if earlier, ok := (*times)[item]; !ok || at.Before(earlier) {
		(*times)[item] = at
	}
}

func due[T comparable](times map[T]time.Time, now time.Time, key func(T) string) []T {
	var items []T
	for item, at := range times {
		if !at.After(now) {
			items = append(items, item)
			delete(times, item)
		}
	}
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(key(a), key(b)) })
	return items
}

// podDue reports whether a pod's timer has run out, and if not, books a look for when it will have.
func podDue(p *pod, deadline time.Time) bool {
	if p.workload.watchedUntil(deadline) {
		return true
	}
	p.workload.source.agenda.wakePod(p, deadline)
	return false
}

// workloadDue is podDue for a workload.
func workloadDue(w *workload, deadline time.Time) bool {
	if w.watchedUntil(deadline) {
		return true
	}
	w.source.agenda.wakeWorkload(w, deadline)
	return false
}
