package ledger

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

// The ledger stores only types of its own, so that the HTTP API and the policy can change without touching users' data.
// Where the two are still alike a Go conversion joins them, which stops compiling as soon as they differ.
var (
	silenceKind   = record.Kind[storedSilence]{Name: "silence", Version: 1}
	letterKind    = record.Kind[Letter]{Name: "dead letter", Version: 1}
	letterEndKind = record.Kind[letterEnd]{Name: "dead letter end", Version: 1}
	deliveryKind  = record.Kind[storedDelivery]{Name: "delivery", Version: 1}
	cursorKind    = record.Kind[Cursor]{Name: "cursor", Version: 1}
)

type storedSilence struct {
	ID        string      `json:"id"`
	Match     storedMatch `json:"match"`
	Author    string      `json:"author"`
	Comment   string      `json:"comment"`
	StartsAt  time.Time   `json:"startsAt"`
	ExpiresAt time.Time   `json:"expiresAt"`
	As        string      `json:"as,omitempty"`
	ExpiredAs string      `json:"expiredAs,omitempty"`
}

type storedMatch struct {
	Clusters   []string      `json:"clusters,omitempty"`
	Namespaces []string      `json:"namespaces,omitempty"`
	Workloads  []string      `json:"workloads,omitempty"`
	Containers []string      `json:"containers,omitempty"`
	Labels     string        `json:"labels,omitempty"`
	Causes     []event.Cause `json:"causes,omitempty"`
	Exact      bool          `json:"exact,omitempty"`
}

func storeSilence(s client.Silence) *storedSilence {
	return &storedSilence{
		ID: s.ID, Match: storedMatch(s.Match), Author: s.Author, Comment: s.Comment, StartsAt: s.StartsAt, ExpiresAt: s.ExpiresAt,
		As: s.As, ExpiredAs: s.ExpiredAs,
	}
}

func (s storedSilence) public() client.Silence {
	return client.Silence{
		ID: s.ID, Match: client.Matcher(s.Match), Author: s.Author, Comment: s.Comment, StartsAt: s.StartsAt, ExpiresAt: s.ExpiresAt,
		As: s.As, ExpiredAs: s.ExpiredAs,
	}
}

// publicSilences passes each stored entry on in the API's form.
func publicSilences(changed func(Entry[client.Silence])) func(Entry[storedSilence]) {
	return func(stored Entry[storedSilence]) {
		e := Entry[client.Silence]{Key: stored.Key, Err: stored.Err, Revision: stored.Revision, Size: stored.Size}
		if stored.Value != nil {
			e.Value = new(stored.Value.public())
		}
		changed(e)
	}
}

// Letter is a dead letter as it is stored.
type Letter struct {
	ID       string      `json:"id"`
	At       time.Time   `json:"at"`
	Sink     string      `json:"sink"`
	Channel  string      `json:"channel,omitempty"`
	Reason   string      `json:"reason"`
	Attempts int         `json:"attempts"`
	Event    event.Event `json:"event"`
	// Resending is set from a request to resend until its result is known.
	Resending bool `json:"resending,omitempty"`
	// Partition is its event's, if that is known.
	Partition *int `json:"partition,omitempty"`
	// ClaimedAt is set while an emitter is sending it, when it is too late to drop it.
	ClaimedAt time.Time `json:"claimedAt,omitzero"`
	// Skipped is true when the last resend sent nothing, for the letter's Reason.
	Skipped bool `json:"skipped,omitempty"`
	// As is who last asked for a resend.
	As string `json:"as,omitempty"`
}

func (l Letter) public() client.DeadLetter {
	return client.DeadLetter{
		ID: l.ID, At: l.At, Sink: l.Sink, Channel: l.Channel, Reason: l.Reason, Attempts: l.Attempts, Event: l.Event, Resending: l.Resending, As: l.As,
	}
}

// letterEnd says what became of a dead letter that is gone.
type letterEnd struct {
	Outcome client.Outcome `json:"outcome"`
	Reason  string         `json:"reason,omitempty"`
	// As is who dropped it, or had it resent. Cluster and Namespace are its event's.
	As        string `json:"as,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

func (l Letter) end(outcome client.Outcome, reason string) letterEnd {
	about := l.Event.About()
	return letterEnd{Outcome: outcome, Reason: reason, As: l.As, Cluster: about.Cluster, Namespace: about.Namespace}
}

func (e letterEnd) public() client.ResendResult {
	if e.Outcome == client.Dropped {
		return client.ResendResult{Outcome: e.Outcome, As: e.As}
	}
	return client.ResendResult{Outcome: e.Outcome, Reason: e.Reason}
}

type storedDelivery struct {
	At             time.Time      `json:"at"`
	Sink           string         `json:"sink"`
	Channel        string         `json:"channel,omitempty"`
	IncidentID     string         `json:"incidentID,omitempty"`
	EventID        string         `json:"eventID,omitempty"`
	EventType      event.Type     `json:"eventType,omitempty"`
	Outcome        client.Outcome `json:"outcome"`
	Reason         string         `json:"reason,omitempty"`
	Attempts       int            `json:"attempts,omitempty"`
	MayHaveArrived bool           `json:"mayHaveArrived,omitempty"`
	FoldedInto     string         `json:"foldedInto,omitempty"`
}

// Route is a sink's match and exclude as they are stored.
type Route struct {
	Match   routeMatch  `json:"match"`
	Exclude *routeMatch `json:"exclude,omitempty"`
}

type routeMatch struct {
	storedMatch
	MinSeverity event.Severity `json:"minSeverity,omitempty"`
	Reasons     []event.Reason `json:"reasons,omitempty"`
}

// StoreRoute returns a route in the form that a sink list holds.
func StoreRoute(r policy.Route) Route {
	store := func(m policy.Match) routeMatch {
		return routeMatch{storedMatch{
			Clusters: m.Clusters, Namespaces: m.Namespaces, Workloads: m.Workloads, Containers: m.Containers, Labels: m.Labels, Causes: m.Causes, Exact: m.Exact,
		}, m.MinSeverity, m.Reasons}
	}
	stored := Route{Match: store(r.Match)}
	if r.Exclude != nil {
		stored.Exclude = new(store(*r.Exclude))
	}
	return stored
}

func (r Route) policy() policy.Route {
	load := func(m routeMatch) policy.Match {
		return policy.Match{
			Clusters: m.Clusters, Namespaces: m.Namespaces, Workloads: m.Workloads, Containers: m.Containers, Labels: m.Labels, Causes: m.Causes, Exact: m.Exact,
			MinSeverity: m.MinSeverity, Reasons: m.Reasons,
		}
	}
	route := policy.Route{Match: load(r.Match)}
	if r.Exclude != nil {
		route.Exclude = new(load(*r.Exclude))
	}
	return route
}
