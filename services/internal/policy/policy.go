// Package policy reads the one YAML file that says what counts as a failure and who is told.
package policy

import (
	"regexp"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/redact"
)

// Policy is a checked policy file. It is read-only once loaded.
type Policy struct {
	Thresholds Thresholds `yaml:"thresholds"`
	Rules      []Rule     `yaml:"rules"`
	Sinks      []Sink     `yaml:"sinks"`
	Ignore     []Ignore   `yaml:"ignore"`
	Logs       Logs       `yaml:"logs"`
	// Annotations says which ones teams may tune their workloads by.
	Annotations AllowedAnnotations `yaml:"annotations"`
	// ConfigMaps says whether they are watched, for which of their keys change.
	ConfigMaps Switch `yaml:"configMaps"`
	// Redact is masked in logs and messages on top of the built-in rules.
	Redact []Pattern `yaml:"redact"`
	// Labels names the labels and annotations that events carry on top of the default ones.
	Labels           Globs     `yaml:"labels"`
	Heartbeat        Heartbeat `yaml:"heartbeat"`
	KubernetesEvents Switch    `yaml:"kubernetesEvents"`
	History          History   `yaml:"history"`
	// Access and Proxy say who may use the api.
	Access Grants `yaml:"access"`
	Proxy  Proxy  `yaml:"proxy"`

	ExternalURL ExternalURL `yaml:"externalURL"`

	// routedBy holds the label keys that selectors and channelFrom name.
	routedBy []string
	// noWaits is true in a copy that WithoutWaits made.
	noWaits bool
}

// Default is the policy of an install with no file.
func Default() *Policy {
	return &Policy{
		Thresholds:       defaultThresholds(),
		Logs:             defaultLogs(),
		Annotations:      AllowedAnnotations{Ignore: true, IgnoreCauses: true, Thresholds: true},
		Heartbeat:        Heartbeat{Every: time.Minute},
		History:          History{Keep: defaultKeep},
		Proxy:            Proxy{UserHeader: "X-Forwarded-User", GroupsHeader: "X-Forwarded-Groups"},
		ConfigMaps:       true,
		KubernetesEvents: true,
	}
}

// Redactor masks what the built-in rules and the policy's patterns find.
func (p *Policy) Redactor() *redact.Redactor {
	patterns := make([]*regexp.Regexp, len(p.Redact))
	for i, pattern := range p.Redact {
		patterns[i] = pattern.Regexp
	}
	return redact.New(patterns...)
}

func (p *Policy) check() error {
	for i, pattern := range p.Redact {
		if pattern.Regexp.MatchString("") {
			return errAt(indexed("redact", i), "the pattern matches empty text; use + in place of *")
		}
	}
	if err := checkSinks(p.Sinks); err != nil {
		return err
	}
	for i := range p.Sinks {
		p.Sinks[i].ExternalURL = p.ExternalURL
	}
	return p.checkRoutes()
}

// Heartbeat is an outside dead-man switch. An empty URL turns it off.
type Heartbeat struct {
	URL   Secret        `yaml:"url"`
	Every time.Duration `yaml:"every"`
}

func (h *Heartbeat) check() error {
	if h.URL.IsZero() {
		return errAt("url", "is required")
	}
	if raw, ok := h.URL.literal(); ok {
		if _, err := ParseSinkURL(raw); err != nil {
			return errAt("url", "%w", err)
		}
	}
	if h.Every < time.Second {
		return errAt("every", "must be at least 1s")
	}
	return nil
}

