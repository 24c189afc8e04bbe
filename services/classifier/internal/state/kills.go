package state

import (
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

const (
	rememberedKills = 8
	// killLag is how long after an end its Killing Event may be stamped.
	killLag = 10 * time.Second
	// repeatedKills is the count from which a Killing Event also explains later ends on first sight.
	repeatedKills = 3
	// quickLoop is the longest run whose kill may have lost its Event. The kubelet lets one through every five minutes.
	quickLoop = 15 * time.Minute
)

// killKind is why the kubelet killed a container.
type killKind string

const (
	forLiveness killKind = "liveness"
	forStartup  killKind = "startup"
	forHook     killKind = "hook"
	ForChange   killKind = "change"
	// ForStop is any stop of the whole pod or its sandbox.
	ForStop killKind = "stop"
)

// Kill is a Killing Event. Each rise of its count explains one end.
type Kill struct {
	UID    string    `json:"uid"`
	Kind   killKind  `json:"kind"`
	Count  int       `json:"count"`
	At     time.Time `json:"at,omitzero"`
	Unused bool      `json:"unused,omitempty"`
}

// killPattern is how a container's last probe or hook kill looked. The kubelet soon stops sending Events for a
// pod that keeps failing, and then this is all that tells its kills from crashes.
type killPattern struct {
	Cause    event.Cause   `json:"cause"`
	ExitCode int           `json:"exitCode"`
	RunTime  time.Duration `json:"runTime"`
}

// Cause is empty for a kill that is no fault.
func (k killKind) Cause() event.Cause {
	switch k {
	case forLiveness:
		return event.LivenessProbeFailed
	case forStartup:
		return event.StartupProbeFailed
	case forHook:
		return event.HookFailed
	case ForChange, ForStop:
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
		return ForChange
	}
	return ForStop
}

func (m *Container) observeKill(ev *snapshot.Event) {
	past := m.history()
	i := slices.IndexFunc(past.Kills, func(k Kill) bool { return k.UID == ev.UID })
	if i >= 0 && ev.Count <= past.Kills[i].Count {
		return
	}
	if i >= 0 {
		past.Kills = slices.Delete(past.Kills, i, i+1)
	}
	// One that comes after its end was judged must not be held against the next run.
	late := len(past.Pending) == 0 && !ev.Last.IsZero() && !ev.Last.After(past.LastFinished)
	k := Kill{UID: ev.UID, Kind: killKindOf(ev.Message), Count: ev.Count, At: ev.Last, Unused: !late}
	past.Kills = incident.KeepLast(past.Kills, k, rememberedKills)
}

// KillFor returns the Killing Event that belongs to an end. The two are stamped by the same kubelet.
func (h *History) KillFor(x *End) *Kill {
	var found *Kill
	for i := range h.Kills {
		k := &h.Kills[i]
		early := !k.At.IsZero() && k.At.Before(x.StartedAt)
		late := !x.FinishedAt.IsZero() && k.At.Sub(x.FinishedAt) > killLag
		if k.Unused && !early && !late && (found == nil || found.Kind == ForStop) {
			found = k
		}
	}
	return found
}

// retireKills uses up every Killing Event that cannot belong to a later end than this one.
func (h *History) retireKills(x *End, used *Kill) {
	for i := range h.Kills {
		if k := &h.Kills[i]; k == used || !k.At.After(x.FinishedAt) {
			k.Unused = false
		}
	}
}

// CauseByPattern returns the cause of the kills that an end without its own Event resembles.
func (h *History) CauseByPattern(x *End) event.Cause {
	if last := h.LastKill; last != nil {
		ran, timed := x.RunTime()
		// Probes fire on a period, so two kills of one kind can lie a period or so apart in run time.
		alike := timed && ran <= quickLoop && x.ExitCode == last.ExitCode && (ran-last.RunTime).Abs() <= max(last.RunTime/4, 12*time.Second)
		if alike {
			return last.Cause
		}
		return ""
	}
	if x.Old && x.LooksStopped() {
		for _, k := range h.Kills {
			if k.Count >= repeatedKills && k.Kind.Cause() != "" {
				return k.Kind.Cause()
			}
		}
	}
	return ""
}

// rememberKill keeps how an end looked that a probe or hook caused.
func (h *History) rememberKill(x *End, cause event.Cause) {
	if ran, timed := x.RunTime(); timed {
		h.LastKill = &killPattern{Cause: cause, ExitCode: x.ExitCode, RunTime: ran}
	}
}

// TakePending removes the oldest pending end, which has been judged to have that cause or none, and returns it.
func (h *History) TakePending(cause event.Cause, quickExits int) *End {
	x := &h.Pending[0]
	if h.Pending = h.Pending[1:]; len(h.Pending) == 0 {
		h.Pending = nil
	}
	h.retireKills(x, h.KillFor(x))
	h.QuickExits, h.Unreported = quickExits, h.Unreported+x.Missed
	if h.CleanExits++; x.ExitCode != 0 || x.Unrecorded || x.Routine != "" {
		h.CleanExits = 0
	}
	if ran, timed := x.RunTime(); timed && ran > quickLoop {
		h.LastKill = nil // Whatever loop there was is over.
	} else if cause == event.LivenessProbeFailed || cause == event.StartupProbeFailed || cause == event.HookFailed {
		h.rememberKill(x, cause)
	}
	return x
}
