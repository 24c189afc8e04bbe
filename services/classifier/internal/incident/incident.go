// Package incident keeps one incident from its first failure to its end. It knows nothing of pods or workloads:
// the engine tells it what failed and how the workload stands. Only phase.go moves an incident between phases.
package incident

import (
	"cmp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Incident is the record of an open incident. Its Version is 0 until it has been announced.
type Incident struct {
	// Incident holds only what is true of the whole workload. All that came from a pod is in ByLabels.
	event.Incident `pack:"Incident"`
	ByLabels       []Part `json:"byLabels,omitempty"`
	// Dropped holds the failureHash of what was published in parts that have since made room for others.
	Dropped []uint64 `json:"dropped,omitempty"`
	// News counts the changes in its parts that call for an event.
	News      int       `json:"news,omitempty"`
	Published published `json:"told,omitzero"`
	// An announcement waits until HoldUntil for the logs that its parts await.
	HoldUntil time.Time `json:"holdUntil,omitzero"`
	// AwaitedLog and LogIsMessage are set only in a record that has no parts, until split moves them into one.
	AwaitedLog   string `json:"awaitedLog,omitempty"`
	LogIsMessage bool   `json:"logIsMessage,omitempty"`

	// Needed is how many pods the workload had when it failed. Pods added since need not be ready for a recovery.
	Needed      int       `json:"needed,omitempty"`
	WellSince   time.Time `json:"wellSince,omitzero"`
	LastFailure time.Time `json:"lastFailure,omitzero"`
	// PodCreated is when the newest pod that failed was created.
	PodCreated time.Time `json:"born,omitzero"`
	// Fatal is true once a pod or Job has failed for good.
	Fatal     bool     `json:"fatal,omitempty"`
	Revisions []string `json:"revisions,omitempty"`
	// Suspects are those of Revisions that failed before they had run well.
	Suspects []string `json:"suspects,omitempty"`
	// Cleared is a revision whose blame was withdrawn. It is not blamed again, or advice would come and go.
	Cleared string `json:"cleared,omitempty"`
	Rhythm  Rhythm `json:"rhythm,omitzero"`
	// Listed is how it stood when that was last made known, at ListedAt.
	Listed   standing  `json:"listed,omitzero"`
	ListedAt time.Time `json:"listedAt,omitzero"`
	// UpSince runs while the workload has a ready pod. WasUp is true once that has lasted, until it is next down.
	UpSince time.Time `json:"upSince,omitzero"`
	WasUp   bool      `json:"wasUp,omitempty"`
	// NodeDown is true if the Node object said so when nodes could last be listed, until its pods show that it is back.
	NodeDown bool `json:"nodeDown,omitempty"`
	// Explained is true once a MonitorBlind incident has the watcher's own reason. BlindIn is set while it is about
	// only those namespaces.
	Explained bool     `json:"explained,omitempty"`
	BlindIn   []string `json:"blindIn,omitempty"`

	// Inherited is true if it was restored from a record that has no parts.
	Inherited bool `json:"-"`
}

// published is what the last event said, as far as a change in it is news.
type published struct {
	Causes    int            `json:"causes"`
	Severity  event.Severity `json:"severity"`
	Pods      int            `json:"pods,omitempty"`
	Crashes   int            `json:"crashes,omitempty"`
	News      int            `json:"news,omitempty"`
	DownAgain int            `json:"downAgain,omitempty"`
}

var builtInCauses = event.Causes()

// causeRank puts the user's causes where the table has them: after those that say why, and before those that do not.
func causeRank(c event.Cause) int {
	if i := slices.Index(builtInCauses, c); i >= 0 {
		return 2 * i
	}
	return causeRank(event.StartStuck) - 1
}

func addCause(causes []event.Cause, cause event.Cause) []event.Cause {
	if slices.Contains(causes, cause) {
		return causes
	}
	causes = append(causes, cause)
	slices.SortStableFunc(causes, func(a, b event.Cause) int { return cmp.Compare(causeRank(a), causeRank(b)) })
	return causes
}

func higher(a, b event.Severity) event.Severity {
	if b.Rank() > a.Rank() {
		return b
	}
	return a
}

// magnitude is the highest of 10, 100 and 1,000 that a count has reached.
func magnitude(n int) int {
	for _, step := range []int{1000, 100, 10} {
		if n >= step {
			return step
		}
	}
	return 0
}

func (inc *Incident) headline() published {
	return published{
		Causes: len(inc.Causes), Severity: inc.Severity, News: inc.News, DownAgain: inc.DownAgain,
		Pods: max(inc.Published.Pods, magnitude(inc.Pods.Failing)), Crashes: magnitude(inc.CrashCount),
	}
}

// IsBuiltIn is false for the causes that a user's rules add.
func IsBuiltIn(cause event.Cause) bool { return slices.Contains(builtInCauses, cause) }

// Impact is how badly a workload is hit.
type Impact struct {
	Pods     event.Pods
	Severity event.Severity
	// LongRunning is true for a workload that should always have a ready pod. The rest is set only for those.
	LongRunning bool
	// Down is true if failures have left it with no ready pod.
	Down bool
	// Single is true if it wants one pod at most.
	Single bool
	// Unproven is true if that pod is ready, and has been so before only to fail again.
	Unproven bool
	// WatchedUntil is the time up to which its pods have been seen.
	WatchedUntil time.Time
}

// Grade brings the counts up to date. The severity only rises.
func (inc *Incident) Grade(hit Impact, now time.Time, limits *policy.Thresholds) {
	inc.Pods = hit.Pods
	if hit.LongRunning {
		inc.countDownAgain(hit, now, limits)
	}
	inc.Severity = higher(inc.Severity, hit.Severity)
}

// countDownAgain counts the times that a workload goes down again, which a critical incident could not show otherwise.
func (inc *Incident) countDownAgain(hit Impact, now time.Time, limits *policy.Thresholds) {
	switch {
	case inc.Recurring:
		return // Going down again is what it does. Only a return that lasts is news.
	case hit.Unproven:
	case hit.Pods.Ready > 0:
		inc.UpSince = cmp.Or(inc.UpSince, now)
	case !inc.UpSince.IsZero():
		wait := limits.RecoverAfter
		if hit.Single {
			wait = inc.recoveryWait(limits) // A lone pod that fails sooner is still in the same crash loop.
		}
		inc.WasUp, inc.UpSince = inc.WasUp || !hit.WatchedUntil.Before(inc.UpSince.Add(wait)), time.Time{}
	}
	if hit.Down && inc.WasUp {
		if inc.WasUp = false; inc.Severity == event.Critical {
			inc.DownAgain++
		}
	}
}

// DueEvent returns the event that is due: opened, updated if something that matters has changed, or else none.
func (inc *Incident) DueEvent() (kind event.Type, due bool) {
	if inc.Version == 0 {
		return event.TypeOpened, true
	}
	return event.TypeUpdated, inc.headline() != inc.Published
}

// Publish starts the incident's next version, and returns its parts.
func (inc *Incident) Publish(now time.Time) []event.Part {
	inc.Version++
	inc.Published, inc.Listed, inc.ListedAt = inc.headline(), inc.standing(), now
	parts := inc.CurrentParts()
	inc.shortenOldParts()
	return parts
}

const maxAffected = 250

// Affect adds to the workloads that a lost node took down.
func (inc *Incident) Affect(workloads []string) {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(inc.Affected, workloads))))
	inc.Affected = all[:min(len(all), maxAffected)]
}

// KeepLast appends, and drops the oldest past the limit.
func KeepLast[T any](list []T, item T, limit int) []T {
	if len(list) >= limit {
		list = slices.Clone(list[len(list)-limit+1:])
	}
	return append(list, item)
}