// Thresholds holds every duration and count that the classifier's rules depend on.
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
	// StartStuckAfter is for a pod that does not start, or a workload that stays down, when nothing says why.
	StartStuckAfter time.Duration `yaml:"startStuckAfter"`
	// OverdueRuns is how many of a CronJob's starts in a row must be held up by a run, or replace one.
	OverdueRuns int `yaml:"overdueRuns"`
	// ScheduleMissedAfter counts from the time at which a CronJob was due.
	ScheduleMissedAfter time.Duration `yaml:"scheduleMissedAfter"`
	// TerminatingAfter counts from the end of the grace period.
	TerminatingAfter time.Duration `yaml:"terminatingAfter"`
	// UnreadyAfter is for a pod that was ready; NeverReadyAfter counts from the end of its probes' own delays.
	UnreadyAfter    time.Duration `yaml:"unreadyAfter"`
	NeverReadyAfter time.Duration `yaml:"neverReadyAfter"`
	WarningAfter    time.Duration `yaml:"warningAfter"`
	NodeLostAfter   time.Duration `yaml:"nodeLostAfter"`
	// NodeJoinAfter is how long a new node that holds pods may take to become Ready.
	NodeJoinAfter time.Duration `yaml:"nodeJoinAfter"`
	// StrandedAfter is how long a lost node may leave a workload with no ready pod before that opens its own incident.
	StrandedAfter time.Duration `yaml:"strandedAfter"`
	BlindAfter    time.Duration `yaml:"blindAfter"`
	// ExplainWait is how long an end waits for its Killing Event, and LogWait how long a new incident waits for its log.
	ExplainWait time.Duration `yaml:"explainWait"`
	LogWait     time.Duration `yaml:"logWait"`
	// ExitLoopCount clean exits in a row, each after a run shorter than QuickExit, are an ExitLoop.
	ExitLoopCount int           `yaml:"exitLoopCount"`
	QuickExit     time.Duration `yaml:"quickExit"`
	// ChangeWindow is how old a rollout may be and still be offered as the change.
	ChangeWindow time.Duration `yaml:"changeWindow"`
}

func defaultThresholds() Thresholds {
	return Thresholds{
		RecoverAfter: 2 * time.Minute, FlapWindow: time.Hour, MaxRecoverAfter: 30 * time.Minute, ExpireAfter: 24 * time.Hour,
		StuckAfter: time.Minute, UnschedulableAfter: 5 * time.Minute, TerminatingAfter: 5 * time.Minute,
		UnreadyAfter: time.Minute, NeverReadyAfter: 5 * time.Minute, WarningAfter: 30 * time.Second,
		NodeLostAfter: 30 * time.Second, StrandedAfter: 5 * time.Minute, BlindAfter: 2 * time.Minute,
		ExplainWait: 3 * time.Second, LogWait: 3 * time.Second, ExitLoopCount: 3, QuickExit: 2 * time.Minute,
		StartStuckAfter: 30 * time.Minute, OverdueRuns: 2, ScheduleMissedAfter: 5 * time.Minute, NodeJoinAfter: 10 * time.Minute,
		ChangeWindow: 24 * time.Hour,
	}
}

// WithoutWaits returns a copy under which trouble counts as soon as it shows, as in scan --all.
func (p *Policy) WithoutWaits() *Policy {
	p = new(*p)
	p.noWaits = true
	p.Thresholds.dropWaits()
	return p
}

func (t *Thresholds) dropWaits() {
	t.StartupGrace, t.StuckAfter, t.UnschedulableAfter, t.TerminatingAfter, t.WarningAfter = 0, 0, 0, 0, 0
	t.UnreadyAfter, t.NeverReadyAfter, t.NodeLostAfter, t.StrandedAfter = 0, 0, 0, 0
	// Every pod is starting, and every Job not yet created, for a moment.
	t.StartStuckAfter, t.ScheduleMissedAfter, t.NodeJoinAfter = min(t.StartStuckAfter, time.Minute), min(t.ScheduleMissedAfter, time.Minute), 0
}

// liftCap follows from a long recoverAfter, which alone is no mistake.
func (t *Thresholds) liftCap() { t.MaxRecoverAfter = max(t.MaxRecoverAfter, t.RecoverAfter) }

func (t *Thresholds) check() error {
	t.liftCap()
	if t.ExitLoopCount < 1 {
		return errAt("exitLoopCount", "must be at least 1")
	}
	if t.OverdueRuns < 1 {
		return errAt("overdueRuns", "must be at least 1")
	}
	if t.BlindAfter == 0 {
		return errAt("blindAfter", "must be more than 0s")
	}
	return nil
}
