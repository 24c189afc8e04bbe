package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	rememberedKills = 8
	// killLag is how long after an end its Killing Event may be stamped.
	killLag = 10 * time.Second
	// habitualKills is the count from which a Killing Event also explains later ends on first sight.
	habitualKills = 3
)

// killKind is why the kubelet killed a container.
type killKind string

const (
	forLiveness killKind = "liveness"
	forStartup  killKind = "startup"
	forHook     killKind = "hook"
	forChange   killKind = "change"
	// forStop is any stop of the whole pod or its sandbox.
	forStop killKind = "stop"
)

// kill is a Killing Event. Each rise of its count explains one end.
type kill struct {
	UID    string    `json:"uid"`
	Kind   killKind  `json:"kind"`
	Count  int       `json:"count"`
	At     time.Time `json:"at,omitzero"`
	Unused bool      `json:"unused,omitempty"`
}

// likeness is how a container's last probe or hook kill looked. The kubelet soon stops sending Events for a
// pod that keeps failing, and then this is all that tells its kills from crashes.
type likeness struct {
	Cause    event.Cause   `json:"cause"`
	ExitCode int           `json:"exitCode"`
	RunTime  time.Duration `json:"runTime"`
}

func (k killKind) cause() event.Cause {
	switch k {
	case forLiveness:
		return event.LivenessProbeFailed
	case forStartup:
		return event.StartupProbeFailed
	case forHook:
		return event.HookFailed
	case forChange, forStop:
	}
	return ""
}

func killKindOf(message string) killKind {
	switch lower := strings.ToLower(message); {
	case strings.Contains(lower, "liveness probe"):
		return forLiveness
	case strings.Contains(lower, "startup probe"):
		return forStartup
	case strings.HasPrefix(message, "FailedPostStartHook"):
		return forHook
	case strings.Contains(lower, "definition changed"), strings.Contains(lower, "requires restart"):
		return forChange
	}
	return forStop
}

func (m *container) observeKill(ev *snapshot.Event) {
	past := m.past()
	i := slices.IndexFunc(past.Kills, func(k kill) bool { return k.UID == ev.UID })
	if i >= 0 && ev.Count <= past.Kills[i].Count {
		return
	}
	if i >= 0 {
		past.Kills = slices.Delete(past.Kills, i, i+1)
	}
	// One that comes after its end was judged must not be held against the next run.
	late := len(past.Pending) == 0 && !ev.Last.IsZero() && !ev.Last.After(past.LastFinished)
	k := kill{UID: ev.UID, Kind: killKindOf(ev.Message), Count: ev.Count, At: ev.Last, Unused: !late}
	past.Kills = keepLast(past.Kills, k, rememberedKills)
}

// killFor returns the Killing Event that belongs to an end. The two are stamped by the same kubelet.
func (h *past) killFor(x *end) *kill {
	var found *kill
	for i := range h.Kills {
		k := &h.Kills[i]
		early := !k.At.IsZero() && k.At.Before(x.StartedAt)
		late := !x.FinishedAt.IsZero() && k.At.Sub(x.FinishedAt) > killLag
		if k.Unused && !early && !late && (found == nil || found.Kind == forStop) {
			found = k
		}
	}
	return found
}

// retireKills uses up every Killing Event that cannot belong to a later end than this one.
func (h *past) retireKills(x *end, used *kill) {
	for i := range h.Kills {
		if k := &h.Kills[i]; k == used || !k.At.After(x.FinishedAt) {
			k.Unused = false
		}
	}
}

// habit returns the cause of the kills that an end without its own Event resembles.
func (h *past) habit(x *end) event.Cause {
	if last := h.LastKill; last != nil {
		ran, timed := x.runTime()
		// Probes fire on a period, so two kills of one kind can lie a period or so apart in run time.
		alike := timed && x.ExitCode == last.ExitCode && (ran-last.RunTime).Abs() <= max(last.RunTime/4, 12*time.Second)
		if alike {
			return last.Cause
		}
		return ""
	}
	if x.History && x.looksStopped() {
		for _, k := range h.Kills {
			if k.Count >= habitualKills && k.Kind.cause() != "" {
				return k.Kind.cause()
			}
		}
	}
	return ""
}

func (h *past) rememberKill(x *end, cause event.Cause) {
	if ran, timed := x.runTime(); timed {
		h.LastKill = &likeness{Cause: cause, ExitCode: x.ExitCode, RunTime: ran}
	}
}
