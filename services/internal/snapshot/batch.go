package snapshot

import "time"

// Cron is when a CronJob starts its Jobs.
type Cron struct {
	Schedule string `json:"schedule"`
	TimeZone string `json:"timeZone,omitempty"`
	// Concurrency is Allow, Forbid or Replace.
	Concurrency string `json:"concurrency,omitempty"`
	// StartingDeadline is how late a Job may still be started. It is nil if there is no limit.
	StartingDeadline *time.Duration `json:"startingDeadline,omitempty"`
	// Edited is true if its spec has changed since it was created.
	Edited bool `json:"edited,omitempty"`
	// LastScheduled is the last time at which it was due and started a Job.
	LastScheduled time.Time `json:"lastScheduled,omitzero"`
	// LastStarted is when the newest of its Jobs was created, and LastEnded when one last ended. Jobs made by hand do not count.
	LastStarted time.Time `json:"lastStarted,omitzero"`
	LastEnded   time.Time `json:"lastEnded,omitzero"`
	// Active is true while its own status lists a Job that has not ended.
	Active bool `json:"active,omitempty"`
}

// Run is a Job that has not ended.
type Run struct {
	Name    string    `json:"name"`
	UID     string    `json:"uid"`
	Created time.Time `json:"created,omitzero"`
	// Started is zero while it is suspended, or its controller has not taken it up.
	Started time.Time `json:"started,omitzero"`
	// Manual is true if it was made by hand from a CronJob, whose concurrencyPolicy then does not count it.
	Manual bool `json:"manual,omitempty"`
}

// FailureRule is one rule of a Job's podFailurePolicy. The first that matches a failed pod decides.
type FailureRule struct {
	// Ignore is true if the failure does not count against the Job.
	Ignore bool `json:"ignore,omitempty"`
	// OnDisruption matches a pod with the condition DisruptionTarget.
	OnDisruption bool `json:"onDisruption,omitempty"`
	// ExitCodes matches a non-zero code that is among them, or with NotIn is not, in the Container or with none in any.
	ExitCodes []int  `json:"exitCodes,omitempty"`
	NotIn     bool   `json:"notIn,omitempty"`
	Container string `json:"container,omitempty"`
}
