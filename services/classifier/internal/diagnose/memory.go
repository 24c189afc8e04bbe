package diagnose

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// startPhase is how long a run counts as starting.
const startPhase = time.Minute

// memoryLimit passes over a container with no limit: it was the node or the pod that ran out.
func memoryLimit(in *Input) *Result {
	c := in.Container
	if in.Cause != event.OOMKilled || c == nil || c.MemoryLimit == "" {
		return nil
	}
	if in.End != nil && in.End.NeverRan() || len(in.Runs) > 0 && slices.Max(in.Runs) < startPhase {
		return found(event.MemoryLimitTooLow, in.workload(), c.MemoryLimit,
			"Container "+c.Name+" is OOM-killed as it starts"+afterRuns(in.Runs)+": its limit of "+c.MemoryLimit+" is too low. Raise it.", in.edit()...)
	}
	return found(event.MemoryLimitReached, in.workload(), c.MemoryLimit,
		"Container "+c.Name+" reached its limit of "+c.MemoryLimit+afterRuns(in.Runs)+". Find what grows, or raise the limit.", in.edit()...)
}

func afterRuns(runs []time.Duration) string {
	if len(runs) == 0 {
		return ""
	}
	if slices.Max(runs) < time.Second {
		return " (within a second)"
	}
	lengths := make([]string, len(runs))
	for i, run := range runs {
		lengths[i] = run.Round(time.Second).String()
	}
	return " (after " + strings.Join(lengths, ", ") + ")"
}

// memoryTooLowToStart is a limit under which the runtime's own first process cannot live, in the sandbox or the container.
func memoryTooLowToStart(in *Input) *Result {
	if in.Pod == nil || in.Cause != event.SandboxFailed && in.Cause != event.StartFailed && in.Cause != event.ConfigInvalid {
		return nil
	}
	said, containers := in.Message, in.Pod.Containers
	if w := in.warning("FailedCreatePodSandBox", "FailedCreatePodContainer"); in.Cause == event.SandboxFailed && w != nil {
		said = w.Message
	}
	if in.Container != nil {
		containers = []snapshot.Container{*in.Container}
	}
	var limits []string
	for i := range containers {
		if containers[i].MemoryLimit == "" {
			return nil
		}
		limits = append(limits, containers[i].MemoryLimit)
	}
	said = strings.ToLower(said)
	plain := containsAny(said, "init was oom-killed", "minimum memory limit allowed", "unable to set memory limit") ||
		strings.Contains(said, "memory limit") && strings.Contains(said, "too low")
	// Older runtimes only see their child die, which has other causes too.
	died := containsAny(said, "pid from pipe: eof", "init-p: connection reset", "signal: killed", "cannot allocate memory")
	if len(limits) == 0 || !plain && (!died || slices.ContainsFunc(limits, func(limit string) bool { return !tiny(limit) })) {
		return nil
	}
	limit := strings.Join(limits, "+")
	return found(event.MemoryLimitTooLow, in.workload(), limit, "A memory limit of "+limit+" is too low for the runtime to start a process. Raise it.", in.edit()...)
}

var smallQuantity = regexp.MustCompile(`^(\d+)(m|k|Ki|M|Mi|)$`)

// tiny reports whether a limit is 16Mi at most. One with the suffix m, for thousandths of a byte, is a common slip.
func tiny(limit string) bool {
	m := smallQuantity.FindStringSubmatch(limit)
	if m == nil {
		return false
	}
	n, err := strconv.ParseFloat(m[1], 64)
	return err == nil && n*map[string]float64{"m": 1e-3, "": 1, "k": 1e3, "Ki": 1 << 10, "M": 1e6, "Mi": 1 << 20}[m[2]] <= 16<<20
}
