package client

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// Matcher selects incidents and crashes. Every field that is set must match; in a list, any one entry.
type Matcher struct {
	// Clusters, Namespaces, Workloads and Containers hold names or globs. In a request, a workload is written like
	// Scope.Workload; the api stores it as NAME or KIND/NAME, and its namespace in Namespaces.
	Clusters   []string `json:"clusters,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
	Workloads  []string `json:"workloads,omitempty"`
	Containers []string `json:"containers,omitempty"`
	// Labels is a Kubernetes label selector.
	Labels string        `json:"labels,omitempty"`
	Causes []event.Cause `json:"causes,omitempty"`
	// Exact takes the names as they are and not as globs, with workloads as "Kind/name". No Namespaces then means
	// that there is none, as for a node.
	Exact bool `json:"exact,omitempty"`
}

// Silence mutes the notifications that it matches from StartsAt until ExpiresAt. It never mutes the stream.
type Silence struct {
	ID        string    `json:"id"`
	Match     Matcher   `json:"match"`
	Author    string    `json:"author"`
	Comment   string    `json:"comment"`
	StartsAt  time.Time `json:"startsAt"`
	ExpiresAt time.Time `json:"expiresAt"`
	// As is who was authenticated when it was made, which unlike Author no caller can choose. ExpiredAs is who ended it early.
	As        string `json:"as,omitempty"`
	ExpiredAs string `json:"expiredAs,omitempty"`
	// Matches is set for one in force, in a list of silences and for a new one, if the open incidents can be read.
	Matches *SilenceMatches `json:"matches,omitempty"`
	// Warnings is set only for a new one. Each is a sentence about something that it names and crashfeed has not seen.
	Warnings []string `json:"warnings,omitempty"`
}

// SilenceMatches counts the open incidents that a silence covers, in whole or in part.
type SilenceMatches struct {
	Incidents int `json:"incidents"`
	// Examples holds the newest three.
	Examples []MatchedIncident `json:"examples,omitempty"`
}

// MatchedIncident names an incident and its workload.
type MatchedIncident struct {
	ID        string    `json:"id"`
	Namespace string    `json:"namespace,omitempty"`
	Workload  event.Ref `json:"workload"`
}

// Active reports whether the silence is in force at that time.
func (s Silence) Active(at time.Time) bool { return !at.Before(s.StartsAt) && at.Before(s.ExpiresAt) }

// SilenceRequest asks for a silence that starts now. It needs one of Duration and ExpiresAt.
type SilenceRequest struct {
	Match   Matcher `json:"match"`
	Author  string  `json:"author"`
	Comment string  `json:"comment"`
	// Duration is such as "90m" or "7d".
	Duration  string    `json:"duration,omitempty"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// Outcome says what a sink did with an event.
type Outcome string

// The outcomes.
const (
	Delivered Outcome = "delivered"
	// Digested was delivered as part of a digest, or of a page that several incidents share.
	Digested Outcome = "digested"
	// Folded started no message or page of its own, since its outage already had one.
	Folded Outcome = "folded"
	// Retrying failed and will be tried again.
	Retrying Outcome = "retrying"
	// Held waits for the sink's `for:`.
	Held     Outcome = "held"
	Silenced Outcome = "silenced"
	// Acknowledged is an update or reminder that an ack held back.
	Acknowledged Outcome = "acknowledged"
	// Unrouted is not for this sink, by its `match`, `exclude` or least severity.
	Unrouted Outcome = "unrouted"
	// Skipped needed no message, as with the end of an incident that was never announced.
	Skipped Outcome = "skipped"
	// Dead became a dead letter.
	Dead Outcome = "dead"
	// Queued is only ever the result of a resend that has yet to be tried.
	Queued Outcome = "queued"
	// Dropped is a dead letter that somebody dropped. A delivery's Reason says who.
	Dropped Outcome = "dropped"
)

// Delivery is what one sink did with one event, and why.
type Delivery struct {
	At         time.Time  `json:"at"`
	Sink       string     `json:"sink"`
	Channel    string     `json:"channel,omitempty"`
	IncidentID string     `json:"incidentID,omitempty"`
	EventID    string     `json:"eventID,omitempty"`
	EventType  event.Type `json:"eventType,omitempty"`
	Outcome    Outcome    `json:"outcome"`
	// Reason names the route, silence or error behind the outcome.
	Reason   string `json:"reason,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
	// MayHaveArrived is true when the sink had the event and gave no answer within its timeout.
	MayHaveArrived bool `json:"mayHaveArrived,omitempty"`
	// FoldedInto is the id of the incident whose message or page took this one. It is set for the outcome Folded.
	FoldedInto string `json:"foldedInto,omitempty"`
}

// DeadLetter is an event that a sink refused for good, or for longer than crashfeed retries.
type DeadLetter struct {
	ID       string      `json:"id"`
	At       time.Time   `json:"at"`
	Sink     string      `json:"sink"`
	Channel  string      `json:"channel,omitempty"`
	Reason   string      `json:"reason"`
	Attempts int         `json:"attempts"`
	Event    event.Event `json:"event"`
	// Resending is true from a request to resend until the emitter has tried.
	Resending bool `json:"resending,omitempty"`
	// As is who was authenticated when it was last resent.
	As string `json:"as,omitempty"`
}

// ResendResult says what became of a request to resend a dead letter.
type ResendResult struct {
	// Outcome is Delivered, Queued or Dropped, or else Dead or Skipped, after which the letter stays listed.
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	// As is who dropped it, for Dropped.
	As string `json:"as,omitempty"`
}
