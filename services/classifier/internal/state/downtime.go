package state

import "time"

// Downtime adds up the time for which a pod or workload has been down, across spells that are each too short to count.
// Time that it spends up works the sum off again.
type Downtime struct {
	// Sum is as of Changed, which is when it last went down or came up.
	Sum     time.Duration `json:"sum,omitempty"`
	Changed time.Time     `json:"changed"`
	Down    bool          `json:"down,omitempty"`
	// Began is when a workload's sum began. Spells counts the times that a pod went down, or the pods that a workload has
	// both created and lost since.
	Began  time.Time `json:"began,omitzero"`
	Spells int       `json:"spells,omitempty"`
	// Reported is true once a pod's coming and going has been raised as a failure.
	Reported bool `json:"reported,omitempty"`
	// LastUp is how long it was up before it last went down.
	LastUp time.Duration `json:"lastUp,omitempty"`
}

// Runs is what the rules remember of a CronJob's schedule and runs.
type Runs struct {
	// Schedule is a hash of its schedule and time zone.
	Schedule uint64 `json:"schedule,omitempty"`
	// From is the time after which a Job must be started when one is due. Missed is the due time that has been reported.
	From   time.Time `json:"from,omitzero"`
	Missed time.Time `json:"missed,omitzero"`
	// Shifted is true if the controller was last found not to run on UTC. If it did when the schedule was changed,
	// Superseded is the last due time of the old one, which says nothing of how the controller reads the new.
	Shifted    bool      `json:"shifted,omitempty"`
	Superseded time.Time `json:"superseded,omitzero"`
	// Busy is true if a run was under way when it was last judged.
	Busy bool `json:"busy,omitempty"`

	// UID and Created are those of that run, and Late is when it began, or will begin, to hold up the next.
	UID     string    `json:"uid,omitempty"`
	Created time.Time `json:"created,omitzero"`
	Late    time.Time `json:"late,omitzero"`
	// Skipped is how far the clock has been stepped ahead during it.
	Skipped time.Duration `json:"skipped,omitempty"`
	// Overdue counts the runs in a row before it that held up the next, or were replaced by it.
	Overdue int `json:"overdue,omitempty"`
}
