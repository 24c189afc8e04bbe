package probe

import (
	"fmt"
	"time"
)

// Kind says which of a container's probes is meant.
type Kind string

// The kinds, spelled as in the kubelet's Events.
const (
	Startup   Kind = "Startup"
	Liveness  Kind = "Liveness"
	Readiness Kind = "Readiness"
)

// Verdict is the outcome of a probe.
type Verdict string

// The verdicts.
const (
	Success Verdict = "Success"
	Failure Verdict = "Failure"
	// Unknown says nothing about the container: the probe could not be run, or is not due yet.
	Unknown Verdict = "Unknown"
)

// Result is what one probe of one container gave.
type Result struct {
	Container string
	Kind      Kind
	Verdict   Verdict
	// Action describes the probe, such as "GET :8080/healthz". It is empty when the container has none of this kind.
	Action string
	// Output is the container's answer, 10 KiB at most, or the reason for the verdict. It is not safe for a terminal.
	Output string
	// Tries is 0 when the verdict follows from the pod's state and nothing was run.
	Tries int
	// Latency is the last try's, without the time spent connecting to the API server.
	Latency time.Duration
	Timeout time.Duration
}

// outcome is one try's part of a Result.
type outcome struct {
	verdict Verdict
	output  string
	latency time.Duration
	// unanswered marks a Failure of the connection, as opposed to a bad answer.
	unanswered bool
}

func unanswered(err error) outcome {
	return outcome{verdict: Failure, output: err.Error(), unanswered: true}
}

func failed(format string, args ...any) outcome {
	return outcome{verdict: Failure, output: fmt.Sprintf(format, args...)}
}

func unknown(err error) outcome {
	return outcome{verdict: Unknown, output: err.Error()}
}
