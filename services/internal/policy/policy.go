// Package policy reads the one YAML file that says what counts as a failure and who is told.
package policy

import (
	"time"
)

// Policy is a checked policy file. It is read-only once loaded.
type Policy struct {
	Thresholds Thresholds `yaml:"thresholds"`
	Rules      []Rule     `yaml:"rules"`
	Sinks      []Sink     `yaml:"sinks"`
}

// Default is the policy of an install with no file.
func Default() *Policy {
	return &Policy{Thresholds: defaultThresholds()}
}

// Thresholds holds every duration and count that a verdict depends on.
type Thresholds struct {
	// RecoverAfter is how long a workload must be well before it has recovered.
	RecoverAfter time.Duration `yaml:"recoverAfter"`
	// A failure within FlapWindow of the last incident's end doubles that wait, up to MaxRecoverAfter.
	FlapWindow      time.Duration `yaml:"flapWindow"`
	MaxRecoverAfter time.Duration `yaml:"maxRecoverAfter"`
	// ExpireAfter ends the incident of a dead Job or bare pod.
	ExpireAfter time.Duration `yaml:"expireAfter"`
	// StartupGrace ignores pods younger than it. Zero ignores none.
	StartupGrace time.Duration `yaml:"startupGrace"`
	// StuckAfter is for pods that cannot start or be created.
	StuckAfter         time.Duration `yaml:"stuckAfter"`
	UnschedulableAfter time.Duration `yaml:"unschedulableAfter"`
	// TerminatingAfter counts from the end of the grace period.
	TerminatingAfter time.Duration `yaml:"terminatingAfter"`
	// UnreadyAfter is for a pod that was ready; NeverReadyAfter counts from the end of its probes' own delays.
	UnreadyAfter    time.Duration `yaml:"unreadyAfter"`
	NeverReadyAfter time.Duration `yaml:"neverReadyAfter"`
	WarningAfter    time.Duration `yaml:"warningAfter"`
	NodeLostAfter   time.Duration `yaml:"nodeLostAfter"`
	// StrandedAfter is how long a lost node may leave a workload with no ready pod before that opens its own incident.
	StrandedAfter time.Duration `yaml:"strandedAfter"`
	BlindAfter    time.Duration `yaml:"blindAfter"`
	// ExplainWait is how long an end waits for its Killing Event, and LogWait how long a new incident waits for its log.
	ExplainWait time.Duration `yaml:"explainWait"`
	LogWait     time.Duration `yaml:"logWait"`
	// ExitLoopCount clean exits in a row, each after a run shorter than QuickExit, are an ExitLoop.
	ExitLoopCount int           `yaml:"exitLoopCount"`
	QuickExit     time.Duration `yaml:"quickExit"`
}

func defaultThresholds() Thresholds {
	return Thresholds{
		RecoverAfter: 2 * time.Minute, FlapWindow: time.Hour, MaxRecoverAfter: 30 * time.Minute, ExpireAfter: 24 * time.Hour,
		StuckAfter: time.Minute, UnschedulableAfter: 5 * time.Minute, TerminatingAfter: 5 * time.Minute,
		UnreadyAfter: time.Minute, NeverReadyAfter: 5 * time.Minute, WarningAfter: 30 * time.Second,
		NodeLostAfter: 30 * time.Second, StrandedAfter: 5 * time.Minute, BlindAfter: 2 * time.Minute,
		ExplainWait: 3 * time.Second, LogWait: 3 * time.Second, ExitLoopCount: 3, QuickExit: 2 * time.Minute,
	}
}
