package event

// Cause says why a workload fails. A user's rules add causes of their own.
type Cause string

// The built-in causes.
const (
	NodeLost             Cause = "NodeLost"
	Evicted              Cause = "Evicted"
	Rejected             Cause = "Rejected"
	DeadlineExceeded     Cause = "DeadlineExceeded"
	OOMKilled            Cause = "OOMKilled"
	LivenessProbeFailed  Cause = "LivenessProbeFailed"
	StartupProbeFailed   Cause = "StartupProbeFailed"
	StartFailed          Cause = "StartFailed"
	HookFailed           Cause = "HookFailed"
	AbnormalExit         Cause = "AbnormalExit"
	ExitLoop             Cause = "ExitLoop"
	Restarted            Cause = "Restarted"
	ImagePullFailed      Cause = "ImagePullFailed"
	ConfigInvalid        Cause = "ConfigInvalid"
	MountFailed          Cause = "MountFailed"
	SandboxFailed        Cause = "SandboxFailed"
	CreateFailed         Cause = "CreateFailed"
	Unschedulable        Cause = "Unschedulable"
	StuckTerminating     Cause = "StuckTerminating"
	ReadinessProbeFailed Cause = "ReadinessProbeFailed"
	WarningPersisted     Cause = "WarningPersisted"
	StartStuck           Cause = "StartStuck"
	RolloutStuck         Cause = "RolloutStuck"
	RunOverdue           Cause = "RunOverdue"
	ScheduleMissed       Cause = "ScheduleMissed"
	MonitorBlind         Cause = "MonitorBlind"
)

// Causes returns the built-in causes, each before those that it can explain.
func Causes() []Cause {
	return []Cause{
		NodeLost, Evicted, Rejected, DeadlineExceeded, OOMKilled, LivenessProbeFailed, StartupProbeFailed,
		StartFailed, HookFailed, AbnormalExit, ExitLoop, Restarted, ImagePullFailed, ConfigInvalid, MountFailed,
		SandboxFailed, CreateFailed, Unschedulable, StuckTerminating, ReadinessProbeFailed, WarningPersisted,
		StartStuck, RolloutStuck, RunOverdue, ScheduleMissed, MonitorBlind,
	}
}

// Severity says how bad an incident is. Within one incident it only rises.
type Severity string

// The severities.
const (
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// Rank orders severities from 1 for Info to 3 for Critical. Anything else is 0.
func (s Severity) Rank() int {
	switch s {
	case Info:
		return 1
	case Warning:
		return 2
	case Critical:
		return 3
	}
	return 0
}

// State says whether an incident still lasts.
type State string

// The states.
const (
	Open     State = "open"
	Resolved State = "resolved"
)

// Resolution says how an incident ended.
type Resolution string

// The resolutions.
const (
	Recovered Resolution = "recovered"
	// Deleted is for a workload that is gone or scaled to zero, and for a forgotten cluster.
	Deleted Resolution = "deleted"
	// Expired is for a dead Job or bare pod that nobody removed.
	Expired Resolution = "expired"
	// Ignored is for a workload that an ignore rule or annotation came to cover.
	Ignored Resolution = "ignored"
	// Unwatched is for a workload that crashfeed was told to stop watching. It may still be failing.
	Unwatched Resolution = "unwatched"
)
