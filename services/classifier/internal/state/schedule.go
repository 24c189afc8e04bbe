package state

import (
	"slices"
	"strings"
	"time"
)

// schedule says when each pod and workload next needs a look, so that a tick costs nothing for those that are well.
// It is not saved: a look that comes early changes nothing, so a restored engine looks at everything once.
type schedule struct {
	pods      map[*Pod]time.Time
	workloads map[*Workload]time.Time
	// packed holds the earliest booking of each packed workload and its pods. The bookings themselves are packed with them.
	packed map[*packedWorkload]time.Time
}

// WakePod books a look. Of two bookings the earlier holds, and the zero time means the next tick.
func (a *schedule) WakePod(p *Pod, at time.Time) { wake(&a.pods, p, at) }

// WakeWorkload is WakePod for a workload.
func (a *schedule) WakeWorkload(w *Workload, at time.Time) { wake(&a.workloads, w, at) }

// DuePods takes the pods whose time has come off the schedule.
func (a *schedule) DuePods(now time.Time) []*Pod {
	return due(a.pods, now, func(p *Pod) string { return p.UID })
}

// DueWorkloads is DuePods for workloads.
func (a *schedule) DueWorkloads(now time.Time) []*Workload {
	return due(a.workloads, now, func(w *Workload) string { return w.Key })
}

// CancelPod drops a pod's booking.
func (a *schedule) CancelPod(p *Pod) { delete(a.pods, p) }

// CancelWorkload drops a workload's booking.
func (a *schedule) CancelWorkload(w *Workload) { delete(a.workloads, w) }

// Hasten brings every booking of a source forward to the next tick.
func (mem *Memory) Hasten(src *Source) {
	a := &src.Schedule
	for packed := range a.packed {
		mem.unpack(packed)
	}
	for p := range a.pods {
		a.pods[p] = time.Time{}
	}
	for w := range a.workloads {
		a.workloads[w] = time.Time{}
	}
}

// isDue reports whether the time has come for a look at the workload or one of its pods.
func (w *Workload) isDue() bool {
	a, now := &w.Source.Schedule, w.Source.Now
	for p := range w.Pods {
		if at, ok := a.pods[p]; ok && !at.After(now) {
			return true
		}
	}
	at, ok := a.workloads[w]
	return ok && !at.After(now)
}

// handOver takes an item's booking, if it has one, and has the workload that it is packed with woken in time for it.
func handOver[T comparable](a *schedule, times map[T]time.Time, item T, packed *packedWorkload) time.Time {
	at, ok := times[item]
	if ok {
		delete(times, item)
		wake(&a.packed, packed, at)
	}
	return at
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
